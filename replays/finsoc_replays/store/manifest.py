"""A run's manifest: all that a list of runs needs, and all that names the numbers in its parts."""

import json
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal
from weakref import WeakValueDictionary

import numpy as np
from pydantic import AwareDatetime, Field, ValidationError, field_validator
from pydantic_core import to_json
from typing_extensions import TypedDict

from finsoc_engine.arrays import Array
from finsoc_engine.description import Description, Frozen
from finsoc_engine.description_checks import description_errors
from finsoc_engine.draws import Draws
from finsoc_engine.errors import FinsocError
from finsoc_engine.scenario import Scenario
from finsoc_engine.schema import FORECAST_VERSION, MONITOR_VERSION
from finsoc_engine.validation import first_error
from finsoc_replays.store.files import read_file, replace_file
from finsoc_replays.store.numbering import EpisodeNumbering

FORMAT = 2
FILE_NAME = "manifest.json"
MAX_FILE_BYTES = 200_000_000
MAX_EPISODES = 2**31 - 1
MAX_SEATS = 5_000_000  # over cells that seat their agents differently, since a query names them all

Status = Literal["running", "complete", "interrupted"]

_FUNDING_WORLDS = ("bank-run", "rollover", "crowdfunding")
_DESCRIPTIONS: WeakValueDictionary[bytes, Description] = WeakValueDictionary()


class DamagedRunError(FinsocError):
    """A run, or a part of one, cannot be read."""


class Totals(TypedDict, total=False):
    """Counts over a run's rows, which the writer keeps up to date."""

    episodes: int
    invalid: int
    judged: int  # valid episodes that can succeed or fail
    successes: int
    alarms: int
    level: str | None
    calls: int  # without those that were reused
    unpriced: int
    cost: float  # of the priced calls
    spark: list[float]  # a sample of the first episode's main series


class Cell(Frozen):
    """One set-up within a run. A plain run has one; a sweep has one for each combination of values."""

    description: Description
    scenario: Scenario | None = None  # an imported log has none
    rules_version: int | None = None
    values: dict[str, Any] = Field(default_factory=dict)

    @field_validator("description", mode="wrap")
    @classmethod
    def _shared(cls, given: object, validate: Callable[[object], Description]) -> Description:
        """Most of a manifest is its descriptions, and most of those in a store are alike."""
        if isinstance(given, Description):
            return given
        text = to_json(given)
        if (description := _DESCRIPTIONS.get(text)) is None:
            if problem := next(description_errors(description := validate(given)), None):
                raise ValueError(problem)
            _DESCRIPTIONS[text] = description
        return description


def too_many_seats(descriptions: list[Description]) -> bool:
    """Return whether the distinct sets of agents in these descriptions add up to more than MAX_SEATS."""
    return (
        sum(description.seat_count for description in descriptions) > MAX_SEATS
        and sum({description.wording: description.seat_count for description in descriptions}.values()) > MAX_SEATS
    )


@cache
def current_versions() -> dict[str, str]:
    """Return the versions of the code and libraries that a new run depends on."""
    libraries = {name: version(name) for name in ("finsoc", "duckdb", "numpy")}
    return libraries | {"monitor": MONITOR_VERSION, "forecast": FORECAST_VERSION}


class Manifest(Frozen):
    """What a run is and how far it got, as its manifest.json says."""

    format: int = FORMAT
    name: str
    kind: str = "run"  # the command that made it
    created: AwareDatetime = Field(default_factory=lambda: datetime.now(UTC))
    versions: dict[str, str] = Field(default_factory=current_versions)
    status: Status = "running"
    reason: str = ""  # why it stopped short
    episodes: int = Field(ge=0, le=MAX_EPISODES)  # planned, over all cells
    cells: tuple[Cell, ...] = Field(min_length=1)
    summary: Totals = Field(default_factory=lambda: Totals())
    details: dict[str, Any] = Field(default_factory=dict)  # whatever its kind needs

    @field_validator("cells")
    @classmethod
    def _nameable(cls, cells: tuple[Cell, ...]) -> tuple[Cell, ...]:
        if too_many_seats([cell.description for cell in cells]):
            raise ValueError(f"they have over {MAX_SEATS:,} different seats")
        return cells

    @property
    def has_episodes(self) -> bool:
        """False for a run of probes or labels, whose `episode` only numbers the questions."""
        return self.kind not in ("probe", "label")

    @property
    def numbering(self) -> EpisodeNumbering:
        """Converts between the run's episodes, and its cells and replicates."""
        return EpisodeNumbering(len(self.cells))

    def cell_of(self, episode: int) -> Cell:
        """Return the cell that an episode belongs to."""
        return self.cells[self.numbering.cell(episode)]

    def draw_keys(self, episodes: Array) -> Array:
        """For each episode, a number that is equal for those of any cell or run that share its random draws."""
        replicates = self.numbering.replicate(episodes)
        keys = np.zeros(len(episodes), np.uint64)
        for cell, rows in self.numbering.by_cell(episodes).items():
            scenario = self.cells[cell].scenario
            keys[rows] = Draws.of(scenario.seed if scenario else 0, replicates[rows]).past
        return keys

    @property
    def world(self) -> str | None:
        scenario = self.cells[0].scenario
        return scenario.world if scenario else None

    @property
    def has_other_forecast(self) -> bool:
        """Whether its `forecast` and `cascade` alarms come from another version than this finsoc's."""
        has_one = any(series.name == "forecast" for cell in self.cells for series in cell.description.series)
        return has_one and self.versions.get("forecast", "1") != FORECAST_VERSION

    @property
    def study(self) -> str | None:
        """The name of the study that `reproduce` made this run for."""
        return self.details.get("study")

    def save(self, folder: Path) -> None:
        """Replace the manifest in a run's folder, atomically."""
        replace_file(folder / FILE_NAME, self.model_dump_json().encode())

    @classmethod
    def parse(cls, content: bytes, folder: Path) -> "Manifest":
        """Return the manifest of the run in `folder`, of any format up to FORMAT. Raises DamagedRunError."""
        try:
            keys = json.loads(content)
            if keys["format"] > FORMAT:
                raise DamagedRunError(
                    f"Run {folder.name} has store format {keys['format']}, and this finsoc reads up to "
                    f"{FORMAT}. Upgrade finsoc to open it."
                )
            manifest = cls.model_validate(keys)
            return _with_answer(_with_failure_events(_with_study(manifest))) if manifest.format == 1 else manifest
        except ValidationError as error:
            problem = first_error(error)
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            problem = str(error)
        raise _damaged(folder, problem)


def read_manifest(folder: Path) -> bytes:
    """Return the content of a run's manifest. Raises DamagedRunError if it cannot be read."""
    try:
        return read_file(folder / FILE_NAME, MAX_FILE_BYTES)
    except OSError as error:
        raise _damaged(folder, error.strerror) from None


def _damaged(folder: Path, problem: str | None) -> DamagedRunError:
    return DamagedRunError(f"Run {folder.name} has a damaged {FILE_NAME} ({problem}).")


def _with_study(manifest: Manifest) -> Manifest:
    """Add `details.study` to a manifest of format 1, which marked a study's run only by its name."""
    is_fragility = manifest.name == "fragility" and manifest.world in _FUNDING_WORLDS
    if not (is_fragility or manifest.kind == "study"):
        return manifest
    return manifest.model_copy(update={"details": manifest.details | {"study": manifest.name.removesuffix("-study")}})


def _with_answer(manifest: Manifest) -> Manifest:
    """Add `params.answer` to a manifest of format 1, so that its parameters equal those of a new run."""

    def filled(cell: Cell) -> Cell:
        if not cell.scenario or cell.scenario.world not in _FUNDING_WORLDS:
            return cell
        params = {"regime": "stable", "answer": "probability"} | cell.scenario.params
        return cell.model_copy(update={"scenario": cell.scenario.model_copy(update={"params": params})})

    return manifest.model_copy(update={"cells": tuple(map(filled, manifest.cells))})


def _with_failure_events(manifest: Manifest) -> Manifest:
    """Add `EventKind.is_failure` to a manifest of format 1."""
    failures = {"rollover": "default", "society": "collapse"}

    def marked(cell: Cell) -> Cell:
        if not cell.scenario or not (failure := failures.get(cell.scenario.world)):
            return cell
        keys = cell.description.model_dump(mode="json")
        for kind in keys["events"]:
            kind["is_failure"] = kind["name"] == failure
        return Cell.model_validate({**dict(cell), "description": keys})

    return manifest.model_copy(update={"cells": tuple(map(marked, manifest.cells))})
