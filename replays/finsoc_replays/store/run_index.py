"""Listing a store's runs without parsing the manifests that have not changed."""

import logging
import zlib
from collections.abc import Mapping
from pathlib import Path

from finsoc_engine.progress import tracked
from finsoc_replays.store.index_file import MIN_RUNS, IndexFile
from finsoc_replays.store.manifest import DamagedRunError, Manifest, read_manifest
from finsoc_replays.store.run import Run
from finsoc_replays.store.run_folder import PackedManifest

log = logging.getLogger("finsoc")


class RunIndex:
    """The manifests of a store's runs, as last seen. Those of the runs that have ended are saved."""

    def __init__(self, store: Path) -> None:
        self._store, self._file = store, IndexFile[PackedManifest](store, "runs", PackedManifest)
        self._saved: dict[str, PackedManifest] | None = None
        self._listed: dict[str, Run] = {}

    def runs(self, stamps: Mapping[str, str]) -> list[Run]:
        """Return the readable runs, given the stamp of each one's manifest by its id."""
        saved = self._file.load() if self._saved is None else self._saved
        runs, ended = {}, {}
        for name, stamp in tracked(stamps.items(), "Reading manifests"):
            run = self._listed.get(name)
            if name in saved and saved[name].stamp == stamp:
                ended[name] = saved[name]
            if run and run.stamp == stamp:
                runs[name] = run
            elif name in ended:
                runs[name] = Run(self._store / name, ended[name], stamp)
            else:
                try:
                    content = read_manifest(folder := self._store / name)
                    run = runs[name] = Run(folder, Manifest.parse(content, folder), stamp)
                    if run.status() != "running":
                        ended[name] = PackedManifest(stamp, run.header, zlib.compress(content))
                except DamagedRunError as error:
                    log.warning("%s Skipping it.", error)
        if ended != saved and (len(ended) >= MIN_RUNS or self._file.path.exists()):
            self._file.save(ended)
        self._saved, self._listed = ended, runs
        return list(runs.values())
