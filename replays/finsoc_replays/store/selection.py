"""Reading a run's stored rows without SQL: filter a table, then read or aggregate it.

    select(reader, "turns", episode=3, asset=None).read("turn", "stress", order=["turn"])
    select(reader, "episodes", valid=True).aggregate_by_cell(mean=("avg", "welfare"))

Columns are those of `finsoc_engine.schema`. Phases, agents, actions and assets come as indexes into the description;
the SQL views give their names instead.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import pyarrow as pa

from finsoc_replays.store.columns import literal
from finsoc_replays.store.numbering import cell_sql
from finsoc_replays.store.reader import Reader


@dataclass(frozen=True)
class Condition:
    """A filter other than equality. Use `KNOWN`, `at_least`, `at_most` or `other_than`."""

    sql: str  # what follows the column's name


KNOWN = Condition("IS NOT NULL")

Filter = int | str | None | range | Sequence[int | None] | Condition
"""What a column must be: a value, null, in a range, in a list (which may hold None), or as a `Condition` says."""

Function = Literal["count", "count_if", "sum", "avg", "stddev_samp", "min", "max", "arg_max", "mode", "checksum"]
Aggregate = tuple[Function, *tuple[str, ...]]
"""A function and its column. `count` with none counts rows; `sum` is for integers; `checksum` takes several.

`arg_max` takes two, and gives the first where the second is highest.
"""

_FUNCTIONS = {"sum": "sum({})::BIGINT", "count_if": "count(*) FILTER ({})"}
_FUNCTIONS["checksum"] = f"(sum(hash(hash({{}}))) & {2**64 - 1})::UBIGINT"  # the same in any order of rows
# Further columns of `decisions`. An agent states a conviction, from 0 to 1, or a probability, from 0 to 100.
_DERIVED = {
    "stated conviction": "coalesce(conviction, probability / 100)::FLOAT",
    "has conviction": "coalesce(conviction, probability) IS NOT NULL",
}


def at_least(value: int) -> Condition:
    """Return a filter for `value` or more."""
    return Condition(f">= {int(value)}")


def at_most(value: int) -> Condition:
    """Return a filter for `value` or less."""
    return Condition(f"<= {int(value)}")


def other_than(value: int | str) -> Condition:
    """Return a filter for any known value but this."""
    return Condition(f"!= {_constant(value)}")


def select(reader: Reader, table: str, **filters: Filter) -> "Selection":
    """Select the rows of a stored table whose columns pass `filters`. Nothing is read until a method asks."""
    return Selection(reader, f"raw_{table}").where(**filters)


@dataclass(frozen=True)
class Selection:
    """Some rows of one stored table. Its methods narrow it, read it or aggregate it.

    `order` lists columns to sort by, with "-" before one that descends. Without it, rows come in any order.
    """

    _reader: Reader
    _source: str
    _conditions: tuple[str, ...] = ("true",)

    def where(self, **filters: Filter) -> "Selection":
        """Keep the rows whose columns pass these filters too."""
        return self._narrowed(*(_condition(_quoted(name), wanted) for name, wanted in filters.items()))

    def in_cell(self, cell: int | range) -> "Selection":
        """Keep the rows of one cell's episodes, or of a range of cells. The reader must have one run."""
        every_cell = range(self._cells)
        if (cell if isinstance(cell, range) else range(cell, cell + 1)) == every_cell:
            return self
        return self._narrowed(_condition(cell_sql(self._cells), cell))

    def unfinished(self) -> "Selection":
        """Keep the rows of episodes that have no outcome yet. The reader must have one run."""
        return replace(self, _source=f"{self._source} ANTI JOIN raw_episodes USING (episode)")

    def with_calls(self) -> "Selection":
        """Keep the decisions for which a model was called. The reader must have one run."""
        return replace(self, _source=f"{self._source} SEMI JOIN raw_calls USING (episode, turn, phase, agent)")

    def with_messages(self) -> "Selection":
        """Add to decisions a column "public message": what the reply sent, even if muted. It needs one run too."""
        sent = '(SELECT episode, turn, phase, agent, text AS "public message" FROM raw_messages)'
        return replace(self, _source=f"{self._source} LEFT JOIN {sent} USING (episode, turn, phase, agent)")

    def read(
        self,
        *columns: str,
        exclude: Iterable[str] = (),
        fill: Mapping[str, int] | None = None,
        order: Sequence[str] = (),
        limit: int | None = None,
    ) -> pa.Table:
        """Return these columns, or else all but `exclude`.

        `fill` gives columns a value in place of null, which in numpy would turn their integers into floats.
        """
        return self._reader.sql(self._query(_select_list(columns, exclude, fill or {}), order, limit))

    def stream(self, *columns: str, exclude: Iterable[str] = (), order: Sequence[str] = ()) -> Iterator[pa.RecordBatch]:
        """As `read`, in batches. Take them all before the reader's next query."""
        return self._reader.stream(self._query(_select_list(columns, exclude, {}), order))

    def exists(self) -> bool:
        """Return whether there is any row. It stops at the first."""
        return len(self._reader.sql(self._query("1", limit=1))) > 0

    def count(self) -> int:
        """Return the number of rows."""
        return int(self.aggregate(rows=("count",))["rows"][0].as_py())

    def last_turn(self) -> int:
        """Return the highest turn, or 0 if there is no row."""
        return self.aggregate(last=("max", "turn"))["last"][0].as_py() or 0

    def aggregate(self, *by: str, **results: Aggregate) -> pa.Table:
        """Return a row for each value of the `by` columns, in their order, with a column for each of `results`."""
        return self._aggregate(list(map(_quoted, by)), results)

    def aggregate_by_cell(self, *by: str, **results: Aggregate) -> pa.Table:
        """As `aggregate`, grouped first by a column `cell`. The reader must have one run."""
        return self._aggregate([f"{cell_sql(self._cells)} AS cell", *map(_quoted, by)], results)

    def compare(self, rows: pa.Table, columns: Iterable[str]) -> tuple[int, bool]:
        """Return the number of stored rows, and whether they equal `rows` exactly, in `columns` and in any order."""
        totals = f"count(*) AS n, {_aggregate_sql('checksum', *columns)} AS totals"
        [stored] = self._reader.sql(self._query(totals)).to_pylist()
        return stored["n"], [stored] == self._reader.sql(f"SELECT {totals} FROM compared", compared=rows).to_pylist()

    def as_sql(self) -> str:
        """Return the rows as a query, for the store's other reads to build on."""
        return self._query("*")

    @property
    def _cells(self) -> int:
        [run] = self._reader.runs
        return len(run.manifest.cells)

    def _narrowed(self, *conditions: str) -> "Selection":
        return replace(self, _conditions=(*self._conditions, *conditions))

    def _aggregate(self, keys: list[str], results: Mapping[str, Aggregate]) -> pa.Table:
        computed = [f"{_aggregate_sql(*aggregate)} AS {_quoted(name)}" for name, aggregate in results.items()]
        positions = ", ".join(str(index + 1) for index in range(len(keys)))
        grouping = f" GROUP BY {positions} ORDER BY {positions}" if keys else ""
        return self._reader.sql(self._query(", ".join(keys + computed)) + grouping)

    def _query(self, select_list: str, order: Sequence[str] = (), limit: int | None = None) -> str:
        query = f"SELECT {select_list} FROM {self._source} WHERE {' AND '.join(self._conditions)}"
        if order:
            keys = (f"{_quoted(key[1:])} DESC" if key.startswith("-") else _quoted(key) for key in order)
            query += f" ORDER BY {', '.join(keys)}"
        return query if limit is None else f"{query} LIMIT {int(limit)}"


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _constant(value: int | str) -> str:
    return literal(value) if isinstance(value, str) else str(value if isinstance(value, bool) else int(value))


def _condition(column: str, wanted: Filter) -> str:
    if wanted is None:
        return f"{column} IS NULL"
    if isinstance(wanted, Condition):
        return f"{column} {wanted.sql}"
    if isinstance(wanted, range):
        bounds = f"{column} BETWEEN {wanted.start} AND {wanted.stop - 1}"
        return bounds if wanted.step == 1 else f"{bounds} AND ({column} - {wanted.start}) % {wanted.step} = 0"
    if isinstance(wanted, str) or not isinstance(wanted, Sequence):
        return f"{column} = {_constant(wanted)}"
    values = [value for value in wanted if value is not None]
    listed = f"{column} IN ({', '.join(map(_constant, values))})" if values else "false"
    if len(values) > 1:  # DuckDB skips blocks of rows by a bound, but not by a list
        listed = f"{column} <= {_constant(max(values))} AND {listed}"
    return f"({listed} OR {column} IS NULL)" if None in wanted else listed


def _select_list(columns: Sequence[str], exclude: Iterable[str], fill: Mapping[str, int]) -> str:
    def expression(name: str) -> str:
        column = _DERIVED.get(name, _quoted(name))
        return f"coalesce({column}, cast_to_type({int(fill[name])}, {column}))" if name in fill else column

    listed = ", ".join(f"{expression(name)} AS {_quoted(name)}" for name in columns)
    return listed or f"* EXCLUDE ({', '.join(map(_quoted, ('run', 'wording', *exclude)))})"


def _aggregate_sql(function: Function, *columns: str) -> str:
    return _FUNCTIONS.get(function, function + "({})").format(", ".join(map(_quoted, columns)) or "*")
