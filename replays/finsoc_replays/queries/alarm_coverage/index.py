"""Which of a store's runs were judged, cached so that a list of runs opens each one's parts only once."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from finsoc_engine.errors import FinsocError
from finsoc_engine.progress import batches
from finsoc_replays.queries.alarm_coverage.judgement import applicable_kinds, is_unfinished, judge, main_kinds
from finsoc_replays.store import Reader, Run, Store
from finsoc_replays.store.index_file import IndexFile
from finsoc_replays.store.signal_counts import runs_too_short, runs_with_stress

RUNS_PER_QUERY = 50


class JudgedIndex:
    """A run counts as judged if `judge` passes all of its `main_kinds`."""

    def __init__(self, store: Store) -> None:
        self._file = IndexFile[bool](store.path, "judged", bool)
        self._running: dict[str, bool] = {}  # by id
        self._keys: dict[tuple[str, object], str] = {}  # by id and stamp

    def get(self, run: Run) -> bool | None:
        """None until `update` has looked at the run. Opens no part."""
        if run.header.status == "complete":
            return self._ended.get(self._key(run))
        return False if is_unfinished(run) else self._running.get(run.id)

    def update(self, runs: Sequence[Run], limit: int | None = None) -> None:
        """Look at up to `limit` of these runs: those not seen before, then those that are running and unjudged.

        Pass all of the store's runs, since the cache forgets any other.
        """
        due = [run for run in runs if self.get(run) is None]
        due += [run for run in runs if self._running.get(run.id) is False and run.status() == "running"]
        due = due[:limit]
        for batch in batches(due, RUNS_PER_QUERY, "Listing new runs"):
            for run, judged in zip(batch, _judged(batch), strict=True):
                if run.header.status == "complete":
                    self._ended[self._key(run)] = judged
                else:
                    self._running[run.id] = judged
        if any(run.header.status == "complete" for run in due):
            self._file.save({key: self._ended[key] for key in map(self._key, runs) if key in self._ended})

    @cached_property
    def _ended(self) -> dict[str, bool]:
        """By `_key`."""
        return self._file.load()

    def _key(self, run: Run) -> str:
        """Changes with the run's manifest, and with its parts as this index first saw them."""
        if (run.id, run.stamp) not in self._keys:
            self._keys[run.id, run.stamp] = f"{run.id} {run.files_stamp()}"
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
