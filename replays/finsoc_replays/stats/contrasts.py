"""95% intervals of the difference between two samples, some of whose episodes may share their draws."""

from math import sqrt

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_replays.stats.intervals import Z95, student, wilson

Pairs = tuple[Array, Array]  # the places, in each side, of the episodes that share their draws


def _correlation(a: Array, b: Array, pairs: Pairs | None, shrink: float = 0) -> float:
    """The correlation of the two sides' means. A positive covariance is reduced by `shrink` / pairs."""
    if pairs is None or len(pairs[0]) < 2:
        return 0.0
    first, second = a[pairs[0]], b[pairs[1]]
    if not (first.std() and second.std()):
        return 0.0
    covariance = float(np.cov(first, second, ddof=0)[0, 1])
    if covariance > 0:
        covariance = max(covariance - shrink / len(first), 0)
    return float(covariance / (first.std() * second.std()) * len(first) / sqrt(len(a) * len(b)))


def _combined(first: float, second: float, correlation: float) -> float:
    return sqrt(max(0, first**2 - 2 * correlation * first * second + second**2))


def proportions_margin(a: Array, b: Array, pairs: Pairs | None) -> tuple[float, float]:
    """Return the margins below and above the difference of proportions b − a, by Newcombe's method."""
    (low_a, high_a), (low_b, high_b) = wilson(a.sum(), len(a)), wilson(b.sum(), len(b))
    # Shrunk toward zero, without which equal outcomes in every pair would give an interval of no width.
    phi = _correlation(a, b, pairs, shrink=0.5)
    return _combined(b.mean() - low_b, high_a - a.mean(), phi), _combined(high_b - b.mean(), a.mean() - low_a, phi)


def paired_interval(a: Array, b: Array, binary: bool) -> tuple[float, float] | None:
    """Return the 95% interval of the mean of b − a over pairs, or None if they say nothing of its spread.

    Paired forks often end alike, so a few may show none of the differences that can occur. One difference in each
    direction is therefore added: for proportions of size 1, as Bonett and Price do, and else of their range.
    """
    differences = b - a
    if binary:
        padded, quantile = np.append(differences, [-1, 1]), Z95
    elif len(a) > 1 and (size := float(np.ptp(differences).round(12) or max(np.ptp(a), np.ptp(b)).round(12))):
        padded, quantile = np.append(differences, differences.mean() + np.array([-size, size])), student(len(a) - 1)
    else:
        return None
    mean, margin = float(padded.mean()), quantile * float(padded.std()) / sqrt(len(padded))
    return (max(mean - margin, -1.0), min(mean + margin, 1.0)) if binary else (mean - margin, mean + margin)


def means_margin(a: Array, b: Array, pairs: Pairs | None) -> tuple[float, float]:
    """Return the margins below and above the difference of means b − a, by Student's method."""
    error_a, error_b = (float(side.std(ddof=1)) / sqrt(len(side)) for side in (a, b))
    margin = student(min(len(a), len(b)) - 1) * _combined(error_a, error_b, _correlation(a, b, pairs))
    return margin, margin
