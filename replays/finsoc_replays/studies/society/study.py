"""The society study: which parts to run, and their results as one."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from finsoc_engine.errors import InputError, unknown
from finsoc_engine.validation import validated
from finsoc_engine.worlds.society.memory_check import check_memory
from finsoc_engine.worlds.society.params import SocietyParams
from finsoc_replays.output.pages import Page, PageBlock
from finsoc_replays.output.result import Result
from finsoc_replays.stats.factorial import Contrast, EffectSummary
from finsoc_replays.studies.options import StudyOptions
from finsoc_replays.studies.society import acceptance, experiments, extensions, page, published
from finsoc_replays.studies.society.runner import open_runner
from finsoc_replays.studies.society.scaling import AtSize
from finsoc_replays.studies.society.seated_models import SeatedModelsResult, compare_models

PUBLISHED_PARTS = ("boundary", "fixed-count", "interventions", "information", "attacks")
CHECKED_PARTS = (*PUBLISHED_PARTS, "calibration")
PARTS = (*CHECKED_PARTS, "extension", "drivers")
MAX_SEEDS, MAX_WORKERS = 2000, 256
LARGEST = 100_000


@dataclass(repr=False)
class SocietyResult(Result):
    """One field for each part of the study, which is None if that part was not run."""

    seeds: int
    seed: int
    episodes: int = 0
    boundary: experiments.MainSweep | None = None
    fixed_count: list[experiments.Regression] | None = None
    interventions: list[experiments.BoundaryShift] | None = None
    information: list[experiments.Influence] | None = None
    attacks: dict[str, list[AtSize]] | None = None
    calibration: experiments.Calibration | None = None
    extension: extensions.Growth | None = None
    drivers: list[extensions.Growth] | None = None
    contrasts: list[Contrast] = field(default_factory=list)  # of the interventions
    effects: list[EffectSummary] = field(default_factory=list)
    checks: list[acceptance.AcceptanceCheck] = field(default_factory=list)

    def page(self) -> Page:
        blocks: list[PageBlock] = [page.method_note(self.episodes, self.seeds)]
        blocks += page.main_sweep_blocks(self.boundary) if self.boundary else ()
        blocks += page.fixed_count_blocks(self.fixed_count) if self.fixed_count else ()
        blocks += page.interventions_blocks(self.interventions) if self.interventions else ()
        blocks += page.information_blocks(self.information) if self.information else ()
        blocks += page.attacks_blocks(self.attacks) if self.attacks else ()
        blocks += page.calibration_blocks(self.calibration) if self.calibration else ()
        blocks += page.extension_blocks(self.extension) if self.extension else ()
        blocks += page.drivers_blocks(self.drivers) if self.drivers else ()
        blocks += page.checks_blocks(self.checks) if self.checks else ()
        return Page("The society study, beside WolfSociety (arXiv 2609.05591)", blocks)


def society_study(options: StudyOptions) -> SocietyResult | SeatedModelsResult:
    """Find how many harmful agents collapse a society of each size, unstored. Or compare models in its seats."""
    if options.models or options.run is not None:
        return compare_models(options)
    if keys := sorted(options.changes.keys() - {"episodes", "seed"}):
        raise InputError(f"The society study sets its own scenario. It takes {', '.join(keys)} only with a model.")
    parts = options.parts or (CHECKED_PARTS if options.check else PUBLISHED_PARTS)
    seeds = options.changes.get("episodes", acceptance.SEEDS if options.check else published.SEEDS)
    largest = LARGEST if options.largest is None else options.largest
    seed, workers = options.changes.get("seed", 0), 1 if options.workers is None else options.workers
    if seed < 0 or not 1 <= workers <= MAX_WORKERS:
        raise InputError(f"The seed must be 0 or more and the workers 1 to {MAX_WORKERS}, not {seed} and {workers}.")
    _check_request(parts, seeds, largest, options.check, workers)
    result = SocietyResult(seeds, seed)
    with open_runner(seeds, seed, workers) as runner:
        if "boundary" in parts:
            result.boundary = experiments.main_sweep(runner)
            result.checks += acceptance.of_main_sweep(result.boundary)
        if "fixed-count" in parts:
            result.fixed_count = experiments.fixed_count(runner)
            result.checks += acceptance.of_fixed_count(result.fixed_count)
        if "interventions" in parts:
            result.interventions, analysis = experiments.interventions(runner)
            result.contrasts, result.effects = analysis.contrasts, analysis.effects
            result.checks += acceptance.of_interventions(result.interventions)
        if "information" in parts:
            result.information = experiments.information(runner)
            result.checks += acceptance.of_information(result.information)
        if "attacks" in parts:
            result.attacks = experiments.other_attacks(runner)
            result.checks += acceptance.of_attacks(result.attacks)
        if "calibration" in parts:
            result.calibration = experiments.calibration(runner)
            result.checks += acceptance.of_calibration(result.calibration)
        if "extension" in parts:
            result.extension = extensions.extension(runner, largest)
        if "drivers" in parts:
            result.drivers = extensions.drivers(runner, largest)
        result.episodes = runner.episodes
    if not options.check:
        result.checks = []
    return result


def _check_request(parts: Sequence[str], seeds: int, largest: int, check: bool, workers: int) -> None:
    for part in parts:
        if part not in PARTS:
            raise unknown("part", part, PARTS)
    if not 2 <= seeds <= MAX_SEEDS:
        raise InputError(f"The study takes 2 to {MAX_SEEDS:,} seeds a cell, not {seeds:,}.")
    if check and seeds < acceptance.SEEDS:
        raise InputError(f"The acceptance figures are for at least {acceptance.SEEDS} seeds a cell, not {seeds}.")
    if check and not set(parts) & set(CHECKED_PARTS):
        raise InputError(f"Only these parts have acceptance figures: {', '.join(CHECKED_PARTS)}.")
    if {"extension", "drivers"} & set(parts):
        if largest < 2 * extensions.KNEE:
            raise InputError(
                f"An exponent beyond the published {extensions.KNEE:,} agents needs a largest size of at least "
                f"{2 * extensions.KNEE:,}, not {largest:,}."
            )
        heaviest = {"size": largest, "harmful_share": extensions.HIGHEST_PERCENT / 100}
        check_memory(validated(SocietyParams, heaviest, "the study"), workers)
