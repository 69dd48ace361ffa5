"""An audit as something to read."""

from collections.abc import Sequence

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_replays.correlated.audit.pairs import MIN_SHARED, Matrix
from finsoc_replays.correlated.audit.permutation_test import Agreement, HerdingEvent
from finsoc_replays.correlated.audit.result import Audit
from finsoc_replays.correlated.stored import run_blocks
from finsoc_replays.output.pages import HeatMap, Note, Page, PageBlock, Table, interval, number

WIDEST_MATRIX, LONGEST_NAME = 8, 20
MAX_NAMED = 12
SPELLS = {"all": "over all turns", "calm": "in calm", "stress": "under stress"}


def audit_page(audit: Audit) -> Page:
    setting = "".join(f" · {key} = {value}" for key, value in audit.values.items())
    blocks = [*_agreement(audit.agreement, bool(audit.decomposition)), *_events(audit), *_questions(audit)]
    blocks += [*_pairwise(audit), *_worth(audit), *(Note(note, "faint") for note in audit.notes)]
    return Page(f"Audit · {audit.run}{setting}", blocks + run_blocks(audit.decomposition[audit.cell :][:1]))


def _agreement(found: Agreement, ground_truth: bool) -> list[PageBlock]:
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


def _events(audit: Audit) -> list[PageBlock]:
    def cells(herding_event: HerdingEvent) -> dict[str, str]:
        return {
            "episode": str(herding_event.episode) * any(event.episode for event in audit.events),
            "turn": str(herding_event.turn),
            "time": f"{herding_event.time:%Y-%m-%d %H:%M}".removesuffix(" 00:00") if herding_event.time else "",
            "asset": herding_event.asset or "",
            "side": f"{len(herding_event.agents)} of {herding_event.answers} {audit.stances[herding_event.stance + 1]}",
            "stress": number(herding_event.stress, "ratio"),
            "who": _named(herding_event.agents),
        }

    rows = [cells(event) for event in audit.events]
    if not rows:
        return [Note("In no turn did one side lead by three agents.")]
    columns = [name for name in rows[0] if any(row[name] for row in rows)]
    return [Table("Largest herding events", columns, [[row[name] for name in columns] for row in rows])]


def _named(agents: Sequence[str]) -> str:
    more = len(agents) - MAX_NAMED
    return ", ".join(agents[:MAX_NAMED]) + (f" and {more:,} more" if more > 0 else "")


def _questions(audit: Audit) -> list[PageBlock]:
    rows = [
        (
            str(question.number),
            question.answer,
            "\n".join(filter(None, (question.question, question.evidence, question.remedy and f"→ {question.remedy}"))),
        )
        for question in audit.questions
    ]
    return [Table("Five questions", ("", "answer", "question, evidence and remedy"), rows)]


def _pairwise(audit: Audit) -> list[PageBlock]:
    known = [name for name, matrix in audit.pairwise.items() if not np.isnan(matrix.kappa).all()]
    if not known:
        return [Note(f"No two agents share {MIN_SHARED} answers that vary, so pairwise agreement is unknown.")]
    shown = ["calm", "stress"] if len(known) == len(SPELLS) else ["all", *(["stress"] * ("stress" in known))]
    # Of a large team, those most like another.
    closest = np.nan_to_num(audit.pairwise["all"].kappa, nan=-1).max(axis=1)
    agents = np.sort(np.argsort(-closest, kind="stable")[:WIDEST_MATRIX])
    blocks: list[PageBlock] = [_heat_map(audit, audit.pairwise[name], SPELLS[name], agents) for name in shown]
    blocks += [
        Note(f"Too few shared answers are known to be {SPELLS[name]} for a matrix.", "faint")
        for name in SPELLS
        if name not in known
    ]
    if len(agents) < len(audit.agents):
        blocks.append(Note(f"Shown: the {len(agents)} agents most like another. --json has every pair.", "faint"))
    return blocks


def _heat_map(audit: Audit, matrix: Matrix, spell: str, agents: Array) -> HeatMap:
    names = [audit.agents[agent] for agent in agents]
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


def _worth(audit: Audit) -> list[PageBlock]:
    count, spare = audit.effective_agents, audit.most_redundant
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
