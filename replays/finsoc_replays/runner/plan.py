"""A run that is checked and priced, but not yet begun. Making one calls nothing and writes nothing."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from finsoc_engine.agents.llm import ModelPolicy, PromptBuilder
from finsoc_engine.arrays import Array
from finsoc_engine.errors import InputError
from finsoc_engine.llm.compatibility import SettingProblem, setting_problems
from finsoc_engine.llm.deployment import Deployment, DeploymentKey, deployment_key
from finsoc_engine.llm.model_client import SeatGroup
from finsoc_engine.llm.prompts import EXPLANATION_KEY
from finsoc_engine.llm.seat_options import ModelOptions
from finsoc_engine.llm.terms import Terms
from finsoc_engine.loop import Batch
from finsoc_engine.scenario import Scenario
from finsoc_engine.simulation import Simulation, with_mechanism
from finsoc_replays.runner.call_counts import CallEstimate, estimate_calls
from finsoc_replays.scenarios.user_classes import code_details
from finsoc_replays.store import Cell, EpisodeNumbering, Manifest, Run
from finsoc_replays.store.manifest import MAX_EPISODES, MAX_SEATS, too_many_seats

BULK_FROM = 2_400_000  # seats × turns, over all episodes

EpisodeFactory = Callable[[Simulation, Array], tuple[Simulation, Batch]]
"""Given a cell's society and some episodes of the new run: what to play instead, from its first turn."""


def cell_of(scenario: Scenario, simulation: Simulation, values: dict[str, Any] | None = None) -> Cell:
    """Every parameter is written out, so that a later change of defaults cannot alter a stored run."""
    resolved = with_mechanism(scenario).model_copy(update={"params": simulation.world.params.model_dump(mode="json")})
    version = simulation.world.rules_version
    return Cell(description=simulation.description, scenario=resolved, rules_version=version, values=values or {})


def model_policies(simulation: Simulation) -> list[ModelPolicy]:
    return [group.policy for group in simulation.groups if isinstance(group.policy, ModelPolicy)]


def explanation_key_of(run: Run) -> str:
    """The reply key that a stored run's prompts ask for. A manifest with prompts that names none had "reasoning"."""
    details = run.manifest.details
    return str(details.get("explanation_key", "reasoning" if "prompts" in details else EXPLANATION_KEY))


@dataclass(frozen=True)
class Plan:
    """One scenario for each cell. All have the first one's number of episodes."""

    scenarios: Sequence[Scenario]
    terms: Terms = field(default_factory=Terms)
    values: Sequence[dict[str, Any]] = ()  # what sets each cell apart
    kind: str = "run"
    details: dict[str, Any] = field(default_factory=dict)
    episode_factory: EpisodeFactory | None = None
    resumes: Run | None = None
    continues: Run | None = None  # the run that this one resumes or forks, whose prompts it keeps
    changed_settings: bool = False  # by this resume

    @property
    def explanation_key(self) -> str:
        return explanation_key_of(self.continues) if self.continues else EXPLANATION_KEY

    @cached_property
    def simulations(self) -> list[Simulation]:
        return [Simulation.of(scenario) for scenario in self.scenarios]

    @cached_property
    def seats(self) -> list[ModelOptions]:
        return [policy.options for simulation in self.simulations for policy in model_policies(simulation)]

    @cached_property
    def deployments(self) -> dict[DeploymentKey, Deployment]:
        return {
            key: Deployment.of(model_options, self.terms)
            for key, model_options in {deployment_key(seat): seat for seat in self.seats}.items()
        }

    @cached_property
    def call_estimates(self) -> list[list[CallEstimate]]:
        """For each cell, what an episode asks of each group of model seats."""
        return [
            estimate_calls(simulation, scenario.seed, self.explanation_key)
            for simulation, scenario in zip(self.simulations, self.scenarios, strict=True)
        ]

    @cached_property
    def seat_groups(self) -> list[SeatGroup]:
        candidates = self.scenarios[0].world == "panel" and len(self.deployments) > 1
        return [
            SeatGroup(estimate.options, estimate.agents, candidates)
            for call_estimates in (self.call_estimates if self.seats else ())
            for estimate in call_estimates
        ]

    @cached_property
    def problems(self) -> list[SettingProblem]:
        """Models and settings that a provider is known to reject, or to retire."""
        endpoints = {options: self.deployments[deployment_key(options)].endpoint for options in self.seats}
        found = (setting_problems(options, endpoint) for options, endpoint in endpoints.items() if endpoint)
        return list(dict.fromkeys(problem for some in found for problem in some))

    @property
    def warnings(self) -> list[str]:
        """The problems that `check` lets pass."""
        return [problem.text for problem in self.problems]

    @property
    def numbering(self) -> EpisodeNumbering:
        """Converts between the run's episodes, and its cells and replicates."""
        return EpisodeNumbering(len(self.scenarios))

    @property
    def episodes(self) -> int:
        return self.scenarios[0].episodes * len(self.scenarios)

    @property
    def is_bulk(self) -> bool:
        """Whether rule agents fill the run faster than anyone could watch all of it."""
        seat_turns = sum(
            simulation.description.seat_count * (simulation.description.horizon or 1) for simulation in self.simulations
        )
        return self.scenarios[0].episodes * seat_turns > BULK_FROM and all(
            simulation.batched for simulation in self.simulations
        )

    @property
    def boundary(self) -> str | None:
        """The swept key along which only the 50% point is sought."""
        return self.details.get("boundary")

    @property
    def needs_consent(self) -> bool:
        """Whether it may cost money, and the user has neither capped nor confirmed that."""
        return not (self.terms.confirmed or self.terms.capped) and any(
            deployment.paid for deployment in self.deployments.values()
        )

    def check(self) -> None:
        if self.episodes > MAX_EPISODES:
            raise InputError(f"A run holds at most {MAX_EPISODES:,} episodes, and this one has {self.episodes:,}.")
        if too_many_seats([simulation.description for simulation in self.simulations]):
            raise InputError(f"The cells of a run may have {MAX_SEATS:,} different seats in all. Split this sweep.")
        if self.boundary and not all(isinstance(cell.get(str(self.boundary)), int | float) for cell in self.values):
            raise InputError(f"A boundary lies between numbers, and not every cell has one for {self.boundary!r}.")
        local = [name for scenario in self.scenarios for name in scenario.user_classes if "@" in name]
        if local and not self.episode_factory and (self.terms.scheduler or (self.terms.workers or 1) > 1):
            raise InputError(
                f"Workers cannot import {local[0]}, a class from a notebook or a script. Move it to a module and "
                "import it from there, or play without workers."
            )
        if not self.seats and any(scenario.base_url for scenario in self.scenarios):
            raise InputError("A base URL is given, but no seat holds a model. Name one with --model PROVIDER:NAME.")
        # Settings that a stored run began with are left for the server to judge, since it may have taken them.
        if (not self.continues or self.changed_settings) and (
            rejected := [problem.text for problem in self.problems if problem.certain]
        ):
            raise InputError(" ".join(rejected))
        unpriced = sorted(
            {
                deployment.model
                for deployment in self.deployments.values()
                if deployment.endpoint and not deployment.price
            }
        )
        if self.terms.budget is not None and unpriced:
            instead = "" if self.resumes else ", or use --token-cap"  # a resume cannot lift the run's budget
            raise InputError(
                f"The price of {', '.join(unpriced)} at that address is unknown, so a budget in dollars cannot hold. "
                f"Give it in dollars per million tokens, as --price {unpriced[0]}=INPUT,OUTPUT (0,0 if it is "
                f"free){instead}."
            )

    def prompts_digest(self) -> str:
        """Changes with any wording or setting that a model would notice."""
        told = [
            (
                PromptBuilder(policy, self.explanation_key).wording,
                policy.options.model_dump(exclude={"timeout", "concurrency"}),
            )
            for simulation in self.simulations
            for policy in model_policies(simulation)
        ]
        first = [
            list(estimate.prompts.values())[:1] for call_estimates in self.call_estimates for estimate in call_estimates
        ]
        return hashlib.sha256(json.dumps([told, first], sort_keys=True).encode()).hexdigest()[:16]

    def manifest(self) -> Manifest:
        values = self.values or [{}] * len(self.scenarios)
        cells = tuple(map(cell_of, self.scenarios, self.simulations, values))
        details = self.details | code_details(self.scenarios) | ({"staged": True} if self.episode_factory else {})
        if self.seats:
            details |= {"prompts": self.prompts_digest(), "explanation_key": self.explanation_key}
        return Manifest(
            name=self.scenarios[0].name, kind=self.kind, episodes=self.episodes, cells=cells, details=details
        )
