"""The audit's five answers, from a run's stances."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from finsoc_engine.arrays import Array, row_sum
from finsoc_replays.correlated.audit.change import Change, best_change
from finsoc_replays.correlated.audit.effective import Correlations, Effective, Redundant, Variety, most_redundant
from finsoc_replays.correlated.audit.following import MIN_TURNS, Following, following
from finsoc_replays.correlated.audit.holdings import HoldingsRecord
from finsoc_replays.correlated.audit.payoff import Payoff, payoff
from finsoc_replays.correlated.audit.prices import price_moves
from finsoc_replays.correlated.audit.response import price_driven, residuals
from finsoc_replays.correlated.audit.stances import StanceMatrix
from finsoc_replays.correlated.audit.stress_agreement import StressAgreement, stress_agreement

MIN_PRICED_TURNS = 25  # to learn a response to the price
MIN_CAUSE_TURNS = 50  # to say whether that response explains the agreement
MOSTLY_LEFT = 0.6  # of the correlation: if more is left given the price, the price does not explain it

Cause = Literal["habit", "price", "unexplained"]


@dataclass(frozen=True, repr=False)
class Findings:
    """What the stances and prices show. A figure that they cannot give is None."""

    under_stress: StressAgreement
    effective_agents: Effective | None
    effective_agents_given_price: Effective | None
    unvarying: list[str]  # agents who never vary, or nearly always take one side
    maybe_slow: list[str]  # likewise, in a record too short to tell that from changing seldom
    too_few_answers: list[str]  # agents who are left out of the counts for that
    too_few_trades: list[str]  # likewise: agents of a log who hold, and hardly trade
    camps: list[list[str]]  # two groups that take opposite sides, the larger first; or none
    holdings: HoldingsRecord | None
    cause: Cause | None  # of the agreement, if there is any and the record can tell
    most_redundant: Redundant | None
    following: Following
    payoff: Payoff
    best_change: Change | None
    splits: int  # price moves across a share split, which count as no return


def find(answers: StanceMatrix) -> Findings:
    """Answer the five questions."""
    moves, variety = price_moves(answers), Variety(answers)
    own_price, priced = (
        _is_enough(answers, cells) and bool(moves.momentum.any()) for cells in (answers.price > 0, moves.priced)
    )
    stances = Correlations(answers, variety)
    surprises, responds = residuals(answers, moves if priced else None)
    unexplained = Correlations(answers, variety, surprises)
    count = stances.effective("stances")
    given_price = unexplained.effective(f"given the {'price' if own_price else 'index'}") if priced else None
    correlated = bool(count and count.correlation and count.correlation.low > 0)
    alike = (unexplained.alike | correlated) & (stances.oriented > 0)
    driven = price_driven(answers, stances.scores, moves.momentum) if priced else None
    followers = following(answers, stances, unexplained, driven, own_price)

    cause: Cause | None = None
    few_vary = 2 * variety.weight.sum() < variety.compared.sum() and variety.unvarying.any()
    if count and few_vary and 2 * count.high <= count.agents + 1:  # slow agents may not have varied by luck
        cause = "habit"
    elif (
        correlated
        and answers.shared_turns >= MIN_CAUSE_TURNS
        and count
        and count.correlation
        and given_price
        and (left := given_price.correlation)
    ):
        if left.value <= MOSTLY_LEFT * count.correlation.value and responds[stances.varied].mean() >= 0.5:
            cause = "price"
        elif left.low > 0 and own_price:
            cause = "unexplained"
    # In fewer turns a follower cannot be told from its leader, whom it would not help to replace.
    can_advise = count is not None and len(answers.turns["turn"]) >= MIN_TURNS
    return Findings(
        under_stress=stress_agreement(answers),
        effective_agents=count,
        effective_agents_given_price=given_price,
        unvarying=_names(answers, variety.unvarying),
        maybe_slow=_names(answers, variety.maybe_slow),
        too_few_answers=_names(answers, ~variety.compared & ~variety.idle),
        too_few_trades=_names(answers, variety.idle),
        camps=[_names(answers, stances.camps == side) for side in (1, -1) if stances.camps.any()],
        holdings=answers.holdings,
        cause=cause,
        most_redundant=most_redundant(answers, stances, alike),
        following=followers,
        payoff=payoff(answers, moves.next_return),
        best_change=best_change(answers.agents, variety, stances, alike, followers.links) if can_advise else None,
        splits=moves.splits,
    )


def _names(answers: StanceMatrix, chosen: Array) -> list[str]:
    return [answers.agents[agent] for agent in np.flatnonzero(chosen)]


def _is_enough(answers: StanceMatrix, priced: Array) -> bool:
    """Whether these cells span enough turns, and hold most of the answers."""
    turns, stated = np.count_nonzero(np.bincount(answers.step[priced])), row_sum(answers.present)
    return bool(turns >= MIN_PRICED_TURNS and 2 * stated[priced].sum() >= stated.sum())
