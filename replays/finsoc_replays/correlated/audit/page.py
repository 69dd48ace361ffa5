"""The notes, tables and plots of each part of an audit."""

from math import ceil, floor

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_engine.monitor.causes import REMEDIES
from finsoc_replays.correlated.audit.blocks import MIN_SHARED
from finsoc_replays.correlated.audit.checks import AuditCheck
from finsoc_replays.correlated.audit.findings import Findings
from finsoc_replays.correlated.audit.following import Following
from finsoc_replays.correlated.audit.pairs import Matrix
from finsoc_replays.correlated.audit.payoff import CONSENSUS, Payoff
from finsoc_replays.correlated.audit.permutation_test import Agreement, HerdingEvent
from finsoc_replays.correlated.audit.stress_agreement import StressAgreement
from finsoc_replays.correlated.audit.summary import return_format, rounded_outward
from finsoc_replays.output.pages import (
    Dot,
    DotPlot,
    EpisodeLink,
    HeatMap,
    Note,
    PageBlock,
    Table,
    interval,
    listed,
    number,
)
from finsoc_replays.stats.intervals import Estimate, estimate_dot, shown

WIDEST_MATRIX, LONGEST_NAME = 8, 20
MAX_NAMED = 12
BASES = {"stances": "as they stand", "residuals": "by their errors"}
REASONS = {"missing": "a missing verdict", "disagreement": "disagreement", "alarm": "a standing warning"}
SPELLS = {"all": "over all turns", "calm": "in calm", "stress": "under stress"}


def agreement_blocks(found: Agreement, spells: StressAgreement, ground_truth: bool) -> list[PageBlock]:
    """Return the same-side share over all turns, in calm, under stress and in shifted copies."""
    if found.observed is None:
        return []
    dots = [Dot(["observed"], found.observed, details=[f"{found.pairs:,}", ""])]
    dots += [
        Dot([label], share.same_side, details=[f"{share.pairs:,}", f"{share.turns:,}"])
        for label, share in (("in calm", spells.calm), ("under stress", spells.stress))
        if share.pairs
    ]
    dots += [
        Dot([label], baseline.share, baseline.low, baseline.high, ["", ""], hollow=True)
        for label, baseline in (("shifted in time", found.shifted), ("shifted within days", found.shifted_within_days))
        if baseline
    ]
    caveat = (
        "Shifting keeps each agent's habits and removes its timing. A shared price or shared news lifts agreement "
        "above that, as copying does."
    )
    if ground_truth:
        caveat += " So does a real gap: the residuals below leave that out."
    title = "Two agents who act on one asset in one turn"
    blocks: list[PageBlock] = [
        DotPlot(title, [""], dots, "same side", ".0%", ["pairs", "turns"], interval_label="95% of copies")
    ]
    if found.shifted:
        blocks.append(Note(f"{found.shifted.copies} copies were shifted. {caveat}", "faint"))
    if change := spells.difference:
        gap = Dot(["stress less calm"], 100 * change.value, floor(100 * change.low), ceil(100 * change.high))
        blocks.append(DotPlot("Agreement under stress", [""], [gap], "points", "+z.0f", reference=0))
    return blocks


def effective_agent_blocks(found: Findings) -> list[PageBlock]:
    """Return the effective agents with the correlations behind them, the remedy and the most redundant agent."""
    counts = [count for count in (found.effective_agents, found.effective_agents_given_price) if count]
    if not counts:
        return []
    dots = [
        Dot([BASES.get(count.basis, count.basis)], count.value, *rounded_outward(count), [f"{count.overlap:,}"])
        for count in counts
    ]
    agents, label = counts[0].agents, f"agents of {counts[0].agents:,}"
    correlations = ", and ".join(
        f"{shown(count.correlation)} {dot.labels[0]}" for count, dot in zip(counts, dots, strict=True)
    )
    blocks: list[PageBlock] = [
        DotPlot("Independent agents", [""], dots, label, ".1f", ["answers a pair"], value_range=(1, agents)),
        Note(f"Correlation: {correlations}.", "faint"),
    ]
    if found.camps:
        blocks.append(
            Note(
                f"In the count and the means, the stances of {listed(found.camps[1], MAX_NAMED)} are reversed.", "faint"
            )
        )
    if found.cause and counts[0].basis != "residuals":
        blocks.append(Note(f"Cause of their agreement: {found.cause}. {REMEDIES[found.cause]}"))
    if spare := found.most_redundant:
        text = (
            f"Most redundant: {spare.agent}. Its stances correlate at {spare.mean_correlation:.2f} with the others' on "
            f"average, and at {spare.correlation:.2f} with those of {spare.closest}, over {spare.overlap:,} answers."
        )
        blocks.append(Note(text))
    return blocks


def following_blocks(found: Following) -> list[PageBlock]:
    """Return the strongest links from follower to leader, if there are any."""
    rows = [
        (link.follower, link.leader or "the rest", str(link.lag), number(link.correlation), f"{link.answers:,}")
        for link in found.links[:MAX_NAMED]
    ]
    notes = [f"Shown: the strongest of {len(found.links):,}. --json has all."] if found.links[MAX_NAMED:] else []
    if any(link.fixed_order for link in found.links):
        notes.append("Where the leader always answers first, copying it and sharing a source with it look the same.")
    table = Table("Who follows whom", ("follower", "leader", "turns later", "correlation", "answers"), rows)
    return [table, *(Note(note, "faint") for note in notes)] if rows else []


def payoff_blocks(payoff: Payoff) -> list[PageBlock]:
    """Return the returns after consensus and after dissent, and the veto's record, if any trade has a price."""
    veto = payoff.veto
    if not (payoff.consensus.trades or payoff.dissent.trades or veto.priced):
        return []
    blocked = veto.net and Estimate(*(-total / veto.priced for total in (veto.net.value, veto.net.high, veto.net.low)))
    priced = f"{veto.priced:,} of {veto.blocked:,}" if veto.priced < veto.blocked else f"{veto.priced:,}"
    rows = [
        ("after consensus", f"{payoff.consensus.trades:,}", payoff.consensus.mean_return),
        ("after dissent", f"{payoff.dissent.trades:,}", payoff.dissent.mean_return),
        ("blocked by the veto", priced, blocked),
    ]
    dots = [estimate_dot([label], mean, [trades]) for label, trades, mean in rows]
    style = return_format([mean for *_, mean in rows if mean])
    reasons = ", ".join(f"{count:,} for {REASONS[reason]}" for reason, count in veto.reasons.items())
    rule = (
        "A trade is one stake on the side that more agents took, until the asset's next price, without costs. "
        f"Consensus is {CONSENSUS:.0%} of the answers or more, holds included."
    )
    return [
        DotPlot("What agreement earned or cost", [""], dots, "mean return", style, ["priced trades"], reference=0),
        Note(f"{rule} The veto blocks {reasons or 'none'}.", "faint"),
    ]


def event_blocks(run: str, events: list[HerdingEvent], stances: tuple[str, str, str]) -> list[PageBlock]:
    """Return the table of a run's herding events. `stances` has the words for -1, 0 and +1."""

    def cells(event: HerdingEvent) -> dict[str, str]:
        return {
            "episode": str(event.episode) if any(other.episode for other in events) else "",
            "turn": str(event.turn),
            "time": f"{event.time:%Y-%m-%d %H:%M}".removesuffix(" 00:00") if event.time else "",
            "asset": event.asset or "",
            "side": f"{len(event.agents)} of {event.answers} {stances[event.stance + 1]}",
            "stress": number(event.stress, "ratio"),
            "who": listed(event.agents, MAX_NAMED),
        }

    rows = [cells(event) for event in events]
    if not rows:
        return [Note("In no turn did one side lead by three agents.")]
    columns = [name for name in rows[0] if any(row[name] for row in rows)]
    links = [EpisodeLink(run, episode=event.episode, turn=event.turn, asset=event.asset) for event in events]
    return [Table("Largest herding events", columns, [[row[name] for name in columns] for row in rows], links)]


def question_blocks(questions: list[AuditCheck]) -> list[PageBlock]:
    """Return the table of checks of the set-up."""
    rows = [
        (
            str(question.number),
            question.answer,
            "\n".join(filter(None, (question.question, question.evidence, question.remedy and f"→ {question.remedy}"))),
        )
        for question in questions
    ]
    return [Table("Checks of the set-up", ("", "result", "check, evidence and remedy"), rows)]


def pairwise_blocks(pairwise: dict[str, Matrix], team: list[str]) -> list[PageBlock]:
    """Return heat maps of each pair's kappa."""
    known = [name for name, matrix in pairwise.items() if not np.isnan(matrix.kappa).all()]
    if not known:
        return [Note(f"No two agents share {MIN_SHARED} answers that vary, so pairwise agreement is unknown.")]
    spells = ["calm", "stress"] if len(known) == len(SPELLS) else ["all", "stress"] if "stress" in known else ["all"]
    # Of a large team, those most like another.
    closest = np.nan_to_num(pairwise["all"].kappa, nan=-1).max(axis=1)
    agents = np.sort(np.argsort(-closest, kind="stable")[:WIDEST_MATRIX])
    blocks: list[PageBlock] = [_heat_map(team, pairwise[name], SPELLS[name], agents) for name in spells]
    blocks += [
        Note(f"Too few shared answers are known to be {SPELLS[name]} for a matrix.", "faint")
        for name in SPELLS
        if name not in known
    ]
    if len(agents) < len(team):
        blocks.append(Note(f"Shown: the {len(agents)} agents most like another. --json has every pair.", "faint"))
    return blocks


def _heat_map(team: list[str], matrix: Matrix, spell: str, agents: Array) -> HeatMap:
    names = [team[agent] for agent in agents]
    short = [name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 1]}…" for name in names]
    kappa, overlap = (values[np.ix_(agents, agents)] for values in (matrix.kappa, matrix.overlap))
    others = ~np.eye(len(agents), dtype=bool)
    least, most = overlap[others].min(), overlap[others].max()
    shared = interval(least, most, "count") if least < most else f"{most:,}"
    return HeatMap(
        f"Agreement beyond chance {spell}",
        np.where(others, kappa, 1),
        [f"{name} {place}" for place, name in enumerate(short, 1)],
        [str(place) for place in range(1, len(agents) + 1)],
        value_label=f"kappa (0 is chance), over {shared} answers",
        value_range=(-1, 1),
    )
