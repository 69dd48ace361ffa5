"""Which runs a user's query can read from each view, by its conditions on `run`.

It reads DuckDB's syntax tree. A form that it does not know leaves a view unfiltered, which is only slower.
"""

import json
from collections.abc import Iterator
from typing import Any

import duckdb

from finsoc_replays.store.views import VIEWS, words

Node = dict[str, Any]
RunIds = set[str] | None  # None stands for all runs
Parameters = list[Any] | dict[str, Any] | None

_PLAIN_JOINS = ("INNER", "LEFT", "RIGHT", "FULL")


def filtered_views(db: duckdb.DuckDBPyConnection, query: str, parameters: Parameters) -> dict[str, RunIds]:
    """Return the views that a query reads, each with the only runs whose rows can change its result."""
    mentioned = words(query)
    unfiltered: dict[str, RunIds] = dict.fromkeys(mentioned & VIEWS.keys())
    if any(word.startswith(("raw_", "lookup_")) for word in mentioned):
        return dict.fromkeys(VIEWS)
    try:
        [(text,)] = db.execute("SELECT json_serialize_sql(?)", [query]).fetchall()
        tree = json.loads(text)
        nodes = list(_walk(tree))
    except (duckdb.Error, RecursionError):
        return unfiltered
    # A table function can read a view that is named in a string, and a CTE can take a view's name.
    shadowed = {cte["key"].lower() for node in nodes for cte in node.get("cte_map", {}).get("map", ())} & VIEWS.keys()
    if tree["error"] or shadowed or any(node.get("type") == "TABLE_FUNCTION" for node in nodes):
        return unfiltered

    if not isinstance(parameters, dict):
        parameters = {str(number): value for number, value in enumerate(parameters or (), 1)}
    filters: dict[int, RunIds] = {}
    for select in nodes:
        if select.get("type") == "SELECT_NODE" and select["where_clause"] and not select["sample"]:
            groups = _joined_on_run(select["from_table"])
            for group in groups:
                names = _run_columns(group) | ({("run",)} if len(groups) == 1 else set())
                filters |= dict.fromkeys(map(id, group), _allowed(select["where_clause"], names, parameters))
    views: dict[str, RunIds] = {}
    for table in nodes:
        if table.get("type") == "BASE_TABLE" and (name := table["table_name"].lower()) in VIEWS:
            views[name] = _union([views.get(name, set()), filters.get(id(table))])
    return views


def _walk(tree: object) -> Iterator[Node]:
    if isinstance(tree, dict):
        yield tree
        tree = list(tree.values())
    if isinstance(tree, list):
        for child in tree:
            yield from _walk(child)


def _joined_on_run(source: Node) -> list[list[Node]]:
    """Group the views of a FROM clause, so that a row of the result has one run in each group.

    Any other source is an empty group.
    """
    if source["sample"]:
        return [[]]
    if source["type"] == "BASE_TABLE":
        is_view = source["table_name"].lower() in VIEWS and not source["schema_name"]
        return [[source] if is_view and not source["column_name_alias"] else []]
    is_join = source["type"] == "JOIN" and source["ref_type"] in ("REGULAR", "CROSS") and not source["alias"]
    if not is_join or source["join_type"] not in _PLAIN_JOINS:
        return [[]]
    groups = _joined_on_run(source["left"]) + _joined_on_run(source["right"])
    if len(groups) == 2 and all(groups):
        left, right = map(_run_columns, groups)
        conditions = [source["condition"] or {}]
        if conditions[0].get("type") == "CONJUNCTION_AND":
            conditions = conditions[0]["children"]
        equal = [
            {_column(test["left"]), _column(test["right"])}
            for test in conditions
            if test.get("type") == "COMPARE_EQUAL"
        ]
        if "run" in map(str.lower, source["using_columns"]) or any(pair & left and pair & right for pair in equal):
            return [groups[0] + groups[1]]
    return groups


def _run_columns(tables: list[Node]) -> set[tuple[str, ...]]:
    return {((table["alias"] or table["table_name"]).lower(), "run") for table in tables}


def _column(expression: Node) -> tuple[str, ...]:
    return tuple(map(str.lower, expression.get("column_names", ())))


def _allowed(condition: Node, names: set[tuple[str, ...]], parameters: dict[str, Any]) -> RunIds:
    """Return the values that the column with one of these names can have in a row that passes the condition."""
    values: object = None
    match condition:
        case {"type": "CONJUNCTION_AND", "children": children}:
            limits = [runs for child in children if (runs := _allowed(child, names, parameters)) is not None]
            return set.intersection(*limits) if limits else None
        case {"type": "CONJUNCTION_OR", "children": children}:
            return _union([_allowed(child, names, parameters) for child in children])
        case {"type": "COMPARE_EQUAL", "left": left, "right": right} if names & {_column(left), _column(right)}:
            values = [_value(right if _column(left) in names else left, parameters)]
        case {"type": "COMPARE_IN", "children": [column, *listed]} if _column(column) in names:
            values = [_value(item, parameters) for item in listed]
        case {"function_name": "contains", "arguments": [listed, column]} if _column(column["expression"]) in names:
            values = _value(listed["expression"], parameters)  # how `run IN ?` is parsed
    return set(values) if isinstance(values, list) and all(isinstance(value, str) for value in values) else None


def _value(expression: Node, parameters: dict[str, Any]) -> object:
    match expression:
        case {"type": "VALUE_CONSTANT", "literal": {"kind": "STRING", "text": text}}:
            return text
        case {"type": "VALUE_PARAMETER", "identifier": name}:
            return parameters.get(name)
        case {"function_name": "list_value", "arguments": items}:
            return [_value(item["expression"], parameters) for item in items]
    return None


def _union(filters: list[RunIds]) -> RunIds:
    limits = [runs for runs in filters if runs is not None]
    return set().union(*limits) if len(limits) == len(filters) else None
