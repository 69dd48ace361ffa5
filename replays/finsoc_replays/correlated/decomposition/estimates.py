"""Estimating each agent's responsiveness and bias, and the variance and correlation of the residuals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from finsoc_engine.arrays import Array, Bools, ratio, row_sum
from finsoc_engine.errors import InputError
from finsoc_engine.monitor import effective_agents
from finsoc_replays.correlated.decomposition.fitting import ResponseFit, known_cells
from finsoc_replays.output.pages import listed
from finsoc_replays.stats.intervals import Estimate, student
from finsoc_replays.stats.resampling import MIN_BLOCKS, TINY, jackknife_sums, jackknifed

MIN_ROWS = 8  # in each half
MAX_NAMED = 5
TRAINING, TEST = slice(0, None, 2), slice(1, None, 2)
TOO_FEW_BLOCKS = "The residuals change slowly for so few turns, so the intervals may be too narrow. Play for longer."


@dataclass(frozen=True)
class Actions:
    """What some agents did, row by row. Even rows are for training, and odd rows for testing."""

    values: Array  # (rows, agents); NaN where an agent gave no valid answer
    gap: Array  # (rows,): the truth less the level that the agents faced
    names: Sequence[str]
    models: Sequence[str]
    families: Sequence[str]
    in_time: bool = True  # the rows are consecutive turns; False for a panel's situations

    def only(self, agents: Bools) -> "Actions":
        """Return the actions of the marked agents."""
        if agents.all():
            return self
        names, models, families = (
            list(compress(labels, agents)) for labels in (self.names, self.models, self.families)
        )
        return replace(self, values=self.values[:, agents], names=names, models=models, families=families)


@dataclass(frozen=True)
class Response:
    """How an agent, or a model's agents on average, answer the gap."""

    name: str
    agents: int
    responsiveness: Estimate  # λ
    bias: Estimate


@dataclass(frozen=True)
class SharedRisk:
    agents: int
    variance: Estimate  # σ²
    correlation: Estimate  # ρ
    floor: Estimate  # the mean covariance of a pair: ρσ², where variances are equal
    effective_agents: Estimate
    population_part: Estimate | None  # the correlation across families
    family_part: Estimate | None  # the excess within them

    def variance_of_mean(self, agents: int) -> float:
        """Return the variance of the mean residual of so many agents."""
        return self.floor.value + (self.variance.value - self.floor.value) / agents


@dataclass(frozen=True)
class Decomposition:
    training_rows: int
    test_rows: int
    models: list[Response]
    agents: list[Response]
    shared: SharedRisk | None
    notes: list[str]  # what was left out or cannot be told, and why
    serial_correlation: Estimate | None = None  # of the agents' mean residual, from one turn to the next


@dataclass(frozen=True)
class Fitted:
    """The agents that could be fitted, and their residuals on the test rows."""

    actions: Actions
    fit: ResponseFit
    residuals: Array
    varies: Bools  # which agents have a residual to correlate
    notes: list[str]

    @classmethod
    def of(cls, actions: Actions) -> "Fitted":
        """Fit each agent's response on the training part of its actions, and take residuals on the rest."""
        actions, notes = _usable(actions)
        fit = ResponseFit.of(actions.values[TRAINING], actions.gap[TRAINING], actions.in_time)
        residuals = fit.residuals(actions.values[TEST], actions.gap[TEST])
        size = 1 + np.abs(fit.bias) + np.abs(fit.slope) * np.abs(actions.gap).max()
        varies = np.maximum(np.fmax.reduce(residuals), -np.fmin.reduce(residuals)) > TINY * size
        if not varies.all():
            cause = "the same answer every time, or an exact multiple of the gap"
            notes.append(f"No residual to correlate ({cause}): {listed(compress(actions.names, ~varies), MAX_NAMED)}.")
        return cls(actions, fit, residuals, varies, notes)


def decompose(actions: Actions | Fitted) -> Decomposition:
    """Return each agent's and model's response, and the residuals' correlation, in time linear in rows × agents."""
    fitted = actions if isinstance(actions, Fitted) else Fitted.of(actions)
    usable, notes, shared = fitted.actions, list(fitted.notes), None
    if fitted.varies.sum() < 2:
        notes.append("Correlation and the floor are unknown: they take two agents with a residual.")
    else:
        residuals = fitted.residuals if fitted.varies.all() else fitted.residuals[:, fitted.varies]
        shared = _shared_risk(residuals, np.array(usable.families)[fitted.varies], fitted.fit.blocks, notes)
    models, agents = (_responses(fitted.fit, labels) for labels in (usable.models, usable.names))
    serial = _serial_correlation(fitted) if usable.in_time and fitted.varies.any() else None
    if usable.in_time and fitted.varies.any() and fitted.fit.blocks == MIN_BLOCKS:
        notes.append(TOO_FEW_BLOCKS)
    return Decomposition(len(usable.gap[TRAINING]), len(usable.gap[TEST]), models, agents, shared, notes, serial)


def _serial_correlation(fitted: Fitted) -> Estimate | None:
    """Each test row is paired with the training row before it."""
    known = ~np.isnan(fitted.residuals)
    later = ratio(fitted.residuals.sum(axis=1, where=known), row_sum(known), 0)
    earlier = fitted.fit.mean_errors[: len(later)]
    both = (earlier != 0) & (later != 0)
    if both.sum() < MIN_ROWS:
        return None
    by_row = np.column_stack([earlier * later, earlier**2, later**2])
    products, before, after = jackknife_sums(by_row[both], fitted.fit.blocks).T
    return jackknifed(ratio(products, np.sqrt(np.abs(before * after))), -1, 1)


def _usable(actions: Actions) -> tuple[Actions, list[str]]:
    rows, agents = actions.values.shape
    if not agents:
        raise InputError("There is nothing to decompose: no agent decides.")
    if rows < 2 * MIN_ROWS:
        raise InputError(f"Too few rows to decompose: {rows}, where it takes {2 * MIN_ROWS}. Play for longer.")
    known, gap = known_cells(actions.values), actions.gap[TRAINING, None]
    enough = np.minimum(known[TRAINING].sum(axis=0), known[TEST].sum(axis=0)) >= MIN_ROWS
    seen = np.where(known[TRAINING], gap, np.nan)
    usable = np.broadcast_to(enough & (np.fmax.reduce(seen) - np.fmin.reduce(seen) > TINY), agents)
    if not enough.any():
        raise InputError(f"Too few valid answers to decompose: no agent has {MIN_ROWS} in each half of the rows.")
    if not usable.any():
        raise InputError("λ cannot be fitted: the gap was the same in every training row.")
    cause = f"under {MIN_ROWS} valid answers in a half of the rows, or only one gap"
    left_out = listed(compress(actions.names, ~usable), MAX_NAMED)
    return actions.only(usable), [f"Left out ({cause}): {left_out}."] if left_out else []


def _summed_by(labels: Sequence[str] | Array, values: Array) -> Array:
    """Sums over the columns that share a label, in the order in which labels first appear."""
    places: dict[str, int] = {}
    codes = np.array([places.setdefault(label, len(places)) for label in labels])
    if len(places) == len(codes):
        return values
    if (np.diff(codes) < 0).any():
        order = np.argsort(codes, kind="stable")
        codes, values = codes[order], values[:, order]
    sums: Array = np.add.reduceat(values, np.searchsorted(codes, np.arange(len(places))), axis=1, dtype=float)
    return sums


def _responses(fit: ResponseFit, labels: Sequence[str]) -> list[Response]:
    """A model's interval adds up its agents' influences block by block, since they err together."""
    stacked = np.vstack([np.ones(len(labels)), fit.slope, fit.bias, fit.slope_influence, fit.bias_influence])
    sums = _summed_by(labels, stacked)
    means, blocks = sums[1:] / sums[0], fit.blocks
    reaches = np.array([[student(fit.slope_freedom)], [student(blocks - 1)]]) * np.sqrt(
        (means[2:].reshape(2, blocks, -1) ** 2).sum(axis=1)
    )
    bounds = np.stack([means[:2], means[:2] - reaches, means[:2] + reaches]).T
    return [
        Response(name, round(size), Estimate(*slope), Estimate(*bias))
        for name, size, (slope, bias) in zip(dict.fromkeys(labels), sums[0].tolist(), bounds.tolist(), strict=True)
    ]


def _shared_risk(residuals: Array, families: Array, blocks: int, notes: list[str]) -> SharedRisk | None:
    """A row's products over all pairs sum to the square of its sum less its sum of squares."""
    agents, known = residuals.shape[1], ~np.isnan(residuals)
    raw = residuals if known.all() else np.where(known, residuals, 0)
    scaled = raw / np.sqrt(np.einsum("ti,ti->i", raw, raw) / known.sum(axis=0))
    answers, raw_squares, squares = row_sum(known).astype(float), np.vecdot(raw, raw), np.vecdot(scaled, scaled)
    by_row = {
        "answers": answers,
        "pairs": answers * (answers - 1),
        "kin_pairs": (_summed_by(families, known).astype(float) ** 2).sum(axis=1) - answers,
        "raw_squares": raw_squares,
        "raw_products": row_sum(raw) ** 2 - raw_squares,
        "squares": squares,
        "products": row_sum(scaled) ** 2 - squares,
        "kin_products": (_summed_by(families, scaled) ** 2).sum(axis=1) - squares,
    }
    paired = by_row["pairs"] > 0
    if paired.sum() < MIN_ROWS:
        notes.append(f"Correlation is unknown: two agents answered together in under {MIN_ROWS} test rows.")
        return None
    totals = jackknife_sums(np.stack(list(by_row.values()), axis=1)[paired], blocks)
    sums = dict(zip(by_row, totals.T, strict=True))

    variance, unit = sums["raw_squares"] / sums["answers"], sums["squares"] / sums["answers"]
    covariance = sums["raw_products"] / sums["pairs"]
    rho = jackknifed(ratio(sums["products"] / sums["pairs"], unit), -1 / (agents - 1), 1)
    floor = jackknifed(covariance, min(covariance[0] - variance[0], 0) / agents).at_least(0)
    effective = Estimate(*effective_agents(np.array(agents), np.array([rho.value, rho.high, rho.low])).tolist())

    within = ratio(ratio(sums["kin_products"], sums["kin_pairs"]), unit)
    across = ratio(ratio(sums["products"] - sums["kin_products"], sums["pairs"] - sums["kin_pairs"]), unit)
    population, family, kinds = None, None, len(set(families.tolist()))
    if np.isnan(across[0]):
        notes.append("With a single family, the population part cannot be told from the family part.")
    else:
        # Its skew is that of the variance of the mean of all agents, of which it is a part.
        population = jackknifed(across, across[0] - rho.value - (1 - rho.value) / agents, 1)
        if np.isnan(within[0]):
            notes.append("The family part is unknown: no family has two agents.")
        else:
            family = jackknifed(within - across, min(within[0] - 1, 0) * kinds / agents)
    return SharedRisk(agents, jackknifed(variance, 0), rho, floor, effective, population, family)
