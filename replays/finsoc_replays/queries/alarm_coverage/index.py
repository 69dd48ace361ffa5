"""Which of a store's runs were judged, cached so that a list of runs opens each one's parts only once."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress

from finsoc_engine.errors import FinsocError
from finsoc_replays.queries.alarm_coverage.judgement import applicable_kinds, is_unfinished, judge, main_kinds
from finsoc_replays.store import Reader, Run, Store
from finsoc_replays.store.files import read_file, replace_file
from finsoc_replays.store.signal_counts import runs_too_short, runs_with_stress

CACHE = ".cache/judged-1.json"  # in a folder, so that saving it does not look like a change to the list of runs
MAX_CACHE_BYTES = 100_000_000
RUNS_PER_QUERY = 50


class JudgedIndex:
    """A run counts as judged if `judge` passes all of its `main_kinds`."""

    def __init__(self, store: Store) -> None:
        self._file = store.path / CACHE
        self._ended: dict[str, bool] | None = None  # by `_key`; read on first use
        self._running: dict[str, bool] = {}  # by id
        self._keys: dict[tuple[str, object], str] = {}  # by id and stamp

    def get(self, run: Run) -> bool | None:
        """None until `update` has looked at the run. Opens no part."""
        if run.manifest.status == "complete":
            return self._cached().get(self._key(run))
        return False if is_unfinished(run) else self._running.get(run.id)

    def update(self, runs: Sequence[Run], limit: int | None = None) -> None:
        """Look at up to `limit` of these runs: those not seen before, then those that are running and unjudged.

        Pass all of the store's runs, since the cache forgets any other.
        """
        due = [run for run in runs if self.get(run) is None]
        due += [run for run in runs if self._running.get(run.id) is False and run.status() == "running"]
        due, ended = due[:limit], self._cached()
        for first in range(0, len(due), RUNS_PER_QUERY):
            batch = due[first : first + RUNS_PER_QUERY]
            for run, judged in zip(batch, _judged(batch), strict=True):
                if run.manifest.status == "complete":
                    ended[self._key(run)] = judged
                else:
                    self._running[run.id] = judged
        if any(run.manifest.status == "complete" for run in due):
            kept = {key: ended[key] for key in map(self._key, runs) if key in ended}
            with suppress(OSError):  # a read-only store is only slower
                self._file.parent.mkdir(exist_ok=True)
                replace_file(self._file, json.dumps(kept).encode(), durable=False)

    def _cached(self) -> dict[str, bool]:
        if self._ended is None:
            try:
                saved = json.loads(read_file(self._file, MAX_CACHE_BYTES))
                self._ended = {key: judged for key, judged in saved.items() if isinstance(judged, bool)}
            except (OSError, ValueError, AttributeError, RecursionError):
                self._ended = {}
        return self._ended

    def _key(self, run: Run) -> str:
        """Changes with the run's manifest, and with its parts as this index first saw them."""
        if (run.id, run.stamp) not in self._keys:
            parts = []
            with suppress(OSError):  # the run was deleted just now
                parts = [(stat.st_size, stat.st_mtime_ns) for stat in map(os.lstat, run.parts())]
            self._keys[run.id, run.stamp] = f"{run.id} {run.stamp} {parts}"
        return self._keys[run.id, run.stamp]


def _judged(runs: Sequence[Run]) -> list[bool]:
    """One query settles the usual runs, which is several times faster than a reader for each."""
    usual = [run for run in runs if "convergence" in applicable_kinds(run)]
    settled: dict[str, bool] = {}
    if usual:
        with suppress(FinsocError), Reader(usual) as reader:
            found = runs_with_stress(reader) - runs_too_short(reader)
            if not reader.damaged:
                settled = {run.id: run.id in found for run in usual}
    return [settled[run.id] if run.id in settled else _judged_alone(run) for run in runs]


def _judged_alone(run: Run) -> bool:
    try:
        return all(judgement.judged for judgement in judge(run, main_kinds(run)))
    except FinsocError:
        return False
