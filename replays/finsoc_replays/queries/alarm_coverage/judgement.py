"""For each kind of alarm: whether a run's record was enough for it to be raised, and if not, why."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from finsoc_engine.description import Description
from finsoc_engine.errors import unknown
from finsoc_engine.monitor.detectors import DETECTORS, built_in_detectors
from finsoc_engine.monitor.health import STUCK_WATCH
from finsoc_engine.monitor.signals import MIN_ANSWERS
from finsoc_replays.store import KNOWN, Manifest, Reader, Run, at_least, select
from finsoc_replays.store.signal_counts import has_joint_trades, runs_too_short, runs_with_stress

WORLD_KINDS = ("cascade", "contagion", "dislocation")  # those of the built-in worlds
SAMPLED_EPISODES, SAMPLED_TURNS = 64, 500  # tried first, since in a large run they nearly always hold the evidence


class UnjudgedReason(Enum):
    """Why a kind of alarm could not be judged."""

    NOT_APPLICABLE = auto()  # the run's world never raises it
    NO_TURNS = auto()
    UNFINISHED = auto()  # part of what was to be played or read never was
    DAMAGED = auto()
    TOO_FEW_AGENTS = auto()
    NO_POSITIONS = auto()
    NO_STRESS = auto()
    TOO_FEW_TURNS = auto()


@dataclass(frozen=True)
class Judgement:
    kind: str
    reason: UnjudgedReason | None  # None if it was judged

    @property
    def judged(self) -> bool:
        return self.reason is None


def _has_turns(**conditions: Any) -> Callable[[Reader], bool]:
    return lambda reader: select(reader, "turns", **conditions).exists()


def _has_positions(reader: Reader) -> bool:
    return _lists_positions(reader.runs[0].manifest) and _has_turns(crowding=KNOWN)(reader)


def _lists_positions(manifest: Manifest) -> bool:
    return any(measure.name == "crowding" for measure in manifest.cells[0].description.series)


def _has_joint_trades(reader: Reader) -> bool:
    return has_joint_trades(reader, episode=range(SAMPLED_EPISODES), turn=range(SAMPLED_TURNS)) or has_joint_trades(
        reader
    )


def _has_long_episode(reader: Reader) -> bool:
    samples = (select(reader, "turns", episode=episodes, **_TEAM) for episodes in (range(SAMPLED_EPISODES), KNOWN))
    return any((turns.aggregate("episode", n=("count",))["n"].to_numpy() >= STUCK_WATCH).any() for turns in samples)


_TEAM: dict[str, Any] = {"asset": None, "answers": at_least(MIN_ANSWERS)}
_NEEDS_TEAM = _has_turns(**_TEAM), UnjudgedReason.TOO_FEW_AGENTS
_NEEDS_PAIR = _has_turns(answers=at_least(2)), UnjudgedReason.TOO_FEW_AGENTS
# What each kind needs of the record, in order, each with the reason to give if it is missing.
_NEEDS: dict[str, list[tuple[Callable[[Reader], object], UnjudgedReason]]] = {
    "convergence": [
        (_has_turns(diversity=KNOWN), UnjudgedReason.TOO_FEW_AGENTS),
        (runs_with_stress, UnjudgedReason.NO_STRESS),
    ],
    "crowding": [
        (_has_positions, UnjudgedReason.NO_POSITIONS),
        (_has_turns(crowding=KNOWN, stress=KNOWN), UnjudgedReason.NO_STRESS),
    ],
    "herding": [_NEEDS_PAIR, (_has_joint_trades, UnjudgedReason.TOO_FEW_TURNS)],
    "monoculture": [_NEEDS_TEAM, (_has_turns(effective_agents=KNOWN), UnjudgedReason.TOO_FEW_TURNS)],
    "outage": [_NEEDS_PAIR],
    "stuck": [_NEEDS_TEAM, (_has_long_episode, UnjudgedReason.TOO_FEW_TURNS)],
}


def applicable_kinds(run: Run) -> list[str]:
    """Those that the monitor looks for in at least one of the run's cells."""
    descriptions = {id(cell.description): cell.description for cell in run.manifest.cells}.values()
    is_log = run.manifest.world is None
    return list(dict.fromkeys(kind for description in descriptions for kind in _kinds_of(description, is_log)))


def _kinds_of(description: Description, is_log: bool) -> list[str]:
    watched = {phase.role for phase in description.phases if phase.signals}
    kinds = []
    if is_log or any(seats.count and seats.role in watched for seats in description.seats):
        kinds = [detector.kind for detector in built_in_detectors(description)]
    if is_log:  # also without positions, so that asking for it gives that reason
        kinds.insert(1, "crowding")
        kinds.append("stale")
    return kinds + [limit.kind for limit in description.limits] + [added.kind for added in description.detectors]


def main_kinds(run: Run) -> list[str]:
    """What must be judged for a run to count as judged: convergence, or a world's own kinds if it has no stances."""
    kinds = applicable_kinds(run)
    return kinds if kinds and "convergence" not in kinds else ["convergence"]


def chosen_kinds(run: Run, names: Iterable[str]) -> list[str]:
    """Kinds as the user typed them, in any letter case. Raises InputError for a name that is no kind."""
    known = {kind.lower(): kind for kind in (*DETECTORS.built_in, "stale", *WORLD_KINDS, *applicable_kinds(run))}
    chosen = []
    for name in names:
        if name.lower() not in known:
            raise unknown("kind of alarm", name, known.values())
        chosen.append(known[name.lower()])
    return list(dict.fromkeys(chosen))


def is_unfinished(run: Run) -> bool:
    """Whether the run stopped short or is an import under way. Any other that is running is judged so far."""
    status = run.status()
    return status == "interrupted" or (status == "running" and run.header.kind == "import")


def judge(run: Run, kinds: Sequence[str] | None = None) -> list[Judgement]:
    """A judgement for each of `kinds`, or else for the main kinds and all others that apply to the run."""
    applicable, unfinished = applicable_kinds(run), is_unfinished(run)
    if not kinds and run.manifest.world is None and not _lists_positions(run.manifest):
        applicable.remove("crowding")
    with Reader([run]) as reader:
        has_turns = select(reader, "turns").exists()
        raised = select(reader, "alarms").aggregate("kind")["kind"].to_pylist()

        def reason(kind: str) -> UnjudgedReason | None:
            if kind not in applicable:
                return UnjudgedReason.NOT_APPLICABLE
            if reader.damaged:
                return UnjudgedReason.DAMAGED
            if not has_turns:
                return UnjudgedReason.NO_TURNS
            if kind == "convergence" and kind in raised and runs_too_short(reader):
                return UnjudgedReason.TOO_FEW_TURNS
            is_own = kind == "crowding" and run.manifest.world is not None  # a world's alarm may have that name
            needs = () if kind in raised or is_own else _NEEDS.get(kind, ())
            lacking = next((reason for holds, reason in needs if not holds(reader)), None)
            return lacking or (UnjudgedReason.UNFINISHED if unfinished else None)

        return [Judgement(kind, reason(kind)) for kind in kinds or dict.fromkeys([*main_kinds(run), *applicable])]
