"""Finding a team's run in a store, and carrying it on."""

import logging
from contextlib import suppress

import duckdb

from finsoc_engine.errors import FinsocError, InputError
from finsoc_replays.logs.live import LiveSetup
from finsoc_replays.logs.names import name_key
from finsoc_replays.logs.teams.team_log import TeamLog
from finsoc_replays.store import Run
from finsoc_replays.store.manifest import DamagedRunError
from finsoc_replays.store.team_runs import team_runs
from finsoc_replays.store.writer import Writer

log = logging.getLogger("finsoc")


def open_team(setup: LiveSetup, fresh: bool = False) -> TeamLog:
    """Return the live log of a team's latest run, carried on, or that of a new run if it has none or `fresh` is set.

    If another writer has that run, this one gets a run beside it.
    """
    where = setup.where
    runs = [] if fresh else team_runs(setup.store.runs(), setup.name, name_key)
    for run in runs:
        if (run is not runs[0] and run.has_writer()) or not (writer := _writer_of(run)):
            continue
        try:
            if run.manifest.details.get("turn_window") != setup.options.window():
                raise FinsocError("It has another turn window.")
            if run is not runs[0]:
                log.warning("%s: another writer has run %s, so carrying on %s.", where, runs[0].id, run.id)
            with suppress(DamagedRunError):  # the checkpoint may be at fault
                team = TeamLog(setup, writer)
                team.resume()
                return team
            team = TeamLog(setup, writer)
            team.resume(from_checkpoint=False)
            return team
        except BaseException as error:
            status = run.manifest.status
            writer.close("interrupted" if status == "running" else status, run.manifest.reason, run.manifest.summary)
            if not isinstance(error, FinsocError | duckdb.Error):
                raise
            log.warning("%s: starting a new run, since %s cannot be carried on. %s", where, run.id, error)
            return TeamLog(setup)
    if not runs:
        return TeamLog(setup)
    team = TeamLog(setup, beside=runs[0].id)
    log.warning("%s: another writer has run %s, so these decisions go to %s.", where, runs[0].id, team.run.id)
    return team


def _writer_of(run: Run) -> Writer | None:
    """None if another writer has the run. One that is just stopping is waited for."""
    try:
        return Writer(run)
    except InputError:
        raise
    except FinsocError:
        return None
