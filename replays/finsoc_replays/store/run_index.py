"""Listing a store's runs without parsing the manifests that have not changed."""

import logging
from collections.abc import Mapping
from pathlib import Path

from finsoc_engine.progress import tracked
from finsoc_replays.store.index_file import MIN_RUNS, IndexFile
from finsoc_replays.store.manifest import DamagedRunError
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
            run, packed = self._listed.get(name), saved.get(name)
            try:
                if packed and packed.stamp == stamp:
                    ended[name] = packed
                    if not run or run.stamp != stamp:
                        run = Run(self._store / name, packed, stamp)
                elif not run or run.stamp != stamp:
                    run, packed = Run.open_and_pack(self._store / name)
                    if run.status() != "running":
                        ended[name] = packed
                runs[name] = run
            except DamagedRunError as error:
                log.warning("%s Skipping it.", error)
        if ended != saved and (len(ended) >= MIN_RUNS or self._file.path.exists()):
            self._file.save(ended)
        self._saved, self._listed = ended, runs
        return list(runs.values())
