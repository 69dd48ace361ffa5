"""Recording a Python program's decisions as it makes them."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any
from weakref import WeakSet

from finsoc_engine.monitor import Detector
from finsoc_replays.logs.actions import ActionReader
from finsoc_replays.logs.live import Alarm, LiveSetup
from finsoc_replays.logs.notifications.notifier import Notifier
from finsoc_replays.logs.options import LogOptions
from finsoc_replays.logs.sources.child_processes import ParentLink, SharedRecording, link_to
from finsoc_replays.logs.sources.decision_queue import FIELDS
from finsoc_replays.logs.sources.recording_reports import RecordingReports
from finsoc_replays.logs.teams import TeamLog, open_team
from finsoc_replays.logs.veto import VetoResult, ruling, unjudged
from finsoc_replays.store import Run, Store


class Recorder:
    """Logs decisions into a live run, and scores them on a thread of its own. Threads and child processes may use it.

    `name` is a team, whose run is carried on unless `fresh` is set or the first decision is no later than its start.
    `on_alarm` is called with each alarm that starts or rises, on the recorder's thread.
    `on_event` is also called when one resolves, or is muted. `webhook` is a URL to post events to (by default
    $FINSOC_WEBHOOK), and `stale_after` a length of silence, such as "10m", in place of the one that is learnt.
    The other arguments are those of `import_log`.

    No error in recording is raised to the caller: it is logged to the `finsoc` logger and kept in `error`, and
    `dropped` counts the decisions that it cost.
    """

    def __init__(
        self,
        name: str = "recording",
        store: Store | str | Path | None = None,
        on_alarm: Callable[[Alarm], object] | None = None,
        *,
        fresh: bool = False,
        on_event: Callable[[Alarm], object] | None = None,
        webhook: str | None = None,
        stale_after: str | None = None,
        columns: Mapping[str, str] | None = None,
        words: Mapping[str, str] | None = None,
        prices: str | Path | None = None,
        turn_window: str | None = None,
        dates: str | None = None,
        timezone: str | None = None,
        decimal: str | None = None,
        confidence_scale: float | None = None,
        high_stress: float | None = None,
        detectors: Sequence[str | type[Detector]] = (),
    ) -> None:
        options, notifier = LogOptions.from_arguments(locals()), Notifier(webhook, stale_after, has_callback=True)
        setup = LiveSetup(Store.of(store), name, "record", f"Recorder {name!r}", options, notifier)

        def start(team: str, anew: bool) -> TeamLog:
            return open_team(setup.for_team(team), fresh or anew)

        reports = RecordingReports(on_alarm, on_event, notifier.note_handled)
        self._words = dict(options.words)
        self._reader = ActionReader(self._words)
        self._recording: SharedRecording | ParentLink = SharedRecording(name, start, reports)
        _RECORDERS.add(self)

    def __repr__(self) -> str:
        return f"<Recorder of run {run.id}>" if (run := self.run) else "<Recorder with no run>"

    @property
    def run(self) -> Run | None:
        """That of the decisions without a `team`. None if it could not be made."""
        return self._recording.status().run

    @property
    def standing(self) -> list[Alarm]:
        """The alarms that have not ended, as of the last scored turn."""
        return self._recording.status().standing

    @property
    def error(self) -> str | None:
        """The latest error in recording."""
        return self._recording.status().error

    @property
    def blind(self) -> str | None:
        """Why convergence could not be judged in the latest turns, if it could not."""
        return self._recording.status().blind

    @property
    def dropped(self) -> int:
        """How many decisions were recorded, and are not stored."""
        return self._recording.status().dropped

    @property
    def late(self) -> int:
        """How many decisions came after their turn was scored. They are stored, but count in no signal."""
        return self._recording.status().late

    def record(
        self,
        agent: str,
        action: object = None,
        confidence: float | str | None = None,
        *,
        turn: int | str | None = None,
        time: date | float | str | None = None,
        asset: str | None = None,
        price: float | None = None,
        stress: float | None = None,
        model: str | None = None,
        reasoning: str | None = None,
        error: object = None,
        size: float | None = None,
        position: float | None = None,
        weight: float | None = None,
        value: float | None = None,
        id: str | int | None = None,
        team: str | None = None,
    ) -> None:
        """Queue one decision, with the fields of a plain log. Give `error` for a call that failed.

        Beside `position` or `weight`, which is what the agent holds afterwards, `action` may be left out.
        A decision whose `id` the team has had before is dropped. One with a `team` goes to that team's own run.
        """
        decision = time, agent, action, confidence, turn, asset, price, stress, model, reasoning, error
        self._recording.put((*decision, size, position, weight, value, id), team)

    def veto(
        self,
        verdicts: Mapping[str, object],
        *,
        required: Iterable[str] = (),
        confidences: Mapping[str, float | str | None] | None = None,
        turn: int | str | None = None,
        time: date | float | str | None = None,
        asset: str | None = None,
        price: float | None = None,
        stress: float | None = None,
        team: str | None = None,
        allow_unjudged: bool = False,
    ) -> VetoResult:
        """Record each agent's verdict, and rule on them as `veto` does, by the alarms that stand once they count.

        It does not wait for the disk. If convergence cannot be judged, the result's `unjudged` says why, and the trade
        is blocked unless `allow_unjudged` is set. A verdict that is an exception is recorded as a failed call, as is
        that of a `required` agent who gave none. The other arguments are those of `record`.
        """
        agents, decisions = list(dict.fromkeys((*verdicts, *required))), []
        for agent in agents:
            verdict = verdicts.get(agent, LookupError("no verdict"))
            confidence = (confidences or {}).get(agent)
            action, error = (None, verdict) if isinstance(verdict, BaseException) else (verdict, None)
            decision = time, agent, action, confidence, turn, asset, price, stress, None, None, error
            decisions.append(decision + (None,) * (len(FIELDS) - len(decision)))
        result = ruling(verdicts, agents, asset, self._reader, ())
        outlook = self._recording.put_turn(decisions, result.allowed, team)
        if outlook.alarms:
            result = ruling(verdicts, agents, asset, self._reader, outlook.alarms)
        return unjudged(result, outlook.blind, allow_unjudged) if result and outlook.blind else result

    def flush(self) -> list[Alarm]:
        """Wait until all that is queued is stored and its final turns scored. Gives the alarms since last time."""
        return self._recording.flush()

    def close(self) -> list[Alarm]:
        """Score the last turns and end the run. Called for you when the program exits. In a child, it only flushes."""
        return self._recording.close()

    def __enter__(self) -> "Recorder":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        """A copy for another process sends its decisions to this one."""
        address = self._recording.listen()
        self._recording.serve()
        return {"address": address, "words": self._words}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._recording = link_to(state["address"])
        self._words, self._reader = state["words"], ActionReader(state["words"])
        _RECORDERS.add(self)


_RECORDERS: WeakSet[Recorder] = WeakSet()


def _before_fork() -> None:
    for recorder in list(_RECORDERS):
        recorder._recording.listen()


def _after_fork_in_parent() -> None:
    for recorder in list(_RECORDERS):
        recorder._recording.serve()


def _after_fork_in_child() -> None:
    link_to.cache_clear()
    for recorder in list(_RECORDERS):
        recorder._recording = link_to(recorder._recording.leave_to_parent())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child)
