"""Reading alarms: their rises, their totals, and those that are new in a live run. Levels are indexes into LEVELS."""

from typing import Literal

import pyarrow as pa

from finsoc_replays.store.alarm_intervals import intervals_sql
from finsoc_replays.store.dimensions import DimensionTables
from finsoc_replays.store.reader import Reader
from finsoc_replays.store.selection import Filter, select
from finsoc_replays.store.views import alarms_view

NEVER = 2**31 - 1


def _intervals(reader: Reader, **filters: Filter) -> str:
    return f"({intervals_sql(select(reader, 'alarms', **filters).as_sql())})"


def alarm_rises(reader: Reader, episode: Filter, asset: int | None = None) -> pa.Table:
    """Return a row for each start or rise of an alarm in some episodes, by episode and turn.

    `next_rise` is the turn of the alarm's next rise and `end_turn` its last active turn. Either may be NEVER.
    `asset` leaves out the alarms of other assets.
    """
    filters = {} if asset is None else {"asset": [asset, None]}
    return reader.sql(f"""
        SELECT episode, rise.turn, kind, asset, onset, rise.level, rise.message, rise.cause,
            coalesce(end_turn, {NEVER}) AS end_turn,
            coalesce(list_min([later.turn FOR later IN rises IF later.turn > rise.turn]), {NEVER}) AS next_rise
        FROM (SELECT *, unnest(rises) AS rise FROM {_intervals(reader, episode=episode, **filters)})
        ORDER BY episode, rise.turn, kind, asset
    """)


def alarm_totals(reader: Reader, by: Literal["episode", "asset", "kind"], **filters: Filter) -> pa.Table:
    """Return for each value of `by` how many alarms were `raised`, their highest `level` and `first_alarm` turn."""
    return reader.sql(f"""
        SELECT {by}, count(*) AS raised, max(level) AS level, min(onset) AS first_alarm
        FROM {_intervals(reader, **filters)} GROUP BY {by}
    """)


def first_alarms(reader: Reader) -> pa.Table:
    """Return for each kind and peak level, highest first, a `count` and the first alarm: where it was, and why."""
    return reader.sql(f"""
        SELECT kind, level, count(*) AS count,
            unnest(min({{episode: episode, turn: peak_turn, message: message, cause: cause}}))
        FROM {_intervals(reader)} GROUP BY kind, level ORDER BY level DESC, kind
    """)


class NewAlarms:
    """Follows a live run's alarms, and folds only the rows that it has not seen."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._seen = pa.table({"key": pa.array([], pa.uint64())})

    def read(self) -> list[dict[str, object]]:
        """Return, as rows of the `alarms` view, those that have started or risen since the last call."""
        reader = self._reader
        if select(reader, "alarms").count() == len(self._seen):
            return []
        keyed = "SELECT *, hash(episode, kind, asset, onset, level) AS key FROM raw_alarms"
        unseen = reader.sql(f"FROM ({keyed}) ANTI JOIN seen USING (key)", seen=self._seen)
        self._seen = pa.concat_tables([self._seen, unseen.select(["key"])]).combine_chunks()
        view = alarms_view(DimensionTables(reader.runs), "FROM unseen")
        return reader.sql(f"FROM ({view}) ORDER BY episode, turn, kind, asset", unseen=unseen).to_pylist()
