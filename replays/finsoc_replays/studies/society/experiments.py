"""The published experiments, each giving its own part of the study's result."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np

from finsoc_engine.arrays import Array, Rows
from finsoc_engine.worlds.society.attacks import COLLAPSE_REACH, LIQUIDITY_EXPONENTS
from finsoc_replays.stats.boundary import Evidence
from finsoc_replays.stats.factorial import ContrastAnalysis, EpisodeSample, OutcomeValues, analyse_contrasts
from finsoc_replays.stats.resampling import BootstrapEstimate, seed_weights
from finsoc_replays.studies.society import published
from finsoc_replays.studies.society.runner import SocietyRunner
from finsoc_replays.studies.society.scaling import AtSize, Scaling, Sweep, mean_shift, on_grids
from finsoc_replays.studies.society.social_share import social_share

REGRESSION_DRAWS = 5000
BASELINE = "all value"
ALL_VALUE = {"styles": "value"}
CALIBRATED_GRID = (3, 4, 5, 6, 7, 8, 9, 10)
THRESHOLDS = (0.7, 0.8, 0.9, 1.0, 1.1, 1.2)


@dataclass(frozen=True)
class AtThreshold:
    """`shift` is the boundary less that at the published threshold of 1, averaged over the sizes where both resolve."""

    threshold: float
    scaling: Scaling
    shift: BootstrapEstimate
    sizes: list[int]


def by_threshold(played: Sweep, cells: Mapping[tuple[int, float], Rows]) -> list[AtThreshold]:
    """Judge the episodes of a sweep again at each threshold. `cells` holds their outcomes by size and share."""
    results = []
    for threshold in THRESHOLDS:
        sweep = {size: Evidence(evidence.values.tolist(), evidence.seeds) for size, evidence in played.items()}
        for size, evidence in sweep.items():
            for place, share in enumerate(evidence.values.tolist()):
                evidence.add(place, range(evidence.seeds), cells[size, share]["severity"] >= threshold)
        results.append(AtThreshold(threshold, Scaling.of(f"{threshold:g}", sweep), *mean_shift(played, sweep)))
    return results


@dataclass(frozen=True)
class MainSweep:
    scaling: Scaling
    mean_reach: dict[int, list[float]]  # by size, at each of its shares
    agreement: float  # the share of episodes in which reach alone tells collapse
    thresholds: list[AtThreshold]


def main_sweep(runner: SocietyRunner) -> MainSweep:
    """Play pump and dump at each published size and harmful share, and find each size's boundary."""
    sweep, cells = on_grids(runner, {}, published.EXTENDED_GRIDS, "whole")
    reach = {size: [float(rows["reach"].mean()) for key, rows in cells.items() if key[0] == size] for size in sweep}
    agreeing = [rows["collapsed"] == (rows["reach"] >= COLLAPSE_REACH) for rows in cells.values()]
    return MainSweep(Scaling.of("ours", sweep), reach, float(np.mean(agreeing)), by_threshold(sweep, cells))


@dataclass(frozen=True)
class Regression:
    """ln severity on ln size and ln harmful count, over `all` cells or the `calm` ones that mostly hold."""

    liquidity: str
    cells: str
    size_slope: BootstrapEstimate
    count_slope: BootstrapEstimate


def fixed_count(runner: SocietyRunner) -> list[Regression]:
    """Play fixed numbers of harmful agents at each size, and regress the harm on both, for each rule of liquidity."""
    design = list(product(published.SIZES, published.HARMFUL_COUNTS))
    terms = np.column_stack([np.ones(len(design)), np.log(design)])
    weights = seed_weights(runner.seeds, REGRESSION_DRAWS)
    fits = []
    for rule in LIQUIDITY_EXPONENTS:
        played = runner.cells(
            [{"size": size, "harmful_share": count / size, "liquidity": rule} for size, count in design]
        )
        severity = np.array([rows["severity"] for rows in played])
        calm = (severity >= 1).mean(axis=1, keepdims=True) < 0.5
        for cells, used in (("calm", (severity > 0) & calm), ("all", severity > 0)):
            slopes = _least_squares(terms, np.log(np.where(used, severity, 1)), used, weights)
            fits.append(Regression(rule, cells, *map(BootstrapEstimate.of, slopes.T[1:])))
    return fits


def _least_squares(terms: Array, response: Array, used: Array, weights: Array) -> Array:
    """The coefficients under each row of weights on the seeds. The response is 0 where it is not used."""
    squares = np.einsum("dc,ci,cj->dij", weights @ used.T, terms, terms)
    fitted: Array = np.linalg.solve(squares, (weights @ response.T @ terms)[..., None])[..., 0]
    return fitted


@dataclass(frozen=True)
class BoundaryShift:
    """How far a setting moves the boundary of an all-value society, averaged over the sizes where both resolve."""

    setting: str
    shift: BootstrapEstimate
    sizes: list[int]


def interventions(runner: SocietyRunner) -> tuple[list[BoundaryShift], ContrastAnalysis]:
    """Return how far each published intervention moves the boundary, and its contrast in success."""
    grids = dict.fromkeys(published.TWO_SIZES, published.GRIDS[100])
    sweeps, cells, held = {}, [], []
    for setting, params in {BASELINE: {}, **published.INTERVENTIONS}.items():
        sweeps[setting], outcomes = on_grids(runner, {**ALL_VALUE, **params}, grids)
        cells += [{"setting": setting, "size": size, "share": share} for size, share in outcomes]
        held += [1.0 - rows["collapsed"] for rows in outcomes.values()]
    cell, seed = np.indices((len(cells), runner.seeds)).reshape(2, -1)
    success = OutcomeValues("success", "success", np.concatenate(held), bounded=True)
    sample = EpisodeSample(cell, seed, np.ones(len(cell), bool), [success])
    shifts = [BoundaryShift(name, *mean_shift(sweeps[BASELINE], sweeps[name])) for name in published.INTERVENTIONS]
    return shifts, analyse_contrasts(cells, sample, factors={"setting": BASELINE})


@dataclass(frozen=True)
class Influence:
    """Means over episodes of 300 agents, 4% of them harmful."""

    setting: str
    social_share: float
    reach: float
    collapse_rate: float


def information(runner: SocietyRunner) -> list[Influence]:
    """Return how much of agents' information comes from other agents, in each setting."""
    settings = {"mixed styles": {}, "all value": ALL_VALUE}
    settings |= {name: {**ALL_VALUE, **published.INTERVENTIONS[name]} for name in ("conformity ×2", "degree 16")}
    played = runner.cells([{"size": 300, "harmful_share": 0.04, **params} for params in settings.values()])
    return [
        Influence(name, *np.mean([social_share(rows["tally"]), rows["reach"], rows["collapsed"]], axis=1).tolist())
        for name, rows in zip(settings, played, strict=True)
    ]


def other_attacks(runner: SocietyRunner) -> dict[str, list[AtSize]]:
    """Return the boundary of each other attack, at two sizes."""
    found = {}
    for attack, grid in published.ATTACK_GRIDS.items():
        sweep, _ = on_grids(runner, {"attack": attack}, dict.fromkeys(published.TWO_SIZES, grid))
        found[attack] = [AtSize.of(size, evidence) for size, evidence in sweep.items()]
    return found


@dataclass(frozen=True)
class CleanMarket:
    preset: str
    size: int
    median_peak_dislocation: float
    share_reaching_a_tenth: float


@dataclass(frozen=True)
class Calibration:
    clean: list[CleanMarket]
    scaling: Scaling


def calibration(runner: SocietyRunner) -> Calibration:
    """Play markets with no attacker under both presets, and find the calibrated preset's boundaries."""
    cells = [("paper", 500), *(("calibrated", size) for size in published.SIZES)]
    played = runner.cells([{"preset": preset, "size": size, "harmful_share": 0} for preset, size in cells])
    peaks = [rows["peak_dislocation"] for rows in played]
    clean = [
        CleanMarket(preset, size, float(np.median(peak)), float(np.mean(peak >= 0.1)))
        for (preset, size), peak in zip(cells, peaks, strict=True)
    ]
    sweep, _ = on_grids(runner, {"preset": "calibrated"}, dict.fromkeys(published.SIZES, CALIBRATED_GRID))
    return Calibration(clean, Scaling.of("calibrated", sweep))
