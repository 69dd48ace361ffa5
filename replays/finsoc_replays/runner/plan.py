"""A run that is checked and priced, but not yet begun. Making one calls nothing and writes nothing."""

import hashlib
import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from math import inf
from typing import Any, NamedTuple

from finsoc_engine.agents.llm import ModelPolicy, PromptBuilder
from finsoc_engine.arrays import Array
from finsoc_engine.cells import Cells, start_cells
from finsoc_engine.errors import InputError
from finsoc_engine.llm.compatibility import SettingProblem, setting_problems
from finsoc_engine.llm.deployment import Deployment
from finsoc_engine.llm.known_replies import KnownReply
from finsoc_engine.llm.model_client import SeatGroup
from finsoc_engine.llm.prompts import EXPLANATION_KEY
from finsoc_engine.llm.seat_options import DeploymentKey, ModelOptions
from finsoc_engine.llm.terms import Terms
from finsoc_engine.loop import Batch
from finsoc_engine.progress import tracked
from finsoc_engine.scenario import Scenario
from finsoc_engine.simulation import Simulation, with_mechanism
from finsoc_replays.runner.call_counts import CallEstimate, estimate_calls
from finsoc_replays.scenarios.user_classes import code_details, pack_classes
from finsoc_replays.store import Cell, EpisodeNumbering, Manifest, Run
from finsoc_replays.store.manifest import MAX_EPISODES, MAX_SEATS, too_many_seats

BULK_FROM = 2_400_000  # seats × turns, over all episodes

EpisodeFactory = Callable[[Simulation, Array], tuple[Simulation, Batch]]
"""Takes a cell's simulation and some episodes of the run, and returns what to play in their place."""


class Search(NamedTuple):
    """Chooses what a run asks as it goes. `play` takes the run's `Scheduler`, and makes about `calls` calls at most."""

    calls: int
    play: Callable[[Any], Awaitable[None]]
    doing: str = "Searching"
    size: str = "A search that stops once its answer is settled. If it never is"  # leads a dry run's count of calls


class EarlierReplies(NamedTuple):
    """Other runs' replies by address, and about how many episodes of a cell they come from."""

    by_address: dict[str, KnownReply]
    episodes: int


def _manifest_cell(scenario: Scenario, simulation: Simulation, values: dict[str, Any]) -> Cell:
    """Return a cell for the manifest, with every parameter written out so that new defaults cannot alter it."""
    resolved = with_mechanism(scenario).model_copy(update={"params": simulation.world.params.model_dump(mode="json")})
    version = simulation.world.rules_version
    return Cell(description=simulation.description, scenario=resolved, rules_version=version, values=values)


def model_policies(simulation: Simulation) -> list[ModelPolicy]:
    """Return the policies of the seats that call a model or a function."""
    return [group.policy for group in simulation.groups if isinstance(group.policy, ModelPolicy)]


def explanation_key_of(run: Run) -> str:
    """The reply key that a stored run's prompts ask for. A manifest with prompts that names none had "reasoning"."""
    details = run.manifest.details
    return str(details.get("explanation_key", "reasoning" if "prompts" in details else EXPLANATION_KEY))


@dataclass(frozen=True)
class Plan:
    """What a `Job` will play: one scenario for each cell, all with the first one's number of episodes."""

    scenarios: Sequence[Scenario]
    terms: Terms = field(default_factory=Terms)
    values: Sequence[dict[str, Any]] = ()  # what sets each cell apart
    kind: str = "run"
    details: dict[str, Any] = field(default_factory=dict)
    episode_factory: EpisodeFactory | None = None
    resumes: Run | None = None
    continues: Run | None = None  # the run that this one resumes or forks, whose prompts it keeps
    changed_settings: bool = False  # by this resume
    search: Search | None = None
    earlier_replies: EarlierReplies | None = None

    @property
    def explanation_key(self) -> str:
        return explanation_key_of(self.continues) if self.continues else EXPLANATION_KEY

    @cached_property
    def inherited_replies(self) -> dict[str, KnownReply] | None:
        """Other runs' replies that it may reuse, by address. None if its episodes share no reply, even among them."""
        if self.kind != "sweep" or not self.seats:
            return None
        # An address names neither the server nor the number of asks, so cells that compare those must not share.
        ways = {(options.model, options.deployment_key, options.asks) for options in self.seats}
        if len(ways) > len({options.model for options in self.seats}):
            return None
        return self.earlier_replies.by_address if self.earlier_replies else {}

    @property
    def shares_functions(self) -> bool:
        """Whether a function that may keep state is skipped for a known reply. A sweep needs `--reuse` for that."""
        return self.kind != "sweep" or self.earlier_replies is not None

    @cached_property
    def simulations(self) -> list[Simulation]:
        return [Simulation.of(scenario) for scenario in self.scenarios]

    @cached_property
    def seats(self) -> list[ModelOptions]:
        return [policy.options for simulation in self.simulations for policy in model_policies(simulation)]

    @cached_property
    def deployments(self) -> dict[DeploymentKey, Deployment]:
        distinct = {options.deployment_key: options for options in self.seats}
        return {key: Deployment.of(options, self.terms) for key, options in distinct.items()}

    @cached_property
    def call_estimates(self) -> list[list[CallEstimate]]:
        """For each cell, what an episode asks of each group of model seats."""
        return [
            estimate_calls(simulation, scenario.seed, self.explanation_key, self.deployments)
            for simulation, scenario in zip(
                self.simulations, tracked(self.scenarios, "Counting calls in cells"), strict=True
            )
        ]

    @cached_property
    def due_estimates(self) -> list[list[CallEstimate]]:
        """As `call_estimates`, less the replies that would be reused. Only a dry run needs to know."""
        return self.call_estimates

    @cached_property
    def seat_groups(self) -> list[SeatGroup]:
        optional = self.scenarios[0].world == "panel" and len(self.deployments) > 1
        estimates = chain.from_iterable(self.call_estimates if self.seats else ())
        return [SeatGroup(estimate.options, estimate.agents, optional) for estimate in estimates]

    @cached_property
    def problems(self) -> list[SettingProblem]:
        """Models and settings that a provider is known to reject, or to retire."""
        policies = chain.from_iterable(map(model_policies, self.simulations))
        found = (
            setting_problems(options, endpoint, needs_logprobs)
            for options, needs_logprobs in dict.fromkeys((policy.options, policy.needs_logprobs) for policy in policies)
            if (endpoint := self.deployments[options.deployment_key].endpoint)
        )
        return list(dict.fromkeys(problem for some in found for problem in some))

    @property
    def warnings(self) -> list[str]:
        """The text of each problem. Those that `check` lets pass are shown before the run."""
        return [*(problem.text for problem in self.problems), *map(str, self.details.get("prompt_warnings", ()))]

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
        descriptions = (simulation.description for simulation in self.simulations)
        seat_turns = sum(description.seat_count * (description.horizon or 1) for description in descriptions)
        batched = all(simulation.batched for simulation in self.simulations)
        return batched and self.scenarios[0].episodes * seat_turns > BULK_FROM

    @property
    def boundary(self) -> str | None:
        """The swept key along which only the 50% point is sought."""
        return self.details.get("boundary")

    @property
    def precision(self) -> float | None:
        """The width of the contrasts' intervals at which a cell stops."""
        return self.details.get("precision")

    @property
    def needs_consent(self) -> bool:
        """Whether it may cost money, and the user has neither capped nor confirmed that."""
        paid = any(deployment.paid for deployment in self.deployments.values())
        return paid and not (self.terms.confirmed or self.terms.capped)

    def with_episodes(self, episodes: int) -> "Plan":
        """Return the plan with so many episodes in each cell."""
        return replace(self, scenarios=[cell.model_copy(update={"episodes": episodes}) for cell in self.scenarios])

    def start(self, cells: Cells, episodes: Array) -> tuple[Simulation, Batch]:
        """Return what to play for some episodes of like cells. With an `episode_factory`, they are all of one."""
        cell = self.numbering.cell(episodes)
        if self.episode_factory:
            return self.episode_factory(cells[int(cell[0])][1], episodes)
        return start_cells(cells, cell, episodes, self.numbering.replicate(episodes))

    def check(self) -> None:
        """Raise InputError if the run is too large, or its models or caps cannot work as they are set."""
        if self.episodes > MAX_EPISODES:
            raise InputError(f"A run holds at most {MAX_EPISODES:,} episodes, and this one has {self.episodes:,}.")
        if too_many_seats([simulation.description for simulation in self.simulations]):
            raise InputError(f"The cells of a run may have {MAX_SEATS:,} different seats in all. Split this sweep.")
        if self.boundary and not all(isinstance(cell.get(str(self.boundary)), int | float) for cell in self.values):
            raise InputError(f"A boundary lies between numbers, and not every cell has one for {self.boundary!r}.")
        if self.precision is not None and not (isinstance(self.precision, int | float) and 0 < self.precision < inf):
            raise InputError(f"--precision takes an interval's width, above zero, and not {self.precision!r}.")
        if not self.episode_factory and (self.terms.scheduler or (self.terms.workers or 1) > 1):
            for scenario in self.scenarios:
                pack_classes(scenario)
        if not self.seats and any(scenario.base_url for scenario in self.scenarios):
            raise InputError("A base URL is given, but no seat holds a model. Name one with --model PROVIDER:NAME.")
        # Settings that a stored run began with are left for the server to judge, since it may have taken them.
        problems = self.problems if not self.continues or self.changed_settings else []
        if rejected := [problem.text for problem in problems if problem.certain]:
            raise InputError(" ".join(rejected))
        served = [deployment for deployment in self.deployments.values() if deployment.endpoint]
        unpriced = sorted({deployment.model for deployment in served if not deployment.price})
        if self.terms.budget is not None and unpriced:
            instead = "" if self.resumes else ", or use --token-cap"  # a resume cannot lift the run's budget
            raise InputError(
                f"The price of {', '.join(unpriced)} at that address is unknown, so a budget in dollars cannot hold. "
                f"Give it in dollars per million tokens, as --price {unpriced[0]}=INPUT,OUTPUT (0,0 if it is "
                f"free){instead}."
            )

    def prompts_digest(self) -> str:
        """Return a hash that changes with any wording or setting that a model would notice."""
        # The last four show in the wording, or in the stored description.
        unnoticed = {"timeout", "concurrency", "stateless", "explanation", "option_order", "memory", "briefing"}
        key = self.explanation_key
        told = [
            (PromptBuilder(policy, key).wording, policy.options.model_dump(exclude=unnoticed))
            for policy in chain.from_iterable(map(model_policies, self.simulations))
        ]
        first = [list(estimate.prompts.values())[:1] for estimate in chain.from_iterable(self.call_estimates)]
        return hashlib.sha256(json.dumps([told, first], sort_keys=True).encode()).hexdigest()[:16]

    def manifest(self) -> Manifest:
        """Return the manifest of the run that this plan will make."""
        values = self.values or [{}] * len(self.scenarios)
        cells = tuple(map(_manifest_cell, self.scenarios, self.simulations, values))
        details = self.details | code_details(self.scenarios) | ({"staged": True} if self.episode_factory else {})
        if self.seats:
            details |= {"prompts": self.prompts_digest(), "explanation_key": self.explanation_key}
        return Manifest(
            name=self.scenarios[0].name, kind=self.kind, episodes=self.episodes, cells=cells, details=details
        )
