"""The base class of studies that compare the mean outcomes of a list of set-ups."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from finsoc_engine.errors import InputError
from finsoc_engine.scenario import Scenario
from finsoc_replays.runner.plan import Plan
from finsoc_replays.scenarios.catalogue import Catalogue
from finsoc_replays.studies.study import COMMON_OPTIONS, STORED_RUN_OPTIONS, ResultT, Study, StudyOptions
from finsoc_replays.studies.trials import Setup, StudySource, Trial, simulated, stored_trials

MODEL_EPISODES = 3


class TrialStudy(Study[ResultT]):
    """Rule agents play in memory. Models play a stored run, with one cell for each set-up."""

    takes = (*COMMON_OPTIONS, *STORED_RUN_OPTIONS)
    scenario: ClassVar[str]  # the built-in scenario that the set-ups change
    rule_episodes: ClassVar[int]  # the default for each set-up

    @abstractmethod
    def setups(self, base: Scenario, models: Sequence[str] = ()) -> list[Setup]:
        """Return the variants of `base` to play, with `models` in the seats, or rule agents if there are none."""

    @abstractmethod
    def analyse(self, trials: list[Trial], source: StudySource) -> ResultT:
        """Return the result, from one trial for each set-up."""

    def reproduce(self, options: StudyOptions) -> ResultT:
        run = self.stored_run(options)
        if run is None:
            episodes = MODEL_EPISODES if options.models else self.rule_episodes
            changes = {"name": f"{self.name}-study", "episodes": episodes} | options.scenario_changes()
            base = Catalogue(built_in_only=True).get(self.scenario, changes)
            if base.episodes < 2:
                raise InputError("A study needs 2 episodes or more for each set-up, to give intervals.")
            setups = self.setups(base, options.models)
            if not options.models:
                return self.analyse(simulated(setups, options.progress), StudySource())
            scenarios, values = [setup.scenario for setup in setups], [setup.values for setup in setups]
            run = self.play(Plan(scenarios, options.run_terms(), values, "study"), options)
        return self.analyse(*stored_trials(run))
