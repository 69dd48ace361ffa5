"""Recognising a log that was read before, so that reading it again makes no second run."""

import hashlib
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from finsoc_engine.errors import FinsocError
from finsoc_engine.registry import current_hash
from finsoc_replays.logs.importer import IMPORTERS
from finsoc_replays.logs.options import LogOptions
from finsoc_replays.logs.parsing.cells import storable
from finsoc_replays.logs.parsing.streams import opened
from finsoc_replays.logs.price_lookup import PriceLookup
from finsoc_replays.store import Run, Store

Contents = list[list[Any]]
"""Each file's name, size and SHA-256."""


def fingerprint(file: Path, size: int) -> list[Any]:
    """Return a file's name, and the size and SHA-256 of its first `size` bytes."""
    digest, done = hashlib.sha256(), 0
    with opened(file) as stream:
        while piece := stream.read(min(1 << 20, size - done)):
            digest.update(piece)
            done += len(piece)
    return [storable(file.name), done, digest.hexdigest()]


def import_settings(format: str, options: LogOptions, prices: PriceLookup) -> dict[str, Any]:
    """Return every setting that affects the result of an import, for its manifest."""
    settings = asdict(options)
    del settings["spell"]
    if classes := [name for name in (format, *settings.pop("detectors")) if name not in IMPORTERS.built_in]:
        settings["classes"] = {name: current_hash(name) for name in classes}
    return {**settings, "format": format, "prices": prices.digest(), "finsoc": version("finsoc")}


def imported_before(
    store: Store, sizes: list[int], contents: Callable[[], Contents], settings: dict[str, Any]
) -> list[Run]:
    """Return each team's run from the same bytes and settings, if all are there. Only equal sizes call `contents`."""
    runs: dict[str, Run] = {}
    for run in store.runs():
        details = run.manifest.details
        if run.manifest.kind == "import" and run.manifest.status == "complete" and details.get("reading") == settings:
            with suppress(TypeError, ValueError):
                had = sorted(file[1:] for file in details.get("contents", ()))
                if [size for size, _ in had] == sorted(sizes) and had == sorted(content[1:] for content in contents()):
                    runs.setdefault(str(details.get("team")), run)
    return [run for run in reversed(runs.values()) if run.manifest.details.get("teams", 1) <= len(runs)]


def outdated_runs(store: Store, kind: str, files: list[Path], contents: Contents) -> list[Run]:
    """Return the finished runs of this kind whose files are now the start of these files."""
    unchanged, named = set(map(tuple, contents)), defaultdict(list)
    for file, (name, size, _) in zip(files, contents, strict=True):
        named[name].append((file, size))

    def is_kept(name: str, size: int, digest: str) -> bool:
        grown = (file for file, now in named[name] if now > size)
        return (name, size, digest) in unchanged or any(fingerprint(file, size)[2] == digest for file in grown)

    runs = []
    for run in store.runs():
        earlier = run.manifest.details.get("contents")
        with suppress(TypeError, FinsocError):
            if (
                run.manifest.kind == kind
                and earlier
                and all(is_kept(*file) for file in earlier)
                and not run.has_writer()
            ):
                runs.append(run)
    return runs
