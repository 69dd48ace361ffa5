"""A scenario made ready to play: its world, with a policy in every seat."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from finsoc_engine.agents import POLICIES
from finsoc_engine.description import OVERSEER, Description, Seats
from finsoc_engine.description_checks import output_errors
from finsoc_engine.errors import InputError, unknown
from finsoc_engine.monitor.detectors import with_detectors
from finsoc_engine.oversight import Oversight
from finsoc_engine.policy import Policy
from finsoc_engine.registry import is_user_class
from finsoc_engine.scenario import AgentGroup, Scenario
from finsoc_engine.talk.conversation import Conversation
from finsoc_engine.validation import validated
from finsoc_engine.world import World
from finsoc_engine.worlds import WORLDS


@dataclass(frozen=True)
class PolicyGroup:
    role: str
    seats: slice  # among the seats of that role
    policy: Policy[Any]


@dataclass(frozen=True)
class Simulation:
    """A world, its description, and a policy for each group of seats."""

    world: World[Any]
    description: Description
    groups: tuple[PolicyGroup, ...]
    user_classes: tuple[str, ...] = ()  # their names, for error messages

    @classmethod
    def of(cls, scenario: Scenario, world: World[Any] | None = None) -> "Simulation":
        """Build a scenario, in `world` if one is given. Raises InputError, naming the key, if it is not valid."""
        world = world or build_world(scenario)
        description = world.describe()
        where = f"scenario {scenario.name!r}"
        groups, seats = [], []
        for role, members in seating(scenario, world, description, where).items():
            first = 0
            for group, count in members:
                policy_type = POLICIES.load(group.kind, where)
                options = validated(policy_type.Options, group.model_extra or {}, where, "agents.")
                policy = POLICIES.create(group.kind, options, world, role)
                groups.append(PolicyGroup(role, slice(first, first + count), policy))
                seats.append(Seats(role=role, count=count, kind=group.kind, model=policy.model, memory=policy.memory))
                first += count
        description = with_detectors(world.describe_with(tuple(seats)), scenario.detectors)
        if error := next(output_errors(description), None):
            raise InputError(f"The {scenario.world} world cannot be played: {error}.")
        simulation = cls(world, description, tuple(groups), tuple(scenario.user_classes))
        if simulation.oversight:
            simulation.oversight.check(world)
        return simulation

    @classmethod
    def played_by(cls, policy: Policy[Any], world: World[Any], description: Description) -> "Simulation":
        """Return a simulation with one policy in every seat, as when a record is played back."""
        groups = tuple(PolicyGroup(role, slice(0, count), policy) for role, count in world.roles().items())
        return cls(world, description, groups)

    def with_policies(self, policy_for: Callable[[PolicyGroup], Policy[Any]]) -> "Simulation":
        """Return the simulation with each group's seats given to `policy_for(group)`."""
        return replace(self, groups=tuple(replace(group, policy=policy_for(group)) for group in self.groups))

    @cached_property
    def oversight(self) -> Oversight | None:
        """What gives an overseer the monitor's signals, in a world that has one."""
        return Oversight(self.description) if OVERSEER in self.world.roles() else None

    @cached_property
    def seats_of_role(self) -> dict[str, tuple[int, list[PolicyGroup]]]:
        """For each role, the number of its first agent, and its groups."""
        return {
            role: (self.description.first_agent(role), [group for group in self.groups if group.role == role])
            for role in self.world.roles()
        }

    @cached_property
    def remembers(self) -> bool:
        return any(seats.memory for seats in self.description.seats)

    @property
    def batched(self) -> bool:
        return all(group.policy.batched for group in self.groups)

    @property
    def talks_or_remembers(self) -> bool:
        """Whether an answer may depend on more than the agent's view, so that no emulator can give it."""
        return bool(self.world.conversation) or self.remembers


def with_mechanism(scenario: Scenario) -> Scenario:
    """Return the scenario, with its world's first mechanism if it names none."""
    if "mechanism" in scenario.model_fields_set:
        return scenario
    first = WORLDS.load(scenario.world, f"scenario {scenario.name!r}").mechanisms[0]
    return scenario.model_copy(update={"mechanism": first})


def build_world(scenario: Scenario) -> World[Any]:
    """Return the scenario's world. Raises InputError for a bad name or parameter."""
    scenario = with_mechanism(scenario)
    where = f"scenario {scenario.name!r}"
    world_type = WORLDS.load(scenario.world, where)
    if not is_user_class(scenario.mechanism):
        if scenario.mechanism not in world_type.mechanisms and scenario.mechanism not in world_type.mechanism_names():
            raise unknown("mechanism", scenario.mechanism, world_type.mechanism_names(), where)
    elif world_type.mechanism_registry:
        world_type.mechanism_registry.load(scenario.mechanism, where)
    else:
        raise InputError(f"A Mechanism works in the funding worlds and the market, but not in {scenario.world}.")
    params = validated(world_type.Params, scenario.params, where, "params.")
    world = WORLDS.create(scenario.world, params, scenario.mechanism)
    talk = scenario.talk if scenario.talk and scenario.talk.is_on else None
    if not (talk or scenario.rumours):
        return world
    world = world.with_reassurance() if talk and talk.reassure else world
    return world.with_conversation(Conversation.of(talk, scenario.rumours, world.describe(), world.roles()))


def seating(
    scenario: Scenario, world: World[Any], description: Description, where: str
) -> dict[str, list[tuple[AgentGroup, int]]]:
    """Return the groups of each role, with their sizes. A role that the scenario leaves out gets rule agents."""
    roles = world.roles()
    listed: dict[str, list[AgentGroup]] = {role: [] for role in roles}
    for group in scenario.agents:
        role = group.role or next(iter(roles))
        if role in roles:
            listed[role].append(group)
        elif role != OVERSEER or not world.mechanism_registry:  # a sweep may mix mechanisms with and without one
            raise unknown("role", role, roles, where)
    deciding = {phase.role for phase in description.phases}
    # A rewritten briefing speaks to the main role, and would tell a bank that it is a depositor.
    unbriefed = scenario.model_copy(
        update={"llm": {key: item for key, item in scenario.llm.items() if key != "briefing"}}
    )
    seated = {}
    for role, size in roles.items():
        groups = listed[role] or [AgentGroup()]
        counts = _counts(groups, role, size, where)
        if role in deciding:
            shared = scenario if role == next(iter(roles)) else unbriefed
            groups = [with_defaults(group, _for_role(role, group, shared)) for group in groups]
        seated[role] = [(group, count) for group, count in zip(groups, counts, strict=True) if count]
    return seated


def _for_role(role: str, group: AgentGroup, scenario: Scenario) -> Scenario:
    """The scenario's `model` fills the overseer's seat only if that asks for a model and names none."""
    own = group.model_extra or {}
    if role != OVERSEER or not scenario.model or (group.kind == "llm" and "model" not in own):
        return scenario
    shares_server = own.get("model") == scenario.model
    return scenario.model_copy(update={"model": None, "base_url": scenario.base_url if shares_server else None})


def _counts(groups: list[AgentGroup], role: str, size: int, where: str) -> list[int]:
    given = sum(group.count or 0 for group in groups)
    open_groups = sum(group.count is None for group in groups)
    if open_groups > 1:
        raise InputError(f"Only one {role} group in {where} may leave out its count.")
    if given > size or (given < size and not open_groups):
        raise InputError(
            f"The agents in {where} fill {given} {role} seats, but the world has {size}. "
            "Change the counts, leave one out to take the rest, or resize the world under `params`."
        )
    return [size - given if group.count is None else group.count for group in groups]


def with_defaults(group: AgentGroup, scenario: Scenario) -> AgentGroup:
    """The scenario's `model` and `base_url` replace a group's own; its `llm` table fills what a group leaves out."""
    kind, own = group.kind, dict(group.model_extra or {})
    if scenario.model:
        named = AgentGroup.of_model(scenario.model, count=group.count, role=group.role)
        if named.kind == "rule":
            return named
        kept = own if kind == "llm" else {key: own[key] for key in own.keys() & {"persona", "briefing"}}
        # A group's address belongs to the model that it named.
        kept = {key: value for key, value in kept.items() if key != "base_url" or own.get("model") == scenario.model}
        kind, own = named.kind, _fitting(named.kind, kept) | (named.model_extra or {})
    if kind == "llm" and scenario.base_url:
        own["base_url"] = scenario.base_url
    if kind not in ("llm", "python"):
        return group
    return AgentGroup(kind=kind, count=group.count, role=group.role, **_fitting(kind, scenario.llm) | own)


def _fitting(kind: str, options: dict[str, Any]) -> dict[str, Any]:
    """A function takes only some of a model's settings."""
    if clash := options.keys() & AgentGroup.model_fields.keys():
        raise InputError(f"The key {clash.pop()!r} belongs to a group of `agents`, not to `llm`.")
    known = POLICIES.load(kind).Options.model_fields
    return {key: value for key, value in options.items() if kind == "llm" or key in known}
