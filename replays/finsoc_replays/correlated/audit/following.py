"""Who follows whom: whose unexplained answers come back in another agent's, later in the turn or in a later turn."""

from dataclasses import dataclass

import numpy as np

from finsoc_engine.arrays import Array, ratio, row_sum
from finsoc_engine.cancellation import check_cancelled
from finsoc_replays.correlated.audit.blocks import block_products, is_significant
from finsoc_replays.correlated.audit.effective import Correlations
from finsoc_replays.correlated.audit.stances import StanceMatrix

MAX_LAG = 3  # turns
MIN_TURNS = 20  # and as many answers of a pair
# Weaker links also come from a response to the price that the fit has missed, above all between two who have one.
MIN_CORRELATION, MIN_IF_PRICE_DRIVEN = 0.25, 0.45
MIN_FIXED_ORDER = 80  # shared answers; fewer cannot tell a leader from a source that the team shares
IN_GROUP = 0.1  # a correlation of residuals
MAX_LEFT = 0.15  # of the group's correlation, given the leader


@dataclass(frozen=True)
class Link:
    """A follower repeats what was unexpected in a leader's answers, `lag` turns later. 0 is later in the same turn."""

    follower: str
    leader: str | None  # None for the rest of the team as a whole
    lag: int
    correlation: float
    answers: int
    fixed_order: bool  # the leader always answers first, so a source that only these two share would look the same


@dataclass(frozen=True)
class Following:
    """Each follower's strongest link, the strongest first. `unknown` says why nothing could be tested."""

    links: list[Link]
    given_price: bool  # if not, a slower response to the price can pass for following
    agree_within_turns: bool  # some agents are alike in one turn beyond what their own responses explain
    unknown: str | None


def following(
    answers: StanceMatrix, stances: Correlations, residuals: Correlations, driven: Array | None, given_price: bool
) -> Following:
    """Test every pair of agents, in both directions, on their residuals.

    `driven` marks the agents who respond strongly to the price, and is None if there is no price. `given_price` says
    that the residuals are given the assets' own prices.
    """
    both_driven = np.zeros(stances.matrix.shape, bool) if driven is None else np.outer(driven, driven)
    if len(answers.turns["turn"]) < MIN_TURNS:
        return Following([], given_price, False, f"it takes {MIN_TURNS} turns")
    links, tested = _across_turns(answers, residuals, both_driven)
    if not tested:
        why = f"no two agents who vary answer on one asset in successive turns {MIN_TURNS} times"
        return Following([], given_price, bool(residuals.alike.any()), why)
    if answers.order is not None and residuals.alike.any():
        # Agents who follow one leader a turn later are alike for that reason.
        lagging = {link.follower for link in links}
        links += [
            link
            for link in _within_turns(answers, answers.order, stances.matrix, residuals, both_driven)
            if link.follower not in lagging
        ]
    strongest = {link.follower: link for link in sorted(links, key=lambda link: link.correlation)}
    ranked = sorted(strongest.values(), key=lambda link: -link.correlation)
    return Following(ranked, given_price, bool(residuals.alike.any()), None)


def _across_turns(answers: StanceMatrix, residuals: Correlations, both_driven: Array) -> tuple[list[Link], bool]:
    """The links, and whether any pair could be tested. Matrices are (followers, leaders and then the rest)."""
    scores, names = residuals.scores, answers.agents
    varied = residuals.varied
    pairs, now = np.outer(varied, varied) & ~np.eye(len(names), dtype=bool), np.nan_to_num(residuals.matrix)
    spread = np.sqrt(np.maximum(varied.sum() - 1 + now.sum() - 2 * now.sum(axis=1), 1))  # of the others' sum
    now = np.column_stack([now, now.sum(axis=1) / spread])
    least = np.where(np.column_stack([both_driven, both_driven.diagonal()]), MIN_IF_PRICE_DRIVEN, MIN_CORRELATION)
    links, tested, earlier = [], False, np.arange(len(scores))
    for lag in range(1, MAX_LAG + 1):
        check_cancelled()
        earlier = np.where(earlier < 0, -1, answers.previous[earlier])
        before, present = scores.take(earlier, axis=0), answers.present.take(earlier, axis=0)
        before[earlier < 0], present[earlier < 0] = 0, False
        count = block_products(answers.present, present, answers.edges).sum(axis=0) * pairs
        sums = block_products(scores, before, answers.edges) * (count >= MIN_TURNS)
        correlation = ratio(sums.sum(axis=0), count, 0)
        sums = np.dstack([sums, sums.sum(axis=2)])
        correlation = np.column_stack([correlation, correlation.sum(axis=1) / spread * (varied.sum() > 2)])
        count = np.column_stack([count, count.max(axis=1)])
        tested |= bool((count >= MIN_TURNS).any())
        # Agents who read the same lasting news are more alike in one turn than across turns.
        found = (correlation >= least) & (correlation > now + 3 / np.sqrt(np.maximum(count, 1)))
        found &= is_significant(sums, MAX_LAG * int((count >= MIN_TURNS).sum()))
        for follower in np.flatnonzero(found.any(axis=1)):
            at = follower, (correlation[follower] * found[follower]).argmax()
            leader = [*names, None][at[1]]
            links.append(Link(names[follower], leader, lag, min(float(correlation[at]), 1), int(count[at]), False))
    return links, tested


def _within_turns(
    answers: StanceMatrix, order: Array, stances: Array, residuals: Correlations, both_driven: Array
) -> list[Link]:
    """Each agent against the one most like it, and the one most like it of those who tend to answer sooner."""
    middle = ratio(row_sum(order * answers.present.astype(float)), row_sum(answers.present), 0)
    lateness = ratio(((order - middle[:, None]) * answers.present).sum(axis=0), answers.present.sum(axis=0), 0)
    strength = np.where(residuals.alike & (residuals.matrix >= MIN_CORRELATION), residuals.matrix, 0)
    # Of several that are equally alike, the soonest is taken.
    ranked = (strength.round(3) - 1e-6 * lateness.argsort().argsort()) * (strength > 0)
    candidates = {
        (min(agent, peer), max(agent, peer))
        for table in (ranked, ranked * (lateness < lateness[:, None]))
        for agent, peer in enumerate(table.argmax(axis=1).tolist())
        if table[agent, peer] > 0
    }
    present, places, scores = (np.ascontiguousarray(grid.T) for grid in (answers.present, order, residuals.scores))
    links = []
    for one, other in sorted(candidates):
        cells = np.flatnonzero(present[one] & present[other])
        first, product = places[one, cells] < places[other, cells], scores[one, cells] * scores[other, cells]
        if fixed := min(first.sum(), (~first).sum()) < MIN_TURNS:
            forward = first.mean() > 0.5
            pair = (one, other) if forward else (other, one)
            found = abs(first.mean() - 0.5) > 0.4 and len(cells) >= MIN_FIXED_ORDER and not both_driven[pair]
            found = found and _explains_the_group(stances, residuals.matrix, *pair)
        else:
            # A follower is more like its leader in the turns in which the leader answered first.
            sums = np.bincount(
                answers.edges.searchsorted(cells, "right"), (first - first.mean()) * (product - product.mean())
            )
            forward = sums.sum() > 0
            found = bool(is_significant(sums if forward else -sums, 2 * len(candidates)))
        if found:
            leader, follower = (answers.agents[agent] for agent in ((one, other) if forward else (other, one)))
            led = product[first == forward]
            links.append(Link(follower, leader, 0, min(float(led.mean()), 1), len(led), bool(fixed)))
    return links


def _explains_the_group(stances: Array, residuals: Array, leader: int, follower: int) -> bool:
    """Whether the agents who are like these two cease to be alike given the leader, as readers of one source do not."""
    group = np.nan_to_num(residuals[[leader, follower]]).max(axis=0) >= IN_GROUP
    group[leader] = False
    through = np.nan_to_num(stances[leader, group])
    among = stances[np.ix_(group, group)]
    return bool(np.nansum(among - np.outer(through, through)) <= MAX_LEFT * np.nansum(among))
