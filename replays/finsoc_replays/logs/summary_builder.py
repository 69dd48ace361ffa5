"""Building the summary of a log from what its writer counted."""

from collections import Counter

from finsoc_replays.logs.actions import CallOutcome
from finsoc_replays.logs.parsing.cells import quoted
from finsoc_replays.logs.parsing.times import moment
from finsoc_replays.logs.split_notes import split_notes
from finsoc_replays.logs.summary import MAX_LISTED, AgentCounts, LogSummary
from finsoc_replays.logs.writer import LogRunWriter


def save_summary(run_writer: LogRunWriter, format: str, turn_rule: str, notes: tuple[str, ...] = ()) -> None:
    """Summarise a finished log in its run's manifest, where `stored_summary` finds it."""
    normalizer, names = run_writer.normalizer, run_writer.normalizer.agents.listed
    how = {"turns": turn_rule, "times": str(normalizer.times)}
    if run_writer.span:
        how["times"] += "; from {:%Y-%m-%d %H:%M} to {:%Y-%m-%d %H:%M} UTC".format(*map(moment, run_writer.span))
    how["confidence"] = normalizer.confidence.describe(names)
    source = (
        run_writer.price_lookup.source if run_writer.price_lookup else "the price column" if normalizer.priced else ""
    )
    how["prices"] = (
        f"from {source}, for {run_writer.priced_turns:,} of {run_writer.scored:,} turns" if source else "none"
    )
    unknown = "unknown: give prices or a stress column, or convergence cannot be judged"
    how["stress"] = normalizer.stress.describe() or ("from the prices" if run_writer.priced_turns else unknown)
    if normalizer.amounts.has_holdings:
        how["positions"] = normalizer.positions.describe()
    if normalizer.numbers.mark == ",":
        how["numbers"] = "with a decimal comma"
    summary = LogSummary(
        *_counts(run_writer.outcomes.sum(axis=0).tolist()),
        run=run_writer.writer.run.id,
        format=format,
        agents=len(names),
        assets=len(normalizer.assets),
        turns=run_writer.scored,
        decisions=int(run_writer.outcomes.sum()),
        by_agent=[
            AgentCounts(*_counts(outcomes.tolist()), name, int(turns))
            for name, outcomes, turns in zip(names, run_writer.outcomes, run_writer.agent_turns, strict=False)
        ],
        agents_per_turn=dict(sorted(run_writer.turn_sizes.items(), reverse=True)),
        how_read=how,
        unusable=list(normalizer.skipped.values()),
        unread=_most_common(normalizer.outcomes.unread),
        no_opinion_causes=_most_common(normalizer.outcomes.silences),
        confidence_misfits=_most_common(normalizer.confidence.misfits),
        cautions=_cautions(run_writer),
        notes=list(notes),
        late=run_writer.late,
    )
    run_writer.note(summary=summary.as_dict())


def _counts(outcomes: list[int]) -> tuple[int, int, int, int, int]:
    stances = outcomes[CallOutcome.BUY], outcomes[CallOutcome.SELL], outcomes[CallOutcome.HOLD]
    return *stances, outcomes[CallOutcome.NONE], sum(outcomes[CallOutcome.FAILED :])


def _most_common(counts: Counter[str]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:MAX_LISTED])


def _cautions(run_writer: LogRunWriter) -> list[str]:
    normalizer, prices = run_writer.normalizer, run_writer.price_lookup.prices
    said = [
        f"Cells of {name} that are no number{' above 0' if name == 'price' else ''}, taken as unknown: {count:,}."
        for name, count in normalizer.bad_numbers.items()
    ]
    if normalizer.positions.doubted:
        said.append(
            "The positions or weights often do not follow the buys and sells beside them, so they are not taken as "
            "what the agents hold. If they are the orders' own, name their column with --map size=COLUMN."
        )
    if prices.skipped:
        first = f" The first is row {prices.first_skipped}." if prices.first_skipped else ""
        said.append(f"Rows of prices without a readable time or a positive price: {prices.skipped:,}.{first}")
    if run_writer.price_lookup and not run_writer.priced_turns:
        said.append("No price fits the log. Check the prices' dates and the names of their assets.")
    said += split_notes(run_writer.monitor.jumps, normalizer.assets.listed)
    if run_writer.repeats:
        said.append(
            f"Rows that repeat an agent and asset within a turn: {run_writer.repeats:,}. All are stored; "
            "in the signals a trade outweighs a hold, and a buy with a sell is no stance."
        )
    if not len(normalizer.assets) and 3 * run_writer.repeats > run_writer.outcomes.sum():
        said.append("If a column tells those rows apart, name it with --map asset=COLUMN or --map turn=COLUMN.")
    if normalizer.confidence.may_be_out_of_five():
        said.append("No confidence is above 5. If they are marks out of 5, add --confidence-scale 5.")
    if misread := normalizer.stress.turns_read_otherwise():
        said.append(
            f"Early turns whose stress was unknown or high, before later values showed its scale: {misread:,}. "
            "To read all turns alike, add --high-stress LEVEL."
        )
    if run_writer.late:
        said.append(f"Rows that came after their turn was scored, and count in no signal: {run_writer.late:,}.")
    if 2 * sum(turns for size, turns in run_writer.turn_sizes.items() if size < 3) > run_writer.scored:
        signal = "any signal but crowding" if normalizer.amounts.has_holdings else "a signal"
        said.append(f"Most turns have fewer than three agents, which is too few for {signal}.")
        if len(normalizer.agents) >= 3 and not normalizer.by_column:
            said[-1] += " If agents answer far apart, set --turn-window, or name their rounds with --map turn=COLUMN."
    for spellings in (normalizer.agents.merged + normalizer.assets.merged)[:5]:
        said.append(f"Taken as one name: {', '.join(map(quoted, spellings[:5]))}.")
    return said
