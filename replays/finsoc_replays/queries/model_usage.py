"""How each model did in a run: its failed replies, its tokens and its cost."""

from dataclasses import dataclass

from finsoc_engine.llm.activity import cost_text
from finsoc_replays.output.pages import Note, PageBlock, Table, counted, number
from finsoc_replays.runner.model_notes import ModelNotes
from finsoc_replays.store import Reader

MAX_NAMED_AGENTS = 5
MAX_SERVED_NAMES = 20


@dataclass(frozen=True)
class FailingAgent:
    agent: str
    failed: int
    decisions: int


@dataclass(frozen=True)
class ModelUsage:
    """One model's replies, tokens and cost in a run."""

    model: str
    replies: int
    failed: int
    commonest_cause: str | None
    calls: int | None  # None, like what follows, where no call was recorded, as in an imported log
    reused: int | None  # attempts that were paid for by an earlier run or another branch, and are not in `calls`
    input_tokens: int | None
    cached_tokens: int | None
    output_tokens: int | None
    reasoning_tokens: int | None
    cost: float | None  # None if any call has no price
    known_cost: float | None
    unpriced: int | None
    failing_agents: list[FailingAgent]  # those with the most failed decisions
    notes: list[str]  # what changed while the run was played


def usage_by_model(reader: Reader) -> list[ModelUsage]:
    """Return the usage of each model. Rule and script agents cannot fail and cost nothing, so they are left out."""
    seats = [seats for run in reader.runs for cell in run.manifest.cells for seats in cell.description.seats]
    if all(seat.kind in ("rule", "script") for seat in seats):
        return []
    tokens = ", ".join(
        f"sum({kind}_tokens)::BIGINT AS {kind}_tokens" for kind in ("input", "cached", "output", "reasoning")
    )
    rows = reader.sql(f"""
        SELECT model, coalesce(replies, 0) AS replies, coalesce(failed, 0) AS failed, * EXCLUDE (model, replies, failed)
        FROM (
            SELECT model, count(*) AS replies, count(*) FILTER (failed) AS failed,
                mode(cause ORDER BY cause) FILTER (failed) AS commonest_cause
            FROM (
                -- One reply of a log may hold a decision for each of several assets.
                SELECT coalesce(model, agent_kind) AS model, bool_or(status = 'failed') AS failed, min(cause) AS cause
                FROM decisions WHERE agent_kind NOT IN ('rule', 'script') AND status != 'forced'
                GROUP BY run, episode, turn, phase, seat, 1
            ) GROUP BY model
        ) FULL JOIN (
            SELECT model, count(*) - count(reused_from) AS n, count(reused_from) AS reused, {tokens},
                CASE WHEN count(cost) = count(*) THEN sum(cost) END AS cost,
                sum(cost) AS known_cost, count(*) - count(cost) AS unpriced
            FROM calls GROUP BY model
        ) USING (model) ORDER BY model
    """)
    usage = []
    for row in rows.to_pylist():
        calls, model = row.pop("n"), row["model"]
        agents = _failing_agents(reader, model) if calls is not None and row["failed"] else []
        notes = [note for run in reader.runs for note in ModelNotes.of(run).sentences(model)]
        if calls and len(served := _served(reader, model)) > 1:
            notes.insert(0, f"{model} was served by more than one model or host: {', '.join(served)}.")
        usage.append(ModelUsage(calls=calls, failing_agents=agents, notes=notes, **row))
    return usage


def _served(reader: Reader, model: str) -> list[str]:
    """Return the models and hosts that the replies name, in order of appearance."""
    query = f"""
        SELECT concat_ws(' at ', served_model, served_host) AS name FROM calls
        WHERE model = ? AND served_model IS NOT NULL GROUP BY name ORDER BY min(time) LIMIT {MAX_SERVED_NAMES}
    """
    return [row["name"] for row in reader.sql(query, [model]).to_pylist()]


def _failing_agents(reader: Reader, model: str) -> list[FailingAgent]:
    query = f"""
        SELECT agent, count(*) FILTER (status = 'failed') AS failed, count(*) AS decisions FROM decisions
        WHERE model = ? GROUP BY agent HAVING count(*) FILTER (status = 'failed') > 0
        ORDER BY 2 DESC, min(seat) LIMIT {MAX_NAMED_AGENTS}
    """
    return [FailingAgent(**row) for row in reader.sql(query, [model]).to_pylist()]


def usage_blocks(usage: list[ModelUsage]) -> list[PageBlock]:
    """Return a table of the models and notes on their failures, or nothing if there is no model."""
    called = any(model.calls is not None for model in usage)
    columns = ("model", "replies", "failed", *(("tokens in (cached)", "out (reasoning)", "cost") if called else ()))
    rows = [
        (
            model.model,
            f"{model.replies:,}",
            f"{model.failed:,} ({model.failed / model.replies:.0%})" if model.replies else "",
            f"{number(model.input_tokens, 'count')} ({number(model.cached_tokens, 'count')})",
            f"{number(model.output_tokens, 'count')} ({number(model.reasoning_tokens, 'count')})",
            cost_text(model.known_cost or 0, model.unpriced or 0) if model.calls is not None else "unknown",
        )[: len(columns)]
        for model in usage
    ]
    notes = [
        Note(f"{model.model}: {counted(model.calls or 0, 'call')} made, and {model.reused:,} reused at no cost.")
        for model in usage
        if model.reused
    ]
    notes += [Note(text, "caution") for model in usage for text in _cautions(model)]
    return [Table("Models", columns, rows), *notes] if usage else []


def _cautions(usage: ModelUsage) -> list[str]:
    texts = [f"{usage.model} failed most often with: {usage.commonest_cause:.200}"] if usage.commonest_cause else []
    if usage.failing_agents:
        named = (f"{agent.agent} ({agent.failed:,} of {agent.decisions:,})" for agent in usage.failing_agents)
        texts.append(f"Its agents with the most failed decisions: {', '.join(named)}.")
    return texts + usage.notes
