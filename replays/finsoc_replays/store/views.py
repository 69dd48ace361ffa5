"""The SQL views that users query: stored rows, with their numbers turned back into names."""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from finsoc_engine.monitor import LEVELS
from finsoc_engine.tables import Reply, schema
from finsoc_replays.store.manifest import Cell
from finsoc_replays.store.run import Run

Runs = Sequence[Run]

# Columns that scripts may count on, whichever worlds the store happens to hold.
_ALWAYS = {
    "episodes": ("welfare", "welfare_realization", "early_commitment", "tracking_error", "severity"),
    "turns": ("price", "fundamental"),
}
_TEXT, _WHOLE = pa.string(), pa.int64()


def _table(rows: list[tuple[Any, ...]], **types: pa.DataType) -> pa.Table:
    return pa.table({name: pa.array([row[at] for row in rows], kind) for at, (name, kind) in enumerate(types.items())})


def _cells(runs: Runs) -> Iterator[tuple[str, int, Cell]]:
    return ((run.id, place, cell) for run in runs for place, cell in enumerate(run.manifest.cells))


def _lookup_runs(runs: Runs) -> pa.Table:
    rows = [
        (
            run.id,
            m.name,
            m.world,
            run.status(),
            m.kind,
            m.created.replace(tzinfo=None),
            m.episodes,
            len(m.cells),
            m.reason,
        )
        for run in runs
        for m in [run.manifest]
    ]
    names = dict.fromkeys(("run", "scenario", "world", "status", "kind"), _TEXT)
    return _table(rows, **names, created=pa.timestamp("us"), episodes=_WHOLE, cells=pa.int32(), reason=_TEXT)


def _lookup_cells(runs: Runs) -> pa.Table:
    rows = [
        (
            run,
            place,
            scenario and scenario.mechanism,
            cell.description.players,
            scenario and scenario.seed,
            json.dumps(cell.values),
        )
        for run, place, cell in _cells(runs)
        for scenario in [cell.scenario]
    ]
    return _table(rows, run=_TEXT, cell=pa.int32(), mechanism=_TEXT, model=_TEXT, seed=pa.uint64(), swept=_TEXT)


def _lookup_agents(runs: Runs) -> pa.Table:
    rows = [
        (run, place, number, name, seats.kind, seats.model)
        for run, place, cell in _cells(runs)
        for number, (name, seats) in enumerate(cell.description.agents)
    ]
    return _table(rows, run=_TEXT, cell=pa.int32(), code=pa.int32(), name=_TEXT, kind=_TEXT, model=_TEXT)


def _lookup_words(words: Callable[[Cell], Sequence[tuple[int, str]]]) -> Callable[[Runs], pa.Table]:
    def lookup(runs: Runs) -> pa.Table:
        rows = [(run, place, code, word) for run, place, cell in _cells(runs) for code, word in words(cell)]
        return _table(rows, run=_TEXT, cell=pa.int32(), code=pa.int32(), name=_TEXT)

    return lookup


def _actions(cell: Cell) -> list[tuple[int, str]]:
    phases = enumerate(cell.description.phases)
    return [(place * 128 + code, word) for place, phase in phases for code, word in enumerate(phase.actions)]


LOOKUPS: dict[str, Callable[[Runs], pa.Table]] = {
    "lookup_runs": _lookup_runs,
    "lookup_cells": _lookup_cells,
    "lookup_agents": _lookup_agents,
    "lookup_actions": _lookup_words(_actions),
    "lookup_phases": _lookup_words(lambda cell: list(enumerate(one.name for one in cell.description.phases))),
    "lookup_events": _lookup_words(lambda cell: list(enumerate(one.name for one in cell.description.events))),
    "lookup_assets": _lookup_words(lambda cell: list(enumerate(cell.description.assets))),
    "lookup_texts": _lookup_words(lambda cell: list(enumerate(cell.description.texts))),
}


def _named(table: str, **lookups: str) -> str:
    """A table `t` joined to lookups, each given the expression that holds its code."""
    joins = "".join(
        f" LEFT JOIN lookup_{name} n_{name} ON n_{name}.run = t.run AND n_{name}.cell = t.episode % r.cells"
        f" AND n_{name}.code = {code}"
        for name, code in lookups.items()
    )
    return f"FROM {table} t JOIN lookup_runs r ON r.run = t.run{joins}"


def _missing(runs: Runs, table: str) -> str:
    stored = schema(cell.description for _, _, cell in _cells(runs))[table]
    return "".join(f", NULL::DOUBLE AS {name}" for name in _ALWAYS[table] if name not in stored)


def _swept(runs: Runs) -> str:
    """A column for each swept key, such as "params.cash", beside the JSON that holds them all."""
    values: dict[str, list[Any]] = {}
    for _, _, cell in _cells(runs):
        for key, value in cell.values.items():
            values.setdefault(key, []).append(value)
    columns = []
    for key in sorted(values.keys() - {"mechanism", "model", "seed"}):
        if key.replace(".", "_").isidentifier():
            numeric = all(isinstance(one, int | float) and not isinstance(one, bool) for one in values[key])
            columns.append(f""", (c.swept ->> '/{key}')::{"DOUBLE" if numeric else "VARCHAR"} AS "{key}" """)
    return "".join(columns)


_UNFINISHED = """
    UNION ALL BY NAME
    SELECT run, episode, max(turn) AS "turns"
    FROM (SELECT run, episode, turn FROM raw_turns UNION ALL SELECT run, episode, 0 FROM raw_calls)
    SEMI JOIN (FROM lookup_runs WHERE status != 'complete') USING (run)
    ANTI JOIN raw_episodes USING (run, episode)
    GROUP BY ALL
"""


def _episodes(runs: Runs) -> str:
    finished = all(run.manifest.status == "complete" for run in runs)
    return f"""
        WITH t AS (FROM raw_episodes {"" if finished else _UNFINISHED})
        SELECT t.run, t.episode,
            CASE WHEN t.valid THEN 'complete' WHEN NOT t.valid THEN 'invalid'
                WHEN r.status = 'running' THEN 'running' ELSE 'interrupted' END AS status,
            CASE WHEN t.valid THEN t.success END AS success,
            c.cell, c.mechanism, c.model, c.seed, c.swept::JSON AS swept {_swept(runs)},
            t.* EXCLUDE (run, episode, valid, success) {_missing(runs, "episodes")}
        {_named("t")} JOIN lookup_cells c ON c.run = t.run AND c.cell = t.episode % r.cells
    """


def _turns(runs: Runs) -> str:
    return f"""
        SELECT t.* REPLACE (n_assets.name AS asset) {_missing(runs, "turns")}
        {_named("raw_turns", assets="t.asset")}
    """


def _decisions(runs: Runs) -> str:
    statuses = [status.name.lower() for status in Reply]
    action = "t.phase::INTEGER * 128 + t.action"
    return f"""
        SELECT t.* REPLACE (
            n_phases.name AS phase, n_agents.name AS agent, n_assets.name AS asset, n_actions.name AS action,
            {statuses}[t.status + 1] AS status, t.probability::INTEGER AS probability, t.stance::INTEGER AS stance,
            coalesce(t.conviction, t.probability / 100) AS conviction, coalesce(t.model, n_agents.model) AS model
        ), t.agent AS seat, n_agents.kind AS agent_kind
        {_named("raw_decisions", phases="t.phase", agents="t.agent", assets="t.asset", actions=action)}
    """


def _calls(runs: Runs) -> str:
    return f"""
        SELECT t.* REPLACE (n_phases.name AS phase, n_agents.name AS agent),
            t.agent AS seat, t.input_tokens + t.output_tokens AS tokens
        {_named("raw_calls", phases="t.phase", agents="t.agent")}
    """


def _events(runs: Runs) -> str:
    return f"""
        SELECT t.* REPLACE (n_events.name AS kind, n_agents.name AS agent, n_texts.name AS text), t.agent AS seat
        {_named("raw_events", events="t.kind", agents="t.agent", texts="t.text")}
    """


def _alarms(runs: Runs) -> str:
    """An alarm still standing when its episode ends, ends with it; in an unfinished one it has no end."""
    return f"""
        WITH t AS (
            SELECT run, episode, kind, asset, onset, max(level) AS level, arg_max(message, level) AS message,
                arg_max(turn, level) AS peak_turn, min(turn - 1) FILTER (level = 0) AS end_turn
            FROM raw_alarms GROUP BY ALL
        )
        SELECT t.run, t.episode, t.onset AS turn, coalesce(t.end_turn, e."turns") AS end_turn, t.kind,
            {list(LEVELS)}[t.level + 1] AS level, t.peak_turn, n_assets.name AS asset, t.message
        {_named("t", assets="t.asset")} LEFT JOIN raw_episodes e ON e.run = t.run AND e.episode = t.episode
    """


VIEWS: dict[str, Callable[[Runs], str]] = {
    "runs": lambda runs: "FROM lookup_runs",
    "episodes": _episodes,
    "turns": _turns,
    "decisions": _decisions,
    "calls": _calls,
    "events": _events,
    "alarms": _alarms,
}
