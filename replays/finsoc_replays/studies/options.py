"""The options that a study is run with, and finding or playing the stored run that they ask for."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from finsoc_engine.errors import InputError
from finsoc_engine.llm.terms import Terms
from finsoc_replays.runner.job import play_with_warnings
from finsoc_replays.runner.plan import Plan
from finsoc_replays.store import Run, Store


@dataclass(frozen=True)
class StudyOptions:
    """The arguments of `reproduce`, with its `episodes` and `seed` in `changes`, and its `budget` in `terms`."""

    name: str
    models: list[str]
    changes: dict[str, Any]
    terms: Terms
    store: Store | str | Path | None
    run: Run | str | None
    scores: dict[str, float]
    workers: int | None
    parts: list[str]
    largest: int | None
    check: bool
    play: Callable[[Plan], Run] | None

    def stored_run(self) -> Run | None:
        """Return the run to report on, if one is named. Raise InputError if it is not a run of this study."""
        if self.run is None:
            return None
        if self.models or self.changes:
            raise InputError("--run reports on a run as it was played, so it takes nothing that would change the play.")
        run = Store.of(self.store).find(self.run) if isinstance(self.run, str) else self.run.reloaded()
        if run.manifest.study != self.name:
            raise InputError(f"Run {run.id} is a run of {run.manifest.name!r}, not of the {self.name} study.")
        return run

    def new_run(self, plan: Plan) -> Run:
        """Play a plan into the store as a run of this study, and return the run, which may have stopped early."""
        scores = {"scores": self.scores} if self.scores else {}
        plan = replace(plan, details=plan.details | {"study": self.name} | scores)
        return self.play(plan) if self.play else play_with_warnings(plan, Store.of(self.store))
