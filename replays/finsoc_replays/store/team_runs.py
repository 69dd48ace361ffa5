"""Which of the runs under a team's name is the team's own."""

from collections.abc import Callable

from finsoc_replays.store.manifest import FILE_NAME
from finsoc_replays.store.run import Run

MIN_SECONDS_ALONE = 60


def team_runs(runs: list[Run], name: str, key: Callable[[str], str] = str.casefold) -> list[Run]:
    """Return a team's latest run and those that were started beside it, the one to carry on first.

    `runs` are a store's, newest first, and `key` makes names comparable. An import is never a team's run.
    """
    runs = [
        run
        for run in runs
        if run.header.world is None
        and run.header.kind != "import"
        and isinstance(team := run.manifest.details.get("team"), str)
        and key(team) == key(name)
    ]
    ids = [run.id for run in runs]
    latest = [run for run in runs if run.manifest.details.get("beside") not in ids][:1]
    for run in reversed(runs):
        if run.manifest.details.get("beside") in [other.id for other in latest]:
            latest.insert(0 if _has_replaced(run, latest[0]) else len(latest), run)
    return latest


def _has_replaced(run: Run, earlier: Run) -> bool:
    """Whether a run went on alone for longer than it ran beside an earlier one, as after a rolling restart."""
    overlap = _written(earlier) - run.manifest.created.timestamp()
    return _written(run) - _written(earlier) > max(overlap, MIN_SECONDS_ALONE) and not earlier.has_writer()


def _written(run: Run) -> float:
    return (run.folder / FILE_NAME).stat().st_mtime
