"""A run's manifest: all that a list of runs needs, and all that names the numbers in its parts."""

import json
import os
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from stat import S_ISREG
from typing import Any, Literal

from pydantic import Field, ValidationError
from typing_extensions import TypedDict

from finsoc_engine.description import Description, Frozen
from finsoc_engine.errors import FinsocError
from finsoc_engine.scenario import Scenario

FORMAT = 1
FILE_NAME = "manifest.json"
LARGEST_FILE = 200_000_000

Status = Literal["running", "complete", "interrupted"]


class DamagedRunError(FinsocError):
    """A run, or a part of one, cannot be read."""


class Totals(TypedDict, total=False):
    """A digest of the parts, kept up by the writer."""

    episodes: int
    invalid: int
    judged: int  # valid episodes that can succeed or fail
    successes: int
    alarms: int
    level: str | None
    calls: int
    unpriced: int
    cost: float  # of the priced calls
    spark: list[float]  # a sample of the first episode's main series


class Cell(Frozen):
    """One set-up within a run. A plain run has one; a sweep has one for each combination of values."""

    description: Description
    scenario: Scenario | None = None  # an imported log has none
    rules_version: int | None = None
    values: dict[str, Any] = Field(default_factory=dict)


@cache
def _versions() -> dict[str, str]:
    return {name: version(name) for name in ("finsoc", "duckdb", "numpy")}


class Manifest(Frozen):
    """Episode e belongs to cell e % len(cells), and is drawn as that cell's episode e // len(cells)."""

    format: int = FORMAT
    name: str
    kind: str = "run"  # the command that made it
    created: datetime = Field(default_factory=lambda: datetime.now(UTC))
    versions: dict[str, str] = Field(default_factory=_versions)
    status: Status = "running"
    reason: str = ""  # why it stopped short
    episodes: int = Field(ge=0)  # planned, over all cells
    cells: tuple[Cell, ...] = Field(min_length=1)
    summary: Totals = Field(default_factory=lambda: Totals())
    details: dict[str, Any] = Field(default_factory=dict)  # whatever its kind needs

    def cell_of(self, episode: int) -> Cell:
        return self.cells[episode % len(self.cells)]

    @property
    def world(self) -> str | None:
        scenario = self.cells[0].scenario
        return scenario.world if scenario else None

    def save(self, folder: Path) -> None:
        """Replace the file in one step, so that a crash leaves the old one or the new."""
        draft = folder / f"{FILE_NAME}.tmp"
        draft.unlink(missing_ok=True)  # never write through a link in a stranger's folder
        with draft.open("x", encoding="utf-8") as file:
            file.write(self.model_dump_json())
            file.flush()
            os.fsync(file.fileno())
        draft.replace(folder / FILE_NAME)

    @classmethod
    def load(cls, folder: Path) -> "Manifest":
        file = folder / FILE_NAME
        try:
            about = file.lstat()
            if not S_ISREG(about.st_mode) or about.st_size > LARGEST_FILE:
                raise ValueError(f"it is a link, a special file or over {LARGEST_FILE:,} bytes")
            keys = json.loads(file.read_bytes())
            if keys["format"] > FORMAT:
                raise DamagedRunError(
                    f"Run {folder.name} has store format {keys['format']}, and this finsoc reads up to "
                    f"{FORMAT}. Upgrade finsoc to open it."
                )
            return cls.model_validate(keys)
        except ValidationError as error:
            problem = f"{'.'.join(map(str, error.errors()[0]['loc']))}: {error.errors()[0]['msg']}"
        except OSError as error:
            problem = str(error.strerror)
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            problem = str(error)
        raise DamagedRunError(f"Run {folder.name} has a damaged {FILE_NAME} ({problem}).")
