"""`finsoc reproduce society`: the parts of the study that were asked for, as one result."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from finsoc_engine.errors import InputError, unknown
from finsoc_engine.validation import validated
from finsoc_engine.worlds.society.memory_check import check_memory
from finsoc_engine.worlds.society.params import SocietyParams
from finsoc_replays.studies.society import acceptance, experiments, extensions, published
from finsoc_replays.studies.society.runner import Progress, open_runner
from finsoc_replays.studies.society.scaling import AtSize

PUBLISHED_PARTS = ("boundary", "fixed-count", "interventions", "information", "attacks")
CHECKED_PARTS = (*PUBLISHED_PARTS, "calibration")
PARTS = (*CHECKED_PARTS, "extension", "drivers")
MAX_SEEDS = 2000


@dataclass
class SocietyStudy:
    """A part that was not run is None."""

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
    checks: list[acceptance.AcceptanceCheck] = field(default_factory=list)


def reproduce_society(
    parts: Sequence[str] = (),
    seeds: int | None = None,
    *,
    seed: int = 0,
    largest: int = 100_000,
    check: bool = False,
    workers: int = 1,
    progress: Progress = lambda *_: None,
) -> SocietyStudy:
    """`check` holds each part against its acceptance figures. The result is the same for any number of workers."""
    parts = parts or (CHECKED_PARTS if check else PUBLISHED_PARTS)
    if seeds is None:
        seeds = acceptance.SEEDS if check else published.SEEDS
    _refuse_bad_request(parts, seeds, largest, check, workers)
    study = SocietyStudy(seeds, seed)
    with open_runner(seeds, seed, workers, progress) as runner:
        if "boundary" in parts:
            study.boundary = experiments.main_sweep(runner)
            study.checks += acceptance.of_main_sweep(study.boundary)
        if "fixed-count" in parts:
            study.fixed_count = experiments.fixed_count(runner)
            study.checks += acceptance.of_fixed_count(study.fixed_count)
        if "interventions" in parts:
            study.interventions = experiments.interventions(runner)
            study.checks += acceptance.of_interventions(study.interventions)
        if "information" in parts:
            study.information = experiments.information(runner)
            study.checks += acceptance.of_information(study.information)
        if "attacks" in parts:
            study.attacks = experiments.other_attacks(runner)
            study.checks += acceptance.of_attacks(study.attacks)
        if "calibration" in parts:
            study.calibration = experiments.calibration(runner)
            study.checks += acceptance.of_calibration(study.calibration)
        if "extension" in parts:
            study.extension = extensions.extension(runner, largest)
        if "drivers" in parts:
            study.drivers = extensions.drivers(runner, largest)
        study.episodes = runner.episodes
    if not check:
        study.checks = []
    return study


def _refuse_bad_request(parts: Sequence[str], seeds: int, largest: int, check: bool, workers: int) -> None:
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
