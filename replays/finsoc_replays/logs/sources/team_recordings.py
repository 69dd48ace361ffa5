"""A recorder's teams, each with a thread and a run of its own."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from finsoc_replays.logs.by_team import ByTeam
from finsoc_replays.logs.live import Alarm
from finsoc_replays.logs.parsing.cells import cell_text
from finsoc_replays.logs.sources.decision_queue import Decision
from finsoc_replays.logs.sources.recording_reports import RecordingReports
from finsoc_replays.logs.sources.recording_thread import RecordingThread
from finsoc_replays.logs.teams import TeamLog
from finsoc_replays.logs.veto import Outlook
from finsoc_replays.store import Run


@dataclass(frozen=True)
class Status:
    """The values of a recorder's properties."""

    error: str | None = None
    dropped: int = 0
    run: Run | None = None
    standing: list[Alarm] = field(default_factory=list)
    blind: str | None = None
    late: int = 0


class TeamRecordings:
    """Hands decisions to their team, or else to `name`. `start` opens a team's log, as a new run if passed True."""

    def __init__(self, name: str, start: Callable[[str, bool], TeamLog], reports: RecordingReports) -> None:
        self.reports = reports
        self._by_team = ByTeam(name, "The recorder", lambda team: RecordingThread(partial(start, team), reports))
        self._own = self._by_team.of()
        self._opening = threading.Lock()
        self.is_open, self.alarms_since = self._own.is_open, reports.alarms_since

    @property
    def _threads(self) -> list[RecordingThread]:
        return list(self._by_team.values())  # a copy, since another thread may add a team

    def put(self, decision: Decision, team: object) -> None:
        """Queue a decision."""
        thread = self._own if team is None else self._thread_of(team, 1)
        if thread:
            thread.put(decision)

    def put_turn(self, decisions: list[Decision], judge: bool, team: object) -> Outlook:
        """Queue one turn's decisions on one asset. If `judge`, return what the monitor knows once they are counted."""
        thread = self._own if team is None else self._thread_of(team, len(decisions))
        if thread:
            return thread.put_turn(decisions, judge)
        return Outlook(blind=self.reports.error)

    def _thread_of(self, team: object, decisions: int) -> RecordingThread | None:
        try:
            if self._by_team.has(name := cell_text(team) or ""):
                return self._by_team.of(name)
            with self._opening:
                return self._by_team.of(name) if self.is_open else self._own  # which is closed, and refuses them
        except Exception as error:
            self.reports.log_error(error)
            self.reports.refuse(decisions)
            return None

    def status(self) -> Status:
        """Return the recorder's own run, and the alarms, errors and counts of all teams."""
        threads, own = self._threads, self._own.live
        logs = [log for thread in threads if (log := thread.live)]
        return Status(
            self.reports.error,
            self.reports.refused + sum(thread.count_lost() for thread in threads),
            own.run if own else None,
            [alarm for log in logs for alarm in log.standing_after()],
            next((log.notices.blind for log in logs if log.notices.blind), None),
            sum(log.run_writer.late for log in logs),
        )

    def wait(self) -> None:
        """Block until all that is queued now has been stored. In a callback that would deadlock, so do nothing."""
        if not self._is_in_callback():
            for thread in self._threads:
                thread.wait()

    def flush(self) -> list[Alarm]:
        """Wait for the queues, and return the alarms since the last call."""
        self.wait()
        return self.reports.new_alarms()

    def close(self) -> list[Alarm]:
        """Store what is queued and end the runs. Returns the alarms that were not given yet."""
        with self._opening:
            self.is_open = False
        for thread in self._threads:
            thread.stop()
        if not self._is_in_callback():
            for thread in self._threads:
                thread.join()
        return self.reports.new_alarms()

    def _is_in_callback(self) -> bool:
        return any(thread.is_current() for thread in self._threads)
