"""`finsoc reproduce society`: the parts of the study that were asked for, as one result."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from finsoc_engine.crowd.params import SocietyParams
from finsoc_engine.crowd.room import check_room
from finsoc_engine.errors import InputError, unknown
from finsoc_engine.validation import validated
from finsoc_replays.society import acceptance, beyond, experiments, published
from finsoc_replays.society.lab import Progress, open_lab
from finsoc_replays.society.scaling import AtSize

PUBLISHED_PARTS = ("boundary", "fixed-count", "interventions", "information", "attacks")
CHECKED_PARTS = (*PUBLISHED_PARTS, "calibration")
PARTS = (*CHECKED_PARTS, "extension", "drivers")
MOST_SEEDS = 2000


@dataclass
class SocietyStudy:
    """A part that was not run is None."""

    seeds: int
    seed: int
    episodes: int = 0
    boundary: experiments.MainSweep | None = None
    fixed_count: list[experiments.Regression] | None = None
    interventions: list[experiments.Shift] | None = None
    information: list[experiments.Influence] | None = None
    attacks: dict[str, list[AtSize]] | None = None
    calibration: experiments.Calibration | None = None
    extension: beyond.Growth | None = None
    drivers: list[beyond.Growth] | None = None
    checks: list[acceptance.Check] = field(default_factory=list)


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
    with open_lab(seeds, seed, workers, progress) as lab:
        if "boundary" in parts:
            study.boundary = experiments.main_sweep(lab)
            study.checks += acceptance.of_main_sweep(study.boundary)
        if "fixed-count" in parts:
            study.fixed_count = experiments.fixed_count(lab)
            study.checks += acceptance.of_fixed_count(study.fixed_count)
        if "interventions" in parts:
            study.interventions = experiments.interventions(lab)
            study.checks += acceptance.of_interventions(study.interventions)
        if "information" in parts:
            study.information = experiments.information(lab)
            study.checks += acceptance.of_information(study.information)
        if "attacks" in parts:
            study.attacks = experiments.other_attacks(lab)
            study.checks += acceptance.of_attacks(study.attacks)
        if "calibration" in parts:
            study.calibration = experiments.calibration(lab)
            study.checks += acceptance.of_calibration(study.calibration)
        if "extension" in parts:
            study.extension = beyond.extension(lab, largest)
        if "drivers" in parts:
            study.drivers = beyond.drivers(lab, largest)
        study.episodes = lab.episodes
    if not check:
        study.checks = []
    return study


def _refuse_bad_request(parts: Sequence[str], seeds: int, largest: int, check: bool, workers: int) -> None:
    for part in parts:
        if part not in PARTS:
            raise unknown("part", part, PARTS)
    if not 2 <= seeds <= MOST_SEEDS:
        raise InputError(f"The study takes 2 to {MOST_SEEDS:,} seeds a cell, not {seeds:,}.")
    if check and seeds < acceptance.SEEDS:
        raise InputError(f"The acceptance figures are for at least {acceptance.SEEDS} seeds a cell, not {seeds}.")
    if check and not set(parts) & set(CHECKED_PARTS):
        raise InputError(f"Only these parts have acceptance figures: {', '.join(CHECKED_PARTS)}.")
    if {"extension", "drivers"} & set(parts):
        if largest < 2 * beyond.KNEE:
            raise InputError(
                f"An exponent beyond the published {beyond.KNEE:,} agents needs a largest size of at least "
                f"{2 * beyond.KNEE:,}, not {largest:,}."
            )
        heaviest = {"size": largest, "harmful_share": beyond.HIGHEST_PERCENT / 100}
        check_room(validated(SocietyParams, heaviest, "the study"), workers)
