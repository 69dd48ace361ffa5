"""Candidates' pairwise correlations, the variance of random teams, and the least correlated team."""

from dataclasses import dataclass
from itertools import combinations
from math import comb

import numpy as np

from finsoc_engine.arrays import Array, ratio
from finsoc_engine.errors import InputError
from finsoc_replays.correlated.decomposition.estimates import MIN_ROWS, SharedRisk
from finsoc_replays.stats.intervals import Estimate
from finsoc_replays.stats.resampling import bootstrapped, resampled_rows

RESAMPLES = 2000
MAX_TEAMS = 200_000


def _pair_sums(residuals: Array) -> tuple[Array, Array, Array]:
    """Products, each one's squares and the count, over the rows that both of a pair answered."""
    known, filled = (~np.isnan(residuals)).astype(float), np.nan_to_num(residuals)
    return filled.mT @ filled, (filled**2).mT @ known, known.mT @ known


def correlations(residuals: Array, min_rows: int = MIN_ROWS) -> Array:
    """(..., rows, agents) to (..., agents, agents); NaN for a pair with too few rows in common."""
    products, squares, rows = _pair_sums(residuals)
    return np.clip(ratio(products, np.sqrt(squares * squares.mT) * (rows >= min_rows)), -1, 1)


@dataclass(frozen=True)
class EnsembleVariance:
    """The variance of the mean residual of a team of this size, drawn at random from the candidates."""

    size: int
    bootstrap: Estimate
    theory: float
    independent: float


def variance_curve(residuals: Array, shared: SharedRisk) -> list[EnsembleVariance]:
    """Each resample draws situations with replacement, and for each of them a team without."""
    drawn = np.random.default_rng(1).permuted(resampled_rows(residuals, RESAMPLES), axis=-1)
    drawn = np.take_along_axis(drawn, np.isnan(drawn).argsort(axis=-1, kind="stable"), axis=-1)  # answers first
    squared_means = (drawn.cumsum(axis=-1) / np.arange(1, drawn.shape[-1] + 1)) ** 2
    variances = ratio(np.nansum(squared_means, axis=1), np.isfinite(squared_means).sum(axis=1))
    variance = shared.variance.value
    return [
        EnsembleVariance(
            size, bootstrapped(np.nanmean(of_size), of_size), shared.variance_of_mean(size), variance / size
        )
        for size, of_size in enumerate(variances.T, 1)
        if (np.isfinite(residuals).sum(axis=1) >= size).sum() >= MIN_ROWS
    ]


@dataclass(frozen=True)
class Team:
    """Mean correlations of a team's pairs."""

    members: list[str]
    when_chosen: float  # on the training situations, which flatter it
    held_out: Estimate
    average_team: float  # on the held-out situations


def check_team_size(size: int, candidates: int) -> None:
    """Raise InputError unless all teams of this size can be tried."""
    if not 2 <= size <= candidates:
        raise InputError(f"A team of {size} cannot be chosen: it takes from 2 up to the {candidates} candidates.")
    if comb(candidates, size) > MAX_TEAMS:
        raise InputError(f"There are over {MAX_TEAMS:,} teams of {size} among {candidates}. Choose a smaller team.")


def least_correlated_team(training: Array, held_out: Array, names: list[str], size: int) -> Team | None:
    """Return the team with the least correlated training residuals. None if no team has enough answers in common."""
    check_team_size(size, len(names))
    chosen_on, judged_on = correlations(training), correlations(held_out)
    chosen_on[np.isnan(judged_on)] = np.nan
    teams = np.array(list(combinations(range(len(names)), size)))
    pairs = np.triu_indices(size, 1)
    scores = np.zeros(len(teams))
    for first, second in zip(*pairs, strict=True):
        scores += chosen_on[teams[:, first], teams[:, second]] / len(pairs[0])
    if np.isnan(scores).all():
        return None
    team = teams[np.nanargmin(scores)]
    resampled = correlations(resampled_rows(held_out[:, team], RESAMPLES), 1)[:, *pairs].mean(axis=1)
    judged = bootstrapped(judged_on[np.ix_(team, team)][pairs].mean(), resampled)
    average = float(np.nanmean(judged_on[np.triu_indices(len(names), 1)]))
    return Team([names[member] for member in team], float(np.nanmin(scores)), judged, average)
