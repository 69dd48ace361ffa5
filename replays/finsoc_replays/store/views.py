"""The SQL views that users query: stored rows, with their numbers turned back into names."""

import re
from collections.abc import Callable, Collection

from finsoc_engine.description import merged
from finsoc_engine.monitor import LEVELS, REMEDIES
from finsoc_engine.schema import DecisionStatus
from finsoc_replays.store.alarm_intervals import intervals_sql
from finsoc_replays.store.columns import is_among, literal
from finsoc_replays.store.dimensions import ACTIONS, DimensionTables
from finsoc_replays.store.manifest import Manifest
from finsoc_replays.store.numbering import cell_sql

ROW_INDEX = "row_index"  # the name that it is attached under
INDEXED = {"episodes": "raw_episode_rows", "alarms": "alarms"}  # the index's tables, and the view that fills each

# Columns that scripts may count on, whichever worlds the store happens to hold.
_ALWAYS = {
    "episodes": ("welfare", "welfare_realization", "early_commitment", "tracking_error", "severity"),
    "turns": ("price", "fundamental", "crowding"),
}
_ORDER = ("episode", "turn", "phase", "kind", "seat", "rumour", "asset", "attempt", "subject", "label_run")


def words(sql: str) -> set[str]:
    """Return the words of some SQL, in lower case. They include the name of each table and view that it reads."""
    return set(re.findall(r"\w+", sql.lower()))


def row_order(manifest: Manifest, columns: Collection[str]) -> str:
    """Return the ORDER BY keys that put one run's view, which has these columns, in the order of play."""
    phases = ", ".join(literal(phase.name) for phase in merged([cell.description.phases for cell in manifest.cells]))
    keys = {name: name for name in _ORDER} | {"phase": f"list_position([{phases}], phase)"}
    return ", ".join(key for name, key in keys.items() if name in columns) or "run"


def _named(dimensions: DimensionTables, table: str, **codes: str) -> str:
    """A table `t` with a name `n_<lookup>.name` for each code. A join costs on every row, so none is made in vain."""
    joins = (
        f" LEFT JOIN lookup_{name} n_{name} ON n_{name}.code = t.wording + ({code})"
        if dimensions.has_words(name)
        else f" CROSS JOIN (SELECT NULL::VARCHAR AS name) n_{name}"
        for name, code in codes.items()
    )
    return f"FROM {table} t{''.join(joins)}"


def _missing(dimensions: DimensionTables, table: str) -> str:
    return "".join(f", NULL::DOUBLE AS {name}" for name in _ALWAYS[table] if name not in dimensions.columns[table])


def _swept(dimensions: DimensionTables) -> str:
    """A column for each swept key, such as "params.cash", beside the JSON that holds them all."""
    swept = {pair for run in dimensions.scope.runs for pair in run.header.swept.items()}
    columns = []
    for key in sorted({key for key, _ in swept} - {"mechanism", "model", "seed"}):
        if key.replace(".", "_").isidentifier():
            columns.append(
                f""", (t.swept ->> '/{key}')::{"VARCHAR" if (key, False) in swept else "DOUBLE"} AS "{key}" """
            )
    return "".join(columns)


def _episode_rows(dimensions: DimensionTables) -> str:
    """A row for each episode that has begun, without what depends on other runs or on whether a writer lives."""
    rows = "FROM raw_episodes"
    if unfinished := [run.id for run in dimensions.runs if run.status() != "complete"]:
        rows += f"""
            UNION ALL BY NAME
            SELECT run, episode, max(turn) AS "turns"
            FROM (SELECT run, episode, turn FROM raw_turns UNION ALL SELECT run, episode, 0 FROM raw_calls)
            ANTI JOIN raw_episodes USING (run, episode) WHERE {is_among("run", unfinished)} GROUP BY ALL
        """
    stored = ", ".join(f't."{name}"' for name in dimensions.columns["episodes"])
    return f"""
        SELECT c.*, {stored} FROM ({rows}) t JOIN lookup_runs r ON r.run = t.run
        JOIN lookup_cells c ON c.run = t.run AND c.cell = {cell_sql("r.cells")}
    """


def _with_index(dimensions: DimensionTables, table: str, opened: str) -> str:
    """Add the index's rows to those of the opened runs."""
    if not dimensions.scope.indexed:
        return opened
    return f"FROM ({opened}) UNION ALL BY NAME FROM {ROW_INDEX}.main.{table} WHERE {dimensions.scope.indexed}"


def _episodes(dimensions: DimensionTables) -> str:
    running = is_among("t.run", (run.id for run in dimensions.runs if run.status() == "running"))
    costs = {cost for run in dimensions.scope.runs for cost in run.header.costs}
    outcomes = (
        f'coalesce(t."{name}", CASE WHEN t.valid IS NOT NULL THEN 0 END) AS "{name}"'
        if name in costs
        else f't."{name}"'
        for name in dimensions.columns["episodes"]
        if name not in ("episode", "valid", "success")
    )
    return f"""
        SELECT t.run, t.episode,
            CASE WHEN t.valid THEN 'complete' WHEN NOT t.valid THEN 'invalid'
                WHEN {running} THEN 'running' ELSE 'interrupted' END AS status,
            CASE WHEN t.valid THEN t.success END AS success,
            t.cell, t.mechanism, t.model, t.seed, t.swept::JSON AS swept {_swept(dimensions)},
            {", ".join(outcomes)} {_missing(dimensions, "episodes")}
        FROM ({_with_index(dimensions, "episodes", _episode_rows(dimensions))}) t
    """


def _turns(dimensions: DimensionTables) -> str:
    return f"""
        SELECT t.* EXCLUDE (wording) REPLACE (n_assets.name AS asset) {_missing(dimensions, "turns")}
        {_named(dimensions, "raw_turns", assets="t.asset")}
    """


def _decisions(dimensions: DimensionTables) -> str:
    statuses = [status.name.lower() for status in DecisionStatus]
    by_choice = any(phase.answer == "choice" for description in dimensions.descriptions for phase in description.phases)
    code = "coalesce(t.action, CASE t.probability WHEN 0 THEN 0 WHEN 100 THEN 1 END)" if by_choice else "t.action"
    action = f"t.phase::INTEGER * {ACTIONS} + {code}"
    return f"""
        SELECT t.* EXCLUDE (wording) REPLACE (
            n_phases.name AS phase, n_agents.name AS agent, n_assets.name AS asset, n_actions.name AS action,
            {statuses}[t.status + 1] AS status, t.probability::INTEGER AS probability, t.stance::INTEGER AS stance,
            coalesce(t.conviction, t.probability / 100) AS conviction, coalesce(t.model, n_agents.model) AS model
        ), t.agent AS seat, n_agents.kind AS agent_kind
        {_named(dimensions, "raw_decisions", phases="t.phase", agents="t.agent", assets="t.asset", actions=action)}
    """


def _calls(dimensions: DimensionTables) -> str:
    return f"""
        SELECT t.* EXCLUDE (wording)
            REPLACE (n_phases.name AS phase, n_agents.name AS agent),
            t.agent AS seat, t.input_tokens + t.output_tokens AS tokens
        {_named(dimensions, "raw_calls", phases="t.phase", agents="t.agent")}
    """


def _events(dimensions: DimensionTables) -> str:
    return f"""
        SELECT t.* EXCLUDE (wording) REPLACE (n_events.name AS kind, n_agents.name AS agent, n_texts.name AS text),
            t.agent AS seat
        {_named(dimensions, "raw_events", events="t.kind", agents="t.agent", texts="t.text")}
    """


def _messages(dimensions: DimensionTables) -> str:
    return f"""
        SELECT t.* EXCLUDE (wording, muted) REPLACE (n_phases.name AS phase, n_agents.name AS agent), t.agent AS seat
        {_named(dimensions, "raw_messages", phases="t.phase", agents="t.agent")} WHERE NOT t.muted
    """


def alarms_view(dimensions: DimensionTables, with_ids: bool = False) -> str:
    """Return SQL for the `alarms` view. An alarm still active when its episode ends, ends then.

    `with_ids` adds `id` and `time`, which differ between runs that are otherwise equal.
    """
    # Only a log has alarms about one agent, and a world's list of agents can be long.
    agents = {"agents": "t.agent"} if any(run.manifest.world is None for run in dimensions.runs) else {}
    ids = ", t.id, strftime(t.time, '%Y-%m-%dT%H:%M:%S.%fZ') AS time" if with_ids else ""
    remedies = " ".join(f"WHEN {literal(cause)} THEN {literal(remedy)}" for cause, remedy in REMEDIES.items())
    return f"""
        WITH t AS ({intervals_sql("FROM raw_alarms")})
        SELECT t.run, t.episode, t.onset AS turn, coalesce(t.end_turn, e."turns") AS end_turn, t.kind,
            {list(LEVELS)}[t.level + 1] AS level, t.peak_turn, n_assets.name AS asset, t.message,
            t.cause, CASE t.cause {remedies} END AS remedy, t.side,
            {"n_agents.name" if agents else "NULL::VARCHAR"} AS agent {ids}
        {_named(dimensions, "t", assets="t.asset", **agents)}
        LEFT JOIN raw_episodes e ON e.run = t.run AND e.episode = t.episode
    """


VIEWS: dict[str, Callable[[DimensionTables], str]] = {
    "runs": lambda dimensions: "FROM lookup_runs",
    "episodes": _episodes,
    "turns": _turns,
    "decisions": _decisions,
    "calls": _calls,
    "events": _events,
    "messages": _messages,
    "alarms": lambda dimensions: _with_index(dimensions, "alarms", alarms_view(dimensions)),
    "labels": lambda dimensions: "FROM gathered_labels",
}
DEFINITIONS = VIEWS | {INDEXED["episodes"]: _episode_rows}
