"""For each kind of alarm: whether a run's record was enough for it to be raised, and if not, why."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from finsoc_engine.description import Description
from finsoc_engine.errors import unknown
from finsoc_engine.monitor.grouped_scan import WINDOW_STEP
from finsoc_engine.monitor.health import STUCK_WATCH
from finsoc_engine.monitor.herding import LEARNING_TURNS, MIN_CELLS
from finsoc_engine.monitor.independence import MIN_TURNS
from finsoc_engine.monitor.signals import MIN_ANSWERS
from finsoc_replays.store import Reader, Run

MONITOR_KINDS = ("convergence", "herding", "monoculture", "outage", "stuck")
WORLD_KINDS = ("cascade", "contagion", "dislocation")  # those of the built-in worlds
SAMPLED_EPISODES = 64  # tried first, since in a large run they nearly always hold the evidence


class UnjudgedReason(Enum):
    """Why a kind of alarm could not be judged."""

    NOT_APPLICABLE = auto()  # the run's world never raises it
    NO_TURNS = auto()
    UNFINISHED = auto()  # part of what was to be played or read never was
    DAMAGED = auto()
    TOO_FEW_AGENTS = auto()
    NO_STRESS = auto()
    TOO_FEW_TURNS = auto()


@dataclass(frozen=True)
class Judgement:
    kind: str
    reason: UnjudgedReason | None  # None if it was judged

    @property
    def judged(self) -> bool:
        return self.reason is None


STRESS_KNOWN_WITHOUT_ASSETS = "FROM raw_turns WHERE diversity IS NOT NULL AND stress IS NOT NULL"
# For convergence, one asset must have both answers and stress. A turn's row for the team holds means over its assets,
# so it counts only where the turn has no row for an asset.
STRESS_KNOWN = f"""
    SELECT run {STRESS_KNOWN_WITHOUT_ASSETS} AND asset IS NOT NULL
    UNION ALL
    SELECT run FROM ({STRESS_KNOWN_WITHOUT_ASSETS})
    ANTI JOIN (FROM raw_turns WHERE asset IS NOT NULL) USING (run, episode, turn)
"""
_ENOUGH_AGENTS = "FROM raw_turns WHERE diversity IS NOT NULL"
_TEAM_ANSWERED = f"FROM raw_turns WHERE asset IS NULL AND answers >= {MIN_ANSWERS}"
_TWO_ANSWERED = "FROM raw_turns WHERE answers > 1"
_JOINT_TRADES = f"""
    FROM (
        SELECT episode, (turn - 1) // {WINDOW_STEP} AS step, count(*) AS n FROM (
            SELECT episode, turn FROM raw_decisions
            WHERE {{episodes}} AND status = 0 AND stance <> 0 AND turn > {LEARNING_TURNS}
            GROUP BY episode, turn, asset HAVING min(agent) < max(agent)
        ) GROUP BY ALL
    ) QUALIFY sum(n) OVER (PARTITION BY episode ORDER BY step RANGE 1 PRECEDING) >= {MIN_CELLS}
"""
_LONG_ENOUGH_TO_STICK = f"""
    SELECT episode {_TEAM_ANSWERED} AND {{episodes}} GROUP BY episode HAVING count(*) >= {STUCK_WATCH}
"""
# What each kind needs, as queries that must each find a row, with the reason if one finds none.
_NEEDS = {
    "convergence": ((_ENOUGH_AGENTS, UnjudgedReason.TOO_FEW_AGENTS), (STRESS_KNOWN, UnjudgedReason.NO_STRESS)),
    "herding": ((_TWO_ANSWERED, UnjudgedReason.TOO_FEW_AGENTS), (_JOINT_TRADES, UnjudgedReason.TOO_FEW_TURNS)),
    "monoculture": (
        (_TEAM_ANSWERED, UnjudgedReason.TOO_FEW_AGENTS),
        ("FROM raw_turns WHERE effective_agents IS NOT NULL", UnjudgedReason.TOO_FEW_TURNS),
    ),
    "outage": ((_TWO_ANSWERED, UnjudgedReason.TOO_FEW_AGENTS),),
    "stuck": ((_TEAM_ANSWERED, UnjudgedReason.TOO_FEW_AGENTS), (_LONG_ENOUGH_TO_STICK, UnjudgedReason.TOO_FEW_TURNS)),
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
        trades = not description.failing_stance
        applies = {
            "herding": trades and all(series.name != "fundamental" for series in description.series),
            "monoculture": (description.horizon or MIN_TURNS) >= MIN_TURNS,
            "stuck": trades,
        }
        kinds = [kind for kind in MONITOR_KINDS if applies.get(kind, True)]
    return kinds + [limit.kind for limit in description.limits]


def main_kinds(run: Run) -> list[str]:
    """What must be judged for a run to count as judged: convergence, or a world's own kinds if it has no stances."""
    kinds = applicable_kinds(run)
    return kinds if kinds and "convergence" not in kinds else ["convergence"]


def chosen_kinds(run: Run, names: Iterable[str]) -> list[str]:
    """Kinds as the user typed them, in any letter case. Raises InputError for a name that is no kind."""
    known = {kind.lower(): kind for kind in (*MONITOR_KINDS, *WORLD_KINDS, *applicable_kinds(run))}
    chosen = []
    for name in names:
        if name.lower() not in known:
            raise unknown("kind of alarm", name, known.values())
        chosen.append(known[name.lower()])
    return list(dict.fromkeys(chosen))


def is_unfinished(run: Run) -> bool:
    """Whether the run stopped short or is an import under way. Any other that is running is judged so far."""
    status = run.status()
    return status == "interrupted" or (status == "running" and run.manifest.kind == "import")


def judge(run: Run, kinds: Sequence[str] | None = None) -> list[Judgement]:
    """A judgement for each of `kinds`, or else for the main kinds and all others that apply to the run."""
    applicable, unfinished = applicable_kinds(run), is_unfinished(run)
    with Reader([run]) as reader:

        def finds(query: str) -> bool:
            samples = (f"episode < {SAMPLED_EPISODES}", "true") if "{episodes}" in query else ("",)
            return any(len(reader.sql(f"FROM ({query.format(episodes=rows)}) LIMIT 1")) for rows in samples)

        has_turns = finds("FROM raw_turns")
        raised = reader.sql("SELECT DISTINCT kind FROM raw_alarms")["kind"].to_pylist()

        def reason(kind: str) -> UnjudgedReason | None:
            if kind not in applicable:
                return UnjudgedReason.NOT_APPLICABLE
            if reader.damaged:
                return UnjudgedReason.DAMAGED
            if not has_turns:
                return UnjudgedReason.NO_TURNS
            needs = () if kind in raised else _NEEDS.get(kind, ())
            lacking = next((reason for query, reason in needs if not finds(query)), None)
            return lacking or (UnjudgedReason.UNFINISHED if unfinished else None)

        return [Judgement(kind, reason(kind)) for kind in kinds or dict.fromkeys([*main_kinds(run), *applicable])]
