"""The effective number of agents, and the monoculture alarm."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from finsoc_engine.arrays import Array, ratio, row_sum
from finsoc_engine.description import Description
from finsoc_engine.monitor.baseline import PRIOR_WEIGHT, MarkovBaseline
from finsoc_engine.monitor.block import Frame
from finsoc_engine.monitor.intervals import Detection, graded
from finsoc_engine.monitor.messages import format_messages, literal
from finsoc_engine.monitor.signals import MIN_ANSWERS, StanceStats

MIN_TURNS = 20
Z_99 = 2.576  # the interval is looked at in every turn, so it is a wide one
ONE_OPINION = 2.0


def effective_agents(agents: ArrayLike, correlation: ArrayLike) -> Array:
    """How many independent agents would average as well as these, given their mean pairwise correlation."""
    count = np.asarray(agents, float)
    effective: Array = count / (1 + (count - 1) * np.clip(correlation, 0, 1))
    return effective


@dataclass(frozen=True)
class Correlation:
    """Per turn of a team, over the rolling window."""

    value: Array
    low: Array
    high: Array
    agents: Array
    turns: Array
    of: str


def of_stances(cells: Frame, opinion: StanceStats, habits: MarkovBaseline, answers: Array) -> Correlation:
    """Of each stance less the mean that the agent's own habits gave it, over the cells that agents shared."""
    mean = (habits.expected(1) - habits.expected(-1)) / (habits.counts[..., 3] + np.float32(PRIOR_WEIGHT))
    surprise = (cells.stance - mean) * opinion.present
    others = np.maximum(opinion.answers - 1, 0)
    counted = others > 0 if cells.opening is None else (others > 0) & ~cells.opening
    squares = np.einsum("ij,ij->i", surprise, surprise)
    shared = cells.pooled((row_sum(surprise).astype(float) ** 2 - squares) * counted)
    most = cells.pooled(squares * others * counted)
    # Turns in which nobody does anything new show neither dependence nor independence.
    lively = cells.pooled((squares > 0.25) & counted) > 0
    columns = (shared, most, shared**2, shared * most, most**2, lively, answers * lively)
    top, bottom, top_2, both, bottom_2, turns, agents = cells.team.recent("stances", np.stack(columns, axis=-1)).T
    value = ratio(top, bottom)
    error = Z_99 * ratio(np.sqrt(np.maximum(top_2 - 2 * value * both + value**2 * bottom_2, 0)), bottom)
    return Correlation(value, value - error, value + error, ratio(agents, turns), turns, "stances")


def of_residuals(cells: Frame, opinion: StanceStats) -> Correlation:
    """Of what is left of each action after a line in the gap, by the analysis of variance, which takes linear time."""
    used = (opinion.answers >= MIN_ANSWERS) & np.isfinite(cells.series["gap"])
    gap, present = np.where(used, cells.series["gap"], 0), opinion.present & used[:, None]
    action = (cells.stance * present).astype(np.float32)
    if cells.conviction is not None:
        action *= np.fmax(cells.conviction, 0, dtype=np.float32)
    count = opinion.answers * used
    mean = row_sum(action) / np.maximum(count, 1)
    apart = (action - mean.astype(np.float32)[:, None]) * present
    columns = (used, count, gap, gap**2, mean, mean * gap, mean**2, np.einsum("ij,ij->i", apart, apart))
    sums = cells.team.recent("residuals", np.stack(columns, axis=-1)).T
    turns, answers, gaps, gaps_2, means, means_gaps, means_2, apart_2 = sums
    own, own_gaps = cells.team.recent("apart", apart), cells.team.recent("apart gaps", apart * gap[:, None])

    centre, agents = ratio(gaps, turns, 0), ratio(answers, turns)
    per_gap = ratio(np.ones(len(gap)), (gaps_2 - centre * gaps).round(9), 0)

    def fitted(level_2: Array, both: Array, slope_2: Array) -> Array:
        explained: Array = ratio(level_2, turns, 0) + (slope_2 - 2 * centre * both + centre**2 * level_2) * per_gap
        return explained

    products = (np.einsum("ij,ij->i", *pair) for pair in ((own, own), (own, own_gaps), (own_gaps, own_gaps)))
    between = np.maximum(means_2 - fitted(means**2, means * means_gaps, means_gaps**2), 0).round(9) * agents
    within = ratio(np.maximum(apart_2 - fitted(*products), 0).round(9), agents - 1)
    doubt = np.exp(Z_99 * np.sqrt(ratio(2 * agents, (agents - 1) * np.maximum(turns - 2, 0))))
    value, low, high = (
        ratio(between * scale - within, between * scale + (agents - 1) * within) for scale in (1, 1 / doubt, doubt)
    )
    return Correlation(value, low, high, agents, turns, "errors")


def detect(cells: Frame, rho: Correlation, description: Description) -> tuple[Array, Detection]:
    """The effective number of agents per turn, NaN where it is unknown, and the alarm."""
    agents = np.where((rho.turns >= MIN_TURNS) & (rho.agents > MIN_ANSWERS - 0.5), rho.agents, np.nan)
    effective, most = effective_agents(agents, rho.value), effective_agents(agents, rho.low)
    level = graded(most < ONE_OPINION, most < ONE_OPINION, lingers=effective < ONE_OPINION)

    def explain(rows: Array, lasted: Array) -> list[str]:
        template = (
            "{agents:.0f} agents amount to {effective:.1f} independent ones (99% interval {least:.1f} to {most:.1f}): "
            f"their {rho.of} correlate at {{rho:.2f}} over {{turns:.0f}} recent {literal(description.turn_word)}s."
        )
        facts = {"agents": agents, "effective": effective, "most": most, "rho": rho.value, "turns": rho.turns}
        least = effective_agents(agents[rows], rho.high[rows])
        return format_messages(
            template, {"least": least, **{name: fact[rows] for name, fact in facts.items()}}, len(rows)
        )

    return effective, Detection("monoculture", cells.team, level, explain)
