"""Where a log's run came from, so that reading the log again makes no duplicate."""

import hashlib
import logging
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_engine.errors import FinsocError
from finsoc_replays.bookmarks import FILE_NAME as BOOKMARKS
from finsoc_replays.bookmarks import Bookmark, bookmarks, set_bookmark
from finsoc_replays.files.cells import storable
from finsoc_replays.files.tables import opened
from finsoc_replays.files.times import NO_TIME
from finsoc_replays.logs.options import LogOptions
from finsoc_replays.logs.quotes import Quotes
from finsoc_replays.store import Reader, Run, Store
from finsoc_replays.store.manifest import FILE_NAME as MANIFEST
from finsoc_replays.store.run import LOCK_NAME

log = logging.getLogger("finsoc")

Contents = list[list[Any]]
"""Each file's name, size and SHA-256."""


def content(file: Path, size: int | None = None) -> list[Any]:
    """Of the file's first `size` bytes, or of all."""
    digest, done = hashlib.sha256(), 0
    with opened(file) as stream:
        while piece := stream.read(1 << 20 if size is None else min(1 << 20, size - done)):
            digest.update(piece)
            done += len(piece)
    return [storable(file.name), done, digest.hexdigest()]


def reading(format: str, options: LogOptions, quotes: Quotes) -> dict[str, Any]:
    """All that decides the result, beside the files."""
    return {**asdict(options), "format": format, "prices": quotes.digest()}


def imported_before(store: Store, contents: Contents, how: dict[str, Any]) -> Run | None:
    """The run made from the same bytes, under any name, read the same way."""
    for run in store.runs():
        details = run.manifest.details
        if run.manifest.kind == "import" and run.manifest.status == "complete" and details.get("reading") == how:
            with suppress(TypeError):
                if sorted(one[1:] for one in details.get("contents", ())) == sorted(one[1:] for one in contents):
                    return run
    return None


def outdated(store: Store, kind: str, files: list[Path], contents: Contents) -> list[Run]:
    """Finished runs of this kind that hold nothing but what files of the same names still begin with."""

    def is_kept(name: str, size: int, digest: str) -> bool:
        return any(
            name == now[0] and (digest == now[2] or (size < now[1] and content(file, size)[2] == digest))
            for file, now in zip(files, contents, strict=True)
        )

    runs = []
    for run in store.runs():
        earlier = run.manifest.details.get("contents")
        with suppress(TypeError, FinsocError):
            if run.manifest.kind == kind and earlier and all(is_kept(*one) for one in earlier) and not run.has_writer():
                runs.append(run)
    return runs


def supersede(store: Store, earlier: list[Run], run: Run) -> list[str]:
    """Delete earlier runs in favour of this one, and give their ids. One that would lose anything stays."""
    gone = []
    for old in earlier:
        try:
            _carry_bookmarks(old, run)
            _refuse_foreign_files(old)
            store.delete(old)
            gone.append(old.id)
        except FinsocError as error:
            log.warning("Keeping %s, an earlier reading of this log. %s", old.id, error)
    return gone


def _refuse_foreign_files(run: Run) -> None:
    for file in run.folder.iterdir():
        if not file.name.startswith((MANIFEST, BOOKMARKS, LOCK_NAME, "part-")):
            raise FinsocError(f"Its folder holds {file.name}, which finsoc did not write.")


def _carry_bookmarks(old: Run, run: Run) -> None:
    """Each goes to the turn that holds its time, since turns may now be cut or counted differently."""
    if not (marks := bookmarks(old)):
        return
    before, now = _turn_times(old), _turn_times(run)
    names, seats = ([agent[0] for agent in one.manifest.cells[0].description.agents] for one in (old, run))
    for mark in marks:
        turn, kept = mark.turn, np.array_equal(before[: mark.turn], now[: mark.turn])
        if not kept and 1 <= turn <= len(before) and NO_TIME not in (before[turn - 1], *now[:1]):
            turn = max(1, int(np.searchsorted(np.maximum.accumulate(now), before[turn - 1], "right")))
        elif not kept:
            raise FinsocError(f"Its bookmark at turn {turn} has no place in the new one.")
        agent = next((seats.index(name) for name in names[mark.agent :][:1] if name in seats), 0)
        notes = [one.note for one in bookmarks(run) if one.turn == turn and one.note != mark.note]
        set_bookmark(run, Bookmark(episode=0, turn=turn, agent=agent, note="; ".join([*notes, mark.note])))


def _turn_times(run: Run) -> Array:
    with Reader([run]) as reader:
        times = reader.sql("SELECT time FROM raw_turns WHERE asset IS NULL ORDER BY turn")["time"]
    return times.to_numpy().view(np.int64)
