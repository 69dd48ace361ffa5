"""The summary of a log: what was read, how, and what could not be."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field

from pydantic import TypeAdapter

from finsoc_replays.logs.actions import NO_SIDE, CallOutcome
from finsoc_replays.logs.normalize import Skipped
from finsoc_replays.logs.parsing.cells import quoted
from finsoc_replays.logs.parsing.times import moment
from finsoc_replays.logs.split_notes import split_notes
from finsoc_replays.logs.writer import LogRunWriter
from finsoc_replays.output.pages import Note, Page, PageBlock, Table, counted
from finsoc_replays.store import Run

MAX_LISTED = 20


@dataclass(frozen=True)
class Counts:
    buy: int
    sell: int
    hold: int
    no_opinion: int
    failed: int  # failed calls, and replies that could not be read


@dataclass(frozen=True)
class AgentCounts(Counts):
    agent: str
    turns: int


@dataclass(frozen=True)
class LogSummary(Counts):
    run: str
    format: str
    agents: int
    assets: int
    turns: int
    decisions: int  # rows kept, with a stance or without
    by_agent: list[AgentCounts]
    agents_per_turn: dict[int, int]  # how many turns had that many agents
    how_read: dict[str, str]
    unusable: list[Skipped]
    unread: dict[str, int]  # action texts
    no_opinion_causes: dict[str, int]
    confidence_misfits: dict[str, int]
    cautions: list[str]
    notes: list[str]
    late: int = 0  # rows of a live log that came after their turn was scored
    already_imported: bool = False
    replaced: list[str] = field(default_factory=list)


def stored_summary(run: Run) -> LogSummary:
    return TypeAdapter(LogSummary).validate_python(run.manifest.details["summary"])


def store_summary(run_writer: LogRunWriter, format: str, turn_rule: str, notes: tuple[str, ...] = ()) -> LogSummary:
    """Sum up a finished log, and keep that in its run's manifest."""
    entries, names = run_writer.entries, run_writer.entries.agents.listed
    how = {"turns": turn_rule, "times": str(entries.times)}
    if run_writer.span:
        how["times"] += "; from {:%Y-%m-%d %H:%M} to {:%Y-%m-%d %H:%M} UTC".format(*map(moment, run_writer.span))
    how["confidence"] = entries.confidence.explained(names)
    source = run_writer.quotes.source if run_writer.quotes else "the price column" * entries.priced
    how["prices"] = (
        f"from {source}, for {run_writer.priced_turns:,} of {run_writer.scored:,} turns" if source else "none"
    )
    unknown = "unknown: give prices or a stress column, or convergence cannot be judged"
    how["stress"] = entries.stress.explained() or ("from the prices" if run_writer.priced_turns else unknown)
    if entries.numbers.mark == ",":
        how["numbers"] = "with a decimal comma"
    summary = LogSummary(
        *_counts(run_writer.verdicts.sum(axis=0).tolist()),
        run=run_writer.writer.run.id,
        format=format,
        agents=len(names),
        assets=len(entries.assets),
        turns=run_writer.scored,
        decisions=int(run_writer.verdicts.sum()),
        by_agent=[
            AgentCounts(*_counts(verdicts.tolist()), name, int(turns))
            for name, verdicts, turns in zip(names, run_writer.verdicts, run_writer.agent_turns, strict=False)
        ],
        agents_per_turn=dict(sorted(run_writer.turn_sizes.items(), reverse=True)),
        how_read=how,
        unusable=list(entries.skipped.values()),
        unread=_most_common(entries.verdicts.unread),
        no_opinion_causes=_most_common(entries.verdicts.silences),
        confidence_misfits=_most_common(entries.confidence.misfits),
        cautions=_cautions(run_writer),
        notes=list(notes),
        late=run_writer.late,
    )
    run_writer.note(summary=asdict(summary))
    return summary


def _counts(verdicts: list[int]) -> tuple[int, int, int, int, int]:
    stances = verdicts[CallOutcome.BUY], verdicts[CallOutcome.SELL], verdicts[CallOutcome.HOLD]
    return *stances, verdicts[CallOutcome.NONE], sum(verdicts[CallOutcome.FAILED :])


def _most_common(counts: Counter[str]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:MAX_LISTED])


def _cautions(run_writer: LogRunWriter) -> list[str]:
    entries, prices = run_writer.entries, run_writer.quotes.prices
    said = [
        f"Cells of {name} that are no number{' above 0' * (name == 'price')}, taken as unknown: {count:,}."
        for name, count in entries.bad_numbers.items()
    ]
    if prices.skipped:
        first = f" The first is row {prices.first_skipped}." if prices.first_skipped else ""
        said.append(f"Rows of prices without a readable time or a positive price: {prices.skipped:,}.{first}")
    if run_writer.quotes and not run_writer.priced_turns:
        said.append("No price fits the log. Check the prices' dates and the names of their assets.")
    said += split_notes(run_writer.jumps, entries.assets.listed)
    if run_writer.repeats:
        said.append(
            f"Rows that repeat an agent and asset within a turn: {run_writer.repeats:,}. All are stored; "
            "in the signals "
            "a trade outweighs a hold, and a buy with a sell is no stance."
        )
    if not len(entries.assets) and 3 * run_writer.repeats > run_writer.verdicts.sum():
        said.append("If a column tells those rows apart, name it with --map asset=COLUMN or --map turn=COLUMN.")
    if entries.confidence.may_be_out_of_five():
        said.append("No confidence is above 5. If they are marks out of 5, add --confidence-scale 5.")
    if misread := entries.stress.turns_read_otherwise():
        said.append(
            f"Early turns whose stress was unknown or high, before later values showed its scale: {misread:,}. "
            "To read all turns alike, add --high-stress LEVEL."
        )
    if run_writer.late:
        said.append(f"Rows that came after their turn was scored, and count in no signal: {run_writer.late:,}.")
    if 2 * sum(turns for size, turns in run_writer.turn_sizes.items() if size < 3) > run_writer.scored:
        advice = " If agents answer far apart, set --turn-window, or name their rounds with --map turn=COLUMN."
        advice *= len(entries.agents) >= 3 and not entries.by_column
        said.append(f"Most turns have fewer than three agents, which is too few for a signal.{advice}")
    for spellings in (entries.agents.merged + entries.assets.merged)[:5]:
        said.append(f"Taken as one name: {', '.join(map(quoted, spellings[:5]))}.")
    return said


def log_page(summary: LogSummary) -> Page:
    blocks: list[PageBlock] = []
    if summary.already_imported:
        blocks.append(Note("This log is already in the store, so nothing was added.", "strong"))
    if summary.replaced:
        blocks.append(Note(f"This replaces an earlier reading of the same log: {', '.join(summary.replaced)}."))
    sizes = {"agent": summary.agents, "asset": summary.assets, "turn": summary.turns, "decision": summary.decisions}
    held = ", ".join(counted(count, what) for what, count in sizes.items() if count)
    left_out = sum(skipped.rows for skipped in summary.unusable)
    blocks.append(Note(f"{held or 'No decisions'}; {summary.failed:,} failed; {left_out:,} not used.", "strong"))

    def line(name: str, turns: int, counts: Counts) -> list[str]:
        return [
            name,
            *(f"{n:,}" for n in (turns, counts.buy, counts.sell, counts.hold, counts.no_opinion, counts.failed)),
        ]

    rows = [
        line(agent_counts.agent, agent_counts.turns, agent_counts) for agent_counts in summary.by_agent[:MAX_LISTED]
    ]
    rows.append(line(f"all {summary.agents:,}", summary.turns, summary))
    blocks.append(Table("", ("agent", "turns", "buy", "sell", "hold", "no opinion", "failed"), rows))
    per_turn = [f"{size} in {turns:,}" for size, turns in summary.agents_per_turn.items()]
    how = {
        "format": summary.format,
        **summary.how_read,
        "agents per turn": ", ".join(per_turn[:MAX_LISTED]) + " turns",
    }
    blocks.append(Table("How it was read", ("what", "how"), list(how.items())))
    if summary.unusable:
        unusable = [(skipped.reason, f"{skipped.rows:,}", skipped.first) for skipped in summary.unusable]
        blocks.append(Table("Rows not used", ("why", "rows", "first"), unusable))
    if summary.unread:
        unread = [(quoted(text), f"{count:,}") for text, count in summary.unread.items()]
        blocks.append(Table("Actions not read, and counted as failed", ("text", "rows"), unread))
        blocks.append(Note("Give a word its meaning with --map buy=WORD, sell=WORD, hold=WORD or none=WORD.", "faint"))
    if summary.no_opinion_causes:
        blocks.append(Note(f"Without a stance, and never taken as hold: {_listed(summary.no_opinion_causes)}."))
    if NO_SIDE.cause in summary.no_opinion_causes:
        advice = "A word such as close or exit may end a long or a short position, so it counts in no signal."
        blocks.append(Note(f"{advice} If your agents are only ever long, add --map sell=close,exit.", "caution"))
    if summary.confidence_misfits:
        misfits = _listed(summary.confidence_misfits)
        blocks.append(Note(f"Confidences off their scale, taken as unknown: {misfits}.", "caution"))
    blocks += [Note(text, "caution") for text in summary.cautions] + [Note(text, "faint") for text in summary.notes]
    blocks.append(Note(f"Next: finsoc audit {summary.run}, or `alarms` or `replay` in place of `audit`.", "faint"))
    return Page(f"Log · {summary.run}", blocks)


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{text} ({count:,})" for text, count in counts.items())
