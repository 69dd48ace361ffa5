"""Turning a record that holds several orders, or JSON inside a string, into rows.

A record's rows follow from it and the records before it, so they do not depend on how a log is cut into batches.
"""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from finsoc_engine.arrays import Array, Bools
from finsoc_replays.logs.parsing.cells import (
    Column,
    as_text,
    blank,
    cell_text,
    column_of,
    header_of,
    lengths,
    matching,
    values_of,
    with_headers,
)
from finsoc_replays.logs.parsing.fields import Fields
from finsoc_replays.logs.parsing.limits import MAX_EXPANDED_BYTES, past_limit
from finsoc_replays.logs.parsing.order_lists import SAMPLED_RECORDS, FlatOrders, flat_orders, records_of
from finsoc_replays.logs.parsing.orders import OrderFinder, Row, parsed

OTHER = "."
"""A reader puts this before the header of a column that may hold orders. Alone, it names a whole line of JSON."""

NO_FIELDS = "none of the fields"  # why a line is left out
EXPANDED = b"expanded"  # a key of the metadata of cells that have a row for each order


class RecordExpander:
    """Expands the records of one log. `orders` knows which nested keys it has had."""

    def __init__(self, fields: Fields, where: str) -> None:
        self._fields, self._where = fields, where
        self._given = fields.given_columns
        self.orders = OrderFinder(fields, where)
        keys = ["action", *fields.names.get("action", ()), *(path.split(".")[-1] for path in fields.mapped.values())]
        self._order_pattern = rf"""(?i)(?:{"|".join(map(re.escape, keys))})\\*["']\s*:|\[\s*\]"""

    def expand(self, cells: pa.Table) -> pa.Table:
        """Return the cells with a row for each order, found in the `action` column or in those named with OTHER.

        Any other column is repeated on each of a record's rows, but `call` stays on the first. Raises InputError if
        several lists hold actions. A table that was expanded before is returned as it is.
        """
        if EXPANDED in (cells.schema.metadata or {}):
            return cells
        others = cells.select([name for name in cells.column_names if name.startswith(OTHER)])
        cells = cells.drop_columns(others.column_names)
        if "action" in self._fields.names and len(places := np.flatnonzero(self._may_be_nested(cells, others))):
            sample, places = places[:SAMPLED_RECORDS], places[SAMPLED_RECORDS:]
            expanded = self._rows(cells, others, sample)  # first, since it shows `orders` the records' layout
            flat = self._flat_orders(cells, others, places)
            expanded |= self._rows(cells, others, places[~flat.is_read])
            cells = self._replaced(cells, expanded, places[flat.is_read], flat)
        if lacking := self._given.keys() - cells.column_names:
            cells = self._with_given(cells, sorted(lacking))
        return cells.replace_schema_metadata({**(cells.schema.metadata or {}), EXPANDED: b"1"})

    def columns_and_headers(self, columns: dict[str, str], headers: list[str]) -> tuple[dict[str, str], list[str]]:
        """Return a file's column of each field, and its headers, with the nested ones that were seen so far."""
        return self._given | self.orders.columns | columns, [*headers, *self.orders.headers, *self._fields.given]

    def _with_given(self, cells: pa.Table, names: list[str]) -> pa.Table:
        """The cells, with the fields that their file's path gives to each row that is not empty."""
        is_empty = np.array(column_of(cells, "action").is_null())
        if is_empty.any():
            is_empty[is_empty] = blank(cells.filter(is_empty))
        for name in names:
            value = pa.array([self._fields.given[self._given[name]]], pa.string())
            cells = cells.append_column(name, _taken(value, np.zeros(len(cells), np.int32), is_empty))
        return cells

    def _may_be_nested(self, cells: pa.Table, others: pa.Table) -> Bools:
        action = as_text(column_of(cells, "action"))
        picked = matching(action, r"\{")
        if not others.num_columns:
            return picked
        lacking = np.array(action.is_null())
        if "action" in self.orders.nested_fields:
            picked |= lacking
        for name in self.orders.nested_fields:
            lacking |= np.asarray(column_of(cells, name).is_null())
        places = np.flatnonzero(lacking)
        for column in others.columns if len(places) else ():
            texts: Column = column.take(places)
            if pa.types.is_nested(texts.type):
                picked[places] = True
            elif pa.types.is_string(texts.type) or pa.types.is_large_string(texts.type):
                picked[places] |= matching(texts, self._order_pattern)
        return picked

    def _flat_orders(self, cells: pa.Table, others: pa.Table, places: Array) -> FlatOrders:
        """The orders of those of these records that need not be read one by one."""
        none = FlatOrders(np.zeros(len(places), bool), np.empty(0, int), {})
        if not (len(places) and self.orders.has_actions) or column_of(cells, "action").null_count < len(cells):
            return none
        records: pa.Table | None = others.take(places).rename_columns([name[1:] for name in others.column_names])
        if OTHER in others.column_names:
            records = records_of(column_of(others, OTHER).take(places))
        if not (records and (flat := flat_orders(records, self.orders))):
            return none
        texts = [column for column in cells.columns if pa.types.is_string(column.type)]
        repeated = sum(
            lengths(column.combine_chunks())[places[flat.is_read]] @ flat.counts.astype(float) for column in texts
        )
        return flat if repeated <= MAX_EXPANDED_BYTES else none

    def _rows(self, cells: pa.Table, others: pa.Table, places: Array) -> dict[int, list[Row]]:
        """The rows of each of these records that holds any."""
        if not len(places):
            return {}
        names = [name for name in cells.column_names if name in self._fields.names]
        columns = {name: as_text(column_of(cells, name)).take(places).to_pylist() for name in names}
        records = {name[1:]: values_of(others[name].take(places)) for name in others.column_names}
        lines, header = records.pop("", None), header_of(cells, "action")
        problems = column_of(cells, "problem").take(places).to_pylist()
        expanded, size = {}, 0
        for number, place in enumerate(places.tolist()):
            outer = {name: values[number] for name, values in columns.items() if values[number] is not None}
            record: Any = {name: values[number] for name, values in records.items()}
            if lines:
                record = parsed(lines[number]) if problems[number] in (None, NO_FIELDS) else None
            if not isinstance(record, dict):
                continue
            if "action" in outer:
                record |= {header: outer["action"]} if header else self.orders.as_record(outer["action"])
            if rows := self.orders.rows(record, outer):
                expanded[place] = rows
                size += len(rows) * sum(len(cell) for cell in rows[-1].values() if type(cell) is str)
                if size > MAX_EXPANDED_BYTES:
                    advice = "Log each order by itself, without its call's text."
                    raise past_limit(self._where, MAX_EXPANDED_BYTES, "bytes in the rows of one batch of calls", advice)
        return expanded

    def _replaced(
        self, cells: pa.Table, expanded: dict[int, list[Row]], flat_places: Array, flat: FlatOrders
    ) -> pa.Table:
        if not (expanded or len(flat_places)):
            return cells
        counts, is_expanded = np.ones(len(cells), np.int64), np.zeros(len(cells), bool)
        counts[list(expanded)] = list(map(len, expanded.values()))
        is_expanded[list(expanded)] = True
        counts[flat_places] = flat.counts
        parents = np.repeat(np.arange(len(cells)), counts)
        is_new, is_flat = is_expanded[parents], np.isin(parents, flat_places)
        rows = [row for group in expanded.values() for row in group]
        changed = dict.fromkeys(("action", *self.orders.columns, "status", "error"))
        columns = {name: cells[name].take(parents) for name in cells.column_names if name not in changed}
        for name in changed:
            values = [None if (cell := row.get(name)) is None else cell_text(cell) for row in rows]
            if name in cells.column_names or name in flat.cells or any(values):
                kept = _taken(as_text(column_of(cells, name)), parents, is_new)
                columns[name] = pc.replace_with_mask(kept, pa.array(is_new, pa.bool_()), pa.array(values, pa.string()))
            if name in flat.cells:
                own = _taken(flat.cells[name], is_flat.cumsum() - 1, ~is_flat)
                columns[name] = pc.coalesce(own, columns[name])
        if "call" in columns:
            columns["call"] = _taken(cells["call"], parents, np.diff(parents, prepend=-1) == 0)
        if "problem" in columns:  # a line whose fields are all nested was taken to have none
            is_cleared = (is_new | is_flat) & np.asarray(pc.is_in(columns["problem"], pa.array([NO_FIELDS])))
            columns["problem"] = _taken(cells["problem"], parents, is_cleared)
        return with_headers(pa.table(columns, metadata=cells.schema.metadata), self.orders.columns)


def _taken(column: Column, places: Array, is_null: Bools) -> Column:
    return column.take(pa.array(places, mask=is_null))
