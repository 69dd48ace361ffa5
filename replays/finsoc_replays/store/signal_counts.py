"""Counts of the stances and signals in a run, which tell how much the monitor had to judge by.

They scan whole tables in ways that a `Selection` cannot express.
"""

from dataclasses import dataclass

from finsoc_engine.arrays import Rows
from finsoc_engine.monitor.comovement import LEARNING_TURNS, MIN_CELLS
from finsoc_engine.monitor.convergence import TOO_SHORT
from finsoc_engine.monitor.grouped_scan import WINDOW_STEP
from finsoc_engine.monitor.intervals import WARNING
from finsoc_engine.monitor.stress import HIGH_STRESS
from finsoc_engine.schema import DecisionStatus
from finsoc_replays.store.columns import to_numpy
from finsoc_replays.store.reader import Reader
from finsoc_replays.store.selection import Filter, select


@dataclass(frozen=True)
class TurnCounts:
    """How many of a run's turns had each signal."""

    played: int
    answered: int  # by enough agents to have a diversity
    with_stress: int
    with_spread: int  # counts each asset's turn too
    unanimous_without_stress: int
    highest_stress: float | None  # in a turn that was answered


def turn_counts(reader: Reader) -> TurnCounts:
    """Count the turns of the reader's run."""
    [counts] = reader.sql("""
        SELECT count(*) FILTER (asset IS NULL) AS played, count(diversity) FILTER (asset IS NULL) AS answered,
            count(stress) FILTER (asset IS NULL) AS with_stress, count(spread) AS with_spread,
            count(*) FILTER (diversity = 0 AND asset IS NULL AND stress IS NULL) AS unanimous_without_stress,
            max(stress) FILTER (diversity IS NOT NULL) AS highest_stress
        FROM raw_turns
    """).to_pylist()
    return TurnCounts(**counts)


def runs_with_stress(reader: Reader) -> set[str]:
    """Return the ids of the runs that have enough answers and a known stress in one turn, on one asset."""
    query = "SELECT run, episode, turn, asset FROM raw_turns WHERE diversity IS NOT NULL AND stress IS NOT NULL"
    if any(cell.description.assets for run in reader.runs for cell in run.manifest.cells):
        # A turn's row for the team holds means over its assets, so it counts only if no asset has a row.
        query = f"""
            SELECT run FROM ({query}) WHERE asset IS NOT NULL
            UNION ALL
            SELECT run FROM ({query}) ANTI JOIN (FROM raw_turns WHERE asset IS NOT NULL) USING (run, episode, turn)
        """
    selected = f"run FROM ({query}) LIMIT 1" if len(reader.runs) == 1 else f"DISTINCT run FROM ({query})"
    return {row["run"] for row in reader.sql(f"SELECT {selected}").to_pylist()}


def runs_too_short(reader: Reader) -> set[str]:
    """Return the ids of the runs with no warning of convergence, whose last stress came too early to rule luck out."""
    found = reader.sql(f"""
        SELECT run FROM raw_alarms WHERE kind = 'convergence'
        GROUP BY run HAVING max(level) < {WARNING} AND bool_or(contains(message, '{TOO_SHORT}'))
    """)
    if not len(found):
        return set()
    unsettled = reader.sql(f"""
        SELECT DISTINCT run FROM alarms a WHERE kind = 'convergence' AND contains(message, '{TOO_SHORT}')
        AND NOT EXISTS (
            FROM turns t WHERE t.run = a.run AND t.episode = a.episode AND t.asset IS NOT DISTINCT FROM a.asset
                AND t.turn > a.end_turn AND t.stress >= {HIGH_STRESS} AND t.diversity IS NOT NULL
        )
    """)
    return {row["run"] for row in found.to_pylist()} & {row["run"] for row in unsettled.to_pylist()}


def has_joint_trades(reader: Reader, **filters: Filter) -> bool:
    """Return whether, in the decisions that pass `filters`, two agents traded together often enough for herding."""
    decisions = select(reader, "decisions", status=DecisionStatus.OK, **filters).as_sql()
    rows = reader.sql(f"""
        FROM (
            SELECT episode, (turn - 1) // {WINDOW_STEP} AS step, count(*) AS n FROM (
                SELECT episode, turn FROM ({decisions}) WHERE stance <> 0 AND turn > {LEARNING_TURNS}
                GROUP BY episode, turn, asset HAVING min(agent) < max(agent)
            ) GROUP BY ALL
        ) QUALIFY sum(n) OVER (PARTITION BY episode ORDER BY step RANGE 1 PRECEDING) >= {MIN_CELLS} LIMIT 1
    """)
    return len(rows) > 0


def agent_turns(reader: Reader, turns: range) -> Rows:
    """Return each `agent`'s number of `turns` among these, its `last_turn`, and those that `failed` in every reply."""
    # A set of bits for each agent is three times as fast as a group for each agent and turn.
    return to_numpy(
        reader.sql(f"""
            SELECT agent, max(last_turn) AS last_turn, bit_count(bit_or(bits)) AS "turns",
                "turns" - coalesce(bit_count(bit_or(bits) FILTER (status != {DecisionStatus.FAILED})), 0) AS failed
            FROM (
                SELECT agent, status, max(turn) AS last_turn, bitstring_agg(turn, {turns.start}, {turns.stop}) AS bits
                FROM ({select(reader, "decisions", turn=turns).as_sql()}) GROUP BY ALL
            ) GROUP BY agent
        """)
    )
