"""Playing a list of scenario variants, and the mean outcomes of each. Capability, desk and billing use it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from finsoc_engine.arrays import Array, Rows, stacked
from finsoc_engine.description import OVERSEER
from finsoc_engine.errors import InputError
from finsoc_engine.loop import Batch, Turn, batch_size, play_to_end, run_sync
from finsoc_engine.progress import tracked
from finsoc_engine.scenario import Scenario
from finsoc_engine.simulation import Simulation
from finsoc_engine.worlds.markets.orders import signed_orders
from finsoc_replays.correlated.decomposition.estimates import Actions, Decomposition, decompose
from finsoc_replays.correlated.stored import (
    RULE_AGENTS_NOTE,
    has_ground_truth,
    has_rule_agents,
    labelled,
    stored_actions,
)
from finsoc_replays.output.pages import Drawing, Note, Page, PageBlock
from finsoc_replays.runner.plan import Plan
from finsoc_replays.scenarios.catalogue import Catalogue, changed
from finsoc_replays.stats.factorial import Contrasted, EpisodeSample, OutcomeValues, analyse_contrasts
from finsoc_replays.stats.intervals import Estimate, mean_of
from finsoc_replays.store import Reader, Run, select
from finsoc_replays.studies.options import StudyOptions

MODEL_EPISODES = 3


@dataclass(frozen=True)
class Setup:
    """One variant of a study's scenario."""

    values: dict[str, Any]  # the settings that distinguish it from the others
    scenario: Scenario
    decomposed: bool = False  # also decompose its agents' actions

    @classmethod
    def of(
        cls, base: Scenario, values: dict[str, Any], changes: Mapping[str, Any], decomposed: bool = False
    ) -> "Setup":
        """Return the base scenario with these changes, labelled by `values`."""
        return cls(values, changed(base, changes), decomposed)


@dataclass(frozen=True)
class Trial:
    """The results of one set-up. `outcomes` are means over valid episodes, or None with fewer than two values."""

    values: dict[str, Any]
    episodes: int
    outcomes: dict[str, Estimate | None]
    decomposition: Decomposition | None
    ends: Rows  # each episode's outcomes, its `replicate` and whether it is `valid`


@dataclass(frozen=True)
class StudySource:
    """Who played a study. Rule agents' episodes are not stored: their seed gives them again."""

    agents: str = "rule"
    run: str | None = None
    status: str = "complete"
    invalid_episodes: int = 0
    replies: int = 0
    failed_replies: int = 0
    rule_agents: bool = True  # in any seat

    @classmethod
    def of(cls, run: Run) -> "StudySource":
        """Return who played a stored run, and how many of its replies and episodes failed."""
        with Reader([run]) as reader:
            episodes = select(reader, "episodes").read("episode", "valid", "replies", "failed")
        numbers, valid, replies, failed = (column.to_numpy() for column in episodes.columns)
        descriptions = [cell.description for cell in run.manifest.cells]
        # The replies of a rule agents' baseline would dilute the models' failures.
        asked = np.array([any(seats.kind != "rule" for seats in description.seats) for description in descriptions])
        replies = replies[asked[run.manifest.numbering.cell(numbers)] | ~asked.any()]
        models = dict.fromkeys(seats.model or seats.kind for description in descriptions for seats in description.seats)
        ruled = any(map(has_rule_agents, descriptions))
        counts = len(valid) - int(valid.sum()), int(replies.sum()), int(failed.sum())
        return cls(", ".join(models), run.id, run.status(), *counts, ruled)

    def note(self) -> Note:
        """Return the note that says who played: rule agents, or the models of a stored run."""
        if self.run is None:
            return Note(RULE_AGENTS_NOTE, "caution")
        text = (
            f"Played by {self.agents} in run {self.run} ({self.status}). {self.failed_replies:,} of {self.replies:,} "
            f"replies failed, and {self.invalid_episodes:,} invalid episodes are left out of the outcomes."
        )
        clean = self.status == "complete" and not self.invalid_episodes
        return Note(f"{text} {RULE_AGENTS_NOTE}" if self.rule_agents else text, "plain" if clean else "caution")

    def page(self, title: str, blocks: Sequence[PageBlock]) -> Page:
        """Return the blocks under a note on who played. Plot titles name rule agents too, for saved figures."""
        mark = " (rule agents)" if self.rule_agents else ""
        marked = [replace(block, title=block.title + mark) if isinstance(block, Drawing) else block for block in blocks]
        return Page(title, [self.note(), *marked])


def run_trials(
    options: StudyOptions, scenario: str, variants: Callable[[Scenario, Sequence[str]], list[Setup]], rule_episodes: int
) -> tuple[list[Trial], StudySource]:
    """Return a trial for each of the `variants` of a built-in scenario, and who played them.

    Rule agents play in memory, `rule_episodes` times by default. Models play a stored run, with a cell for each.
    """
    if run := options.stored_run():
        return _stored_trials(run)
    defaults = {"name": f"{options.name}-study", "episodes": MODEL_EPISODES if options.models else rule_episodes}
    base = Catalogue(built_in_only=True).get(scenario, defaults | options.changes)
    if base.episodes < 2:
        raise InputError("A study needs 2 episodes or more for each set-up, to give intervals.")
    setups = variants(base, options.models)
    if not options.models:
        return simulated(setups), StudySource()
    plan = Plan([setup.scenario for setup in setups], options.terms, [setup.values for setup in setups], "study")
    return _stored_trials(options.new_run(plan))


def trial_contrasts(trials: Sequence[Trial], keys: Sequence[str], labels: Mapping[str, str]) -> Contrasted:
    """Return the contrasts along these keys of trials with one seed. `labels` names the outcomes, the main first."""
    ends = {name: np.concatenate([trial.ends[name] for trial in trials]) for name in ("replicate", "valid", *labels)}
    cells = np.repeat(np.arange(len(trials)), [len(trial.ends["valid"]) for trial in trials])
    outcomes = [OutcomeValues(name, label, ends[name].astype(float)) for name, label in labels.items()]
    levels = [{key: trial.values[key] for key in keys if key in trial.values} for trial in trials]
    return Contrasted.of(analyse_contrasts(levels, EpisodeSample(cells, ends["replicate"], ends["valid"], outcomes)))


def simulated(setups: Sequence[Setup]) -> list[Trial]:
    """Play the set-ups in memory, and return a trial for each. Raise InputError unless rule agents fill every seat."""
    simulations = [Simulation.of(setup.scenario) for setup in setups]
    if any(seats.kind != "rule" for simulation in simulations for seats in simulation.description.seats):
        raise InputError("A study seats its own agents: name models with --model, not in the scenario.")
    seated = list(zip(setups, simulations, strict=True))
    return [run_sync(_simulate(setup, simulation)) for setup, simulation in tracked(seated, "Playing set-ups")]


async def _simulate(setup: Setup, simulation: Simulation) -> Trial:
    episodes, description, size = setup.scenario.episodes, simulation.description, batch_size(simulation)
    shape = (episodes if setup.decomposed else 0, description.horizon or 0)
    orders, gap = np.zeros((*shape, description.first_agent(OVERSEER)), np.int8), np.zeros(shape)
    halted = np.zeros(shape, bool)

    def keep_orders(turn: Turn) -> None:
        place = turn.batch.episodes, turn.batch.turn - 1
        step = next(step for step in turn.steps if step.phase.role != OVERSEER)
        orders[place], gap[place] = signed_orders(step.decisions), turn.batch.state["gap"]
        halted[place] = (~step.asked).any(axis=1)

    def outcomes(batch: Batch) -> Rows:
        return simulation.world.outcomes(batch.state, batch.turn)

    ends, actions = [], None
    for first in range(0, episodes, size):
        batch = Batch.start(simulation, setup.scenario.seed, np.arange(first, min(first + size, episodes)))
        ends.append(await play_to_end(simulation, batch, outcomes, keep_orders if setup.decomposed else None))
    if setup.decomposed:
        actions = labelled(orders[~halted], gap[~halted], description)
    return _trial(setup.values, stacked(ends), np.arange(episodes), np.ones(episodes, bool), actions)


def _trial(values: dict[str, Any], outcomes: Rows, replicates: Array, valid: Array, actions: Actions | None) -> Trial:
    decomposition = None
    with suppress(InputError):  # too few answers: the page shows it as unknown
        decomposition = decompose(actions) if actions else None
    means = {name: mean_of(outcome[valid]) for name, outcome in outcomes.items()}
    ends = {**outcomes, "replicate": replicates, "valid": valid}
    return Trial(values, int(valid.sum()), means, decomposition, ends)


def _stored_trials(run: Run) -> tuple[list[Trial], StudySource]:
    cells, trials = run.manifest.cells, []
    with Reader([run]) as reader:
        episodes = select(reader, "episodes").read()
        valid, whose = episodes["valid"].to_numpy(), run.manifest.numbering.cell(episodes["episode"].to_numpy())
        for place, cell in enumerate(cells):
            own = whose == place
            replicates = run.manifest.numbering.replicate(episodes["episode"].to_numpy()[own])
            outcomes = {outcome.name: episodes[outcome.name].to_numpy()[own] for outcome in cell.description.outcomes}
            actions = stored_actions(reader, run, place) if has_ground_truth(run) else None
            trials.append(_trial(cell.values, outcomes, replicates, valid[own], actions))
    return trials, StudySource.of(run)
