"""The audit's five answers, from a run's stances."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from finsoc_replays.correlated.audit.change import Change, best_change
from finsoc_replays.correlated.audit.effective import Correlations, Effective, Redundant, Variety, most_redundant
from finsoc_replays.correlated.audit.following import Following, following
from finsoc_replays.correlated.audit.payoff import Payoff, payoff
from finsoc_replays.correlated.audit.prices import price_moves
from finsoc_replays.correlated.audit.response import price_driven, residuals
from finsoc_replays.correlated.audit.stances import StanceMatrix
from finsoc_replays.correlated.audit.stress_agreement import StressAgreement, stress_agreement

MIN_PRICED_TURNS = 25  # to learn a response to the price
MOSTLY_LEFT = 0.6  # of the correlation: if more is left given the price, the price does not explain it

Cause = Literal["habit", "price", "unexplained"]


@dataclass(frozen=True, repr=False)
class Findings:
    """What the stances and prices show. A figure that they cannot give is None."""

    under_stress: StressAgreement
    effective_agents: Effective | None
    effective_agents_given_price: Effective | None
    unvarying: list[str]  # agents who never vary, or nearly always take one side
    cause: Cause | None  # of the agreement, if there is any and the record can tell
    most_redundant: Redundant | None
    following: Following
    payoff: Payoff
    best_change: Change | None
    splits: int  # price moves of about a split's ratio, which count as no return


def find(answers: StanceMatrix, may_split: bool) -> Findings:
    """Answer the five questions. `may_split` says that the prices are real ones, in which shares can split."""
    moves, variety = price_moves(answers, may_split), Variety(answers)
    priced_turns = np.count_nonzero(np.bincount(answers.step[moves.priced]))
    priced = bool(priced_turns >= MIN_PRICED_TURNS and moves.priced.mean() >= 0.5 and moves.momentum.any())
    stances = Correlations(answers, variety)
    unexplained = Correlations(answers, variety, residuals(answers, moves if priced else None))
    count, given_price = stances.effective(), unexplained.effective() if priced else None
    correlated = bool(count and count.correlation and count.correlation.low > 0)
    alike = (unexplained.alike | correlated) & (stances.matrix > 0)
    unvarying = [answers.agents[agent] for agent in np.flatnonzero(variety.compared & (variety.weight == 0))]
    followers = following(answers, stances, unexplained, price_driven(answers, stances.scores, moves.momentum) if priced else None)

    cause: Cause | None = None
    if count and 2 * variety.weight.sum() < variety.compared.sum():
        cause = "habit"
    elif correlated and count and count.correlation and given_price and (left := given_price.correlation):
        cause = "price" if left.value <= MOSTLY_LEFT * count.correlation.value else "unexplained" if left.low > 0 else None
    return Findings(
        under_stress=stress_agreement(answers),
        effective_agents=count,
        effective_agents_given_price=given_price,
        unvarying=unvarying,
        cause=cause,
        most_redundant=most_redundant(answers, stances, alike),
        following=followers,
        payoff=payoff(answers, moves.next_return),
        best_change=best_change(answers.agents, variety, stances, alike, followers.links),
        splits=moves.splits,
    )
