"""The base class of every study, and the options that it is run with."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from finsoc_engine.errors import InputError
from finsoc_engine.llm.terms import Terms
from finsoc_replays.output.result import Result
from finsoc_replays.runner.plan import Plan
from finsoc_replays.store import Run, Store

ResultT = TypeVar("ResultT", bound=Result, covariant=True)
ProgressCallback = Callable[[int, int], None]

COMMON_OPTIONS = ("episodes", "seed", "progress")
STORED_RUN_OPTIONS = ("models", "base_url", "settings", "terms", "store", "run", "play")


def no_progress(done: int, total: int) -> None:
    pass


@dataclass(frozen=True)
class StudyOptions:
    """The arguments of `reproduce`, which documents them."""

    episodes: int | None = None
    seed: int | None = None
    models: tuple[str, ...] = ()
    base_url: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    terms: Terms | None = None
    store: Store | str | Path | None = None
    run: Run | str | None = None
    workers: int | None = None
    parts: tuple[str, ...] = ()
    largest: int | None = None
    check: bool = False
    progress: ProgressCallback = no_progress
    play: Callable[[Plan], Run] | None = None

    def changes(self) -> dict[str, Any]:
        """Return the changes to the study's scenario, by key."""
        given = {"episodes": self.episodes, "seed": self.seed, "base_url": self.base_url}
        return {**self.settings, **{key: value for key, value in given.items() if value is not None}}

    def stored_run(self) -> Run | None:
        """Return the run to report on, if one is named."""
        if self.run is not None and (self.models or self.changes()):
            raise InputError("--run reports on a run as it was played, so it takes nothing that would change the play.")
        return self._store().find(self.run) if isinstance(self.run, str) else self.run

    def play_plan(self, plan: Plan) -> Run:
        """Play a plan into the store, and return its run, which may have stopped early."""
        from finsoc_replays.runner.job import Job

        return self.play(plan) if self.play else Job(plan, self._store()).play()

    def _store(self) -> Store:
        return self.store if isinstance(self.store, Store) else Store(self.store)


class Study(ABC, Generic[ResultT]):
    """A published study that can be run again."""

    name: ClassVar[str]
    takes: ClassVar[tuple[str, ...]]  # the fields of StudyOptions that it reads

    @abstractmethod
    def reproduce(self, options: StudyOptions) -> ResultT:
        """Play the study's episodes, or read them from a stored run, and return the analysis."""

    def check_options(self, options: StudyOptions) -> None:
        """Raise InputError if an option is set that this study does not take."""
        defaults = StudyOptions()
        given = [key.name for key in fields(options) if getattr(options, key.name) != getattr(defaults, key.name)]
        if refused := [name for name in given if name not in self.takes]:
            raise InputError(
                f"The {self.name} study does not take {', '.join(refused)}. It takes {', '.join(self.takes)}."
            )
