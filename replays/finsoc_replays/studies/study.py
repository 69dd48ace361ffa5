"""The base class of every study, and the options that it is run with."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from finsoc_engine.errors import InputError
from finsoc_engine.llm.terms import Terms
from finsoc_replays.output.result import Result
from finsoc_replays.runner.plan import Plan
from finsoc_replays.store import Run, Store
from finsoc_replays.studies.progress import ProgressCallback, no_progress

ResultT = TypeVar("ResultT", bound=Result, covariant=True)

COMMON_OPTIONS = ("episodes", "seed", "progress")
STORED_RUN_OPTIONS = ("models", "base_url", "changes", "budget", "terms", "store", "run", "play")


@dataclass(frozen=True)
class StudyOptions:
    """The arguments of `reproduce`, which documents them."""

    episodes: int | None = None
    seed: int | None = None
    models: tuple[str, ...] = ()
    base_url: str | None = None
    changes: Mapping[str, Any] = field(default_factory=dict)
    budget: float | None = None
    terms: Terms | None = None
    store: Store | str | Path | None = None
    run: Run | str | None = None
    workers: int | None = None
    parts: tuple[str, ...] = ()
    largest: int | None = None
    check: bool = False
    progress: ProgressCallback = no_progress
    play: Callable[[Plan], Run] | None = None

    def scenario_changes(self) -> dict[str, Any]:
        """Return the changes to the study's scenario, by key."""
        given = {"episodes": self.episodes, "seed": self.seed, "base_url": self.base_url}
        return {**self.changes, **{key: value for key, value in given.items() if value is not None}}

    def run_terms(self) -> Terms:
        """Return `terms`, with `budget` and `workers` set in them."""
        terms = self.terms or Terms()
        budget = terms.budget if self.budget is None else self.budget
        return replace(terms, budget=budget, workers=terms.workers if self.workers is None else self.workers)


class Study(ABC, Generic[ResultT]):
    """A published study that can be run again."""

    name: ClassVar[str]
    takes: ClassVar[tuple[str, ...]]  # the fields of StudyOptions that it reads

    @abstractmethod
    def reproduce(self, options: StudyOptions) -> ResultT:
        """Play the study's episodes, or read them from a stored run, and return the analysis."""

    def stored_run(self, options: StudyOptions) -> Run | None:
        """Return the run that the options name, if any. Raise InputError if it is not a run of this study."""
        if options.run is None:
            return None
        if options.models or options.scenario_changes():
            raise InputError("--run reports on a run as it was played, so it takes nothing that would change the play.")
        run = Store.of(options.store).find(options.run) if isinstance(options.run, str) else options.run.reloaded()
        if run.manifest.study != self.name:
            raise InputError(f"Run {run.id} is a run of {run.manifest.name!r}, not of the {self.name} study.")
        return run

    def play(self, plan: Plan, options: StudyOptions) -> Run:
        """Play a plan into the store as a run of this study, and return the run, which may have stopped early."""
        from finsoc_replays.runner.job import Job

        plan = replace(plan, details=plan.details | {"study": self.name})
        return options.play(plan) if options.play else Job(plan, Store.of(options.store)).play()

    def check_options(self, options: StudyOptions) -> None:
        """Raise InputError if an option is set that this study does not take."""
        defaults = StudyOptions()
        given = [key.name for key in fields(options) if getattr(options, key.name) != getattr(defaults, key.name)]
        if refused := [name for name in given if name not in self.takes]:
            raise InputError(
                f"The {self.name} study does not take {', '.join(refused)}. It takes {', '.join(self.takes)}."
            )
