"""The notes, tables and heat maps of each part of an audit."""

from collections.abc import Sequence

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_replays.correlated.audit.checks import AuditCheck
from finsoc_replays.correlated.audit.pairs import MIN_SHARED, Effective, Matrix, Redundant
from finsoc_replays.correlated.audit.permutation_test import Agreement, HerdingEvent
from finsoc_replays.output.pages import HeatMap, Note, PageBlock, Table, interval, number

WIDEST_MATRIX, LONGEST_NAME = 8, 20
MAX_NAMED = 12
SPELLS = {"all": "over all turns", "calm": "in calm", "stress": "under stress"}


def agreement_blocks(found: Agreement, ground_truth: bool) -> list[PageBlock]:
    if found.observed is None:
        return [Note("No two agents took a side on one asset in the same turn, so agreement is unknown.", "caution")]
    verdict = {
        True: "The agents take the same side more often than chance.",
        False: "The agents take the same side no more often than chance.",
        None: "There are too few turns or pairs to compare agreement with chance.",
    }[found.beyond_chance]
    rows = [("observed", number(found.observed, "share"), f"of {found.pairs:,} pairs")]
    for label, baseline in (
        ("histories shifted in time", found.shifted),
        ("shifted within days", found.shifted_within_days),
    ):
        if baseline:
            reach = f"95% of {baseline.copies} copies: {interval(baseline.low, baseline.high, 'share')}"
            rows.append((label, number(baseline.share, "share"), reach))
    caveat = (
        "Shifting keeps each agent's habits and removes its timing. Shared news makes agents agree, as copying does."
    )
    if ground_truth:
        caveat += " So does a real gap: the residuals below leave that out."
    return [
        Note(verdict, "caution" if found.beyond_chance else "strong"),
        Table("Two agents who act on one asset in one turn", ("", "same side", ""), rows),
        *([Note(caveat, "faint")] if found.shifted else []),
    ]


def event_blocks(events: list[HerdingEvent], stances: tuple[str, str, str]) -> list[PageBlock]:
    def cells(event: HerdingEvent) -> dict[str, str]:
        return {
            "episode": str(event.episode) if any(other.episode for other in events) else "",
            "turn": str(event.turn),
            "time": f"{event.time:%Y-%m-%d %H:%M}".removesuffix(" 00:00") if event.time else "",
            "asset": event.asset or "",
            "side": f"{len(event.agents)} of {event.answers} {stances[event.stance + 1]}",
            "stress": number(event.stress, "ratio"),
            "who": _named(event.agents),
        }

    rows = [cells(event) for event in events]
    if not rows:
        return [Note("In no turn did one side lead by three agents.")]
    columns = [name for name in rows[0] if any(row[name] for row in rows)]
    return [Table("Largest herding events", columns, [[row[name] for name in columns] for row in rows])]


def _named(agents: Sequence[str]) -> str:
    more = len(agents) - MAX_NAMED
    return ", ".join(agents[:MAX_NAMED]) + (f" and {more:,} more" if more > 0 else "")


def question_blocks(questions: list[AuditCheck]) -> list[PageBlock]:
    rows = [
        (
            str(question.number),
            question.answer,
            "\n".join(filter(None, (question.question, question.evidence, question.remedy and f"→ {question.remedy}"))),
        )
        for question in questions
    ]
    return [Table("Five questions", ("", "answer", "question, evidence and remedy"), rows)]


def pairwise_blocks(pairwise: dict[str, Matrix], team: list[str]) -> list[PageBlock]:
    known = [name for name, matrix in pairwise.items() if not np.isnan(matrix.kappa).all()]
    if not known:
        return [Note(f"No two agents share {MIN_SHARED} answers that vary, so pairwise agreement is unknown.")]
    shown = ["calm", "stress"] if len(known) == len(SPELLS) else ["all", "stress"] if "stress" in known else ["all"]
    # Of a large team, those most like another.
    closest = np.nan_to_num(pairwise["all"].kappa, nan=-1).max(axis=1)
    agents = np.sort(np.argsort(-closest, kind="stable")[:WIDEST_MATRIX])
    blocks: list[PageBlock] = [_heat_map(team, pairwise[name], SPELLS[name], agents) for name in shown]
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


def effective_agent_blocks(count: Effective | None, spare: Redundant | None) -> list[PageBlock]:
    if count is None:
        return [Note("The effective number of agents is unknown: too few shared answers vary.", "strong")]
    rho = count.correlation
    redundant = "No agent is like another beyond chance, so none stands out as redundant."
    if spare:
        redundant = (
            f"Most redundant: {spare.agent}. Its stances correlate at {spare.mean_correlation:.2f} with the others' on "
            f"average, and at {spare.correlation:.2f} with those of {spare.closest}, over {spare.overlap:,} answers."
        )
    return [
        Note(
            f"Effective agents: {count.value:.1f} of {count.agents:,} "
            f"(95% interval {count.low:.1f} to {count.high:.1f}).",
            "strong",
        ),
        Note(
            f"Their {count.basis} correlate at {rho.value:.2f} ({rho.low:.2f} to {rho.high:.2f}); "
            f"a typical pair shares {count.overlap:,} answers."
        ),
        Note(redundant),
    ]
