"""The one definition of an alarm as an interval. The store has a row each time an alarm starts, rises or ends."""

from collections.abc import Mapping, Sequence
from typing import Any

from finsoc_engine.monitor import LEVELS, REMEDIES


def intervals_sql(rows: str) -> str:
    """Return SQL for a row per alarm, given SQL for some stored rows. `end_turn` is null if no row ends the alarm.

    DuckDB computes only the columns that the outer query uses.
    """
    return f"""
        SELECT run, wording, episode, kind, asset, onset, max(level) AS level, arg_max(message, level) AS message,
            arg_max_null(cause, level) AS cause, any_value(side) AS side, arg_max(turn, level) AS peak_turn,
            min(turn - 1) FILTER (level = 0) AS end_turn,
            list({{turn: turn, level: level, message: message, cause: cause}}) FILTER (level > 0) AS rises
        FROM ({rows}) GROUP BY ALL HAVING max(level) > 0
    """


def raised_alarm(run_id: str, episode: int, row: Mapping[str, Any], assets: Sequence[str]) -> dict[str, Any]:
    """Return what the `alarms` view shows once a row that starts or raises an alarm is stored. It runs no query."""
    return {
        "run": run_id,
        "episode": episode,
        "turn": row["onset"],
        "end_turn": None,
        "kind": row["kind"],
        "level": LEVELS[row["level"]],
        "peak_turn": row["turn"],
        "asset": None if row["asset"] is None else assets[row["asset"]],
        "message": row["message"],
        "cause": row["cause"],
        "remedy": REMEDIES.get(row["cause"]),
        "side": row["side"],
    }
