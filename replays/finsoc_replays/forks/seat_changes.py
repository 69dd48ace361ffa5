"""A fork's changes to who sits in some seats: their model, persona, templates or settings."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from finsoc_engine.description import OVERSEER, Description, Frozen
from finsoc_engine.errors import InputError, unknown
from finsoc_engine.llm.seat_options import ModelOptions
from finsoc_engine.scenario import AgentGroup, Scenario
from finsoc_engine.simulation import seating, with_defaults
from finsoc_engine.world import World
from finsoc_replays.runner.prompt_check import check_wording
from finsoc_replays.scenarios.param_files import read_text

ASKED_KINDS = ("llm", "python")


class SeatChange(Frozen):
    """A new value of one option, for the agents from `first` up to `stop`."""

    key: str  # as the user gave it, such as "depositor-3.persona"
    value: Any
    first: int
    stop: int

    @property
    def option(self) -> str:
        """The key of an agent group that it sets."""
        return self.key.rpartition(".")[2]


def agents_named(description: Description, who: str) -> tuple[str, range]:
    """Return the proper name and the numbers of the agents meant by a name, a number or a role."""
    agents, who = description.agents, who.strip()
    if size := sum(seats.count for seats in description.seats if seats.role == who.lower()):
        first = description.first_agent(who.lower())
        return (agents[first][0] if size == 1 else who.lower()), range(first, first + size)
    if who.isdecimal() and len(who) < 20 and int(who) < len(agents):
        return agents[int(who)][0], range(int(who), int(who) + 1)
    for number, (name, _) in enumerate(agents):
        if name.lower() == who.lower():
            return name, range(number, number + 1)
    raise unknown("agent", who, [name for name, _ in agents[:30]], "this episode")


def seat_change(description: Description, key: str, value: Any) -> SeatChange:
    """Read `model`, `base_url` or `llm.OPTION`, which are for every seat, or `AGENT.OPTION`."""
    who, _, option = key.rpartition(".")
    if who.startswith("agents") or not (who or key in ("model", "base_url")):
        raise InputError(
            "A fork can set `mechanism`, `params.NAME`, `model`, `llm.KEY` for every model seat (such as llm.persona) "
            f"or `AGENT.KEY` for one (such as 3.persona), but not {key!r}."
        )
    if option not in ModelOptions.model_fields:
        raise unknown("setting", option, ModelOptions.model_fields, repr(key))
    if option == "model" and not isinstance(value, str):
        raise InputError(f"{key} takes PROVIDER:NAME, python:MODULE:FUNCTION or rule, not {value!r:.60}.")
    value = read_text(value) if isinstance(value, Path) else value
    check_wording(option, value)
    agents = range(description.seat_count)
    if who not in ("", "llm"):
        name, agents = agents_named(description, who)
        key = f"{name}.{option}"
    return SeatChange(key=key, value=value, first=agents.start, stop=agents.stop)


def reseated(scenario: Scenario, world: World[Any], changes: Sequence[SeatChange]) -> Scenario:
    """Return the scenario with these changes made, in order. Raises InputError for one that no seat would notice."""
    description, groups = world.describe(), list[tuple[range, AgentGroup]]()
    deciding, start = {phase.role for phase in description.phases}, 0
    for role, members in seating(scenario, world, description, f"scenario {scenario.name!r}").items():
        for group, count in members:
            groups.append((range(start, start := start + count), group.model_copy(update={"role": role})))
    for change in changes:
        before = [(part, group) for agents, group in groups for part in _split(agents, change)]
        chosen = [
            change.first <= part.start < change.stop and _takes(group, change, deciding) for part, group in before
        ]
        if not any(chosen):
            raise InputError(
                f"Cannot set {change.key}: no model sits there, and rule agents read no prompt."
                if change.option != "model"
                else f"Cannot set {change.key}: no agent that it names has a decision to make."
            )
        groups = [
            (part, _changed(group, change, scenario) if is_chosen else group)
            for (part, group), is_chosen in zip(before, chosen, strict=True)
        ]
    agents = tuple(group.model_copy(update={"count": len(part)}) for part, group in groups)
    # Each group now has its own model and URL, which the scenario's would replace.
    return scenario.model_copy(update={"agents": agents, "model": None, "base_url": None})


def _split(agents: range, change: SeatChange) -> list[range]:
    cuts = sorted({agents.start, agents.stop, *(cut for cut in (change.first, change.stop) if cut in agents)})
    return list(map(range, cuts, cuts[1:]))


def _takes(group: AgentGroup, change: SeatChange, deciding: set[str]) -> bool:
    if change.option == "model" and change.key != "llm.model":
        return group.role in deciding and (group.role != OVERSEER or change.key != "model")
    return group.role in deciding and group.kind in (("llm",) if change.option == "base_url" else ASKED_KINDS)


def _changed(group: AgentGroup, change: SeatChange, scenario: Scenario) -> AgentGroup:
    if change.option == "model":
        return with_defaults(group, scenario.model_copy(update={"model": change.value}))
    return AgentGroup.model_validate(group.model_dump() | {change.option: change.value})
