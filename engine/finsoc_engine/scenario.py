"""A scenario: which world is played, by whom, and how often."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field

from finsoc_engine.agents import POLICIES
from finsoc_engine.description import Frozen
from finsoc_engine.monitor.detectors import DETECTORS
from finsoc_engine.registry import Registry, is_user_class
from finsoc_engine.talk.settings import MAX_RUMOURS, Rumour, Talk
from finsoc_engine.worlds import WORLDS
from finsoc_engine.worlds.mechanisms import MECHANISMS

MAX_CELL_EPISODES = 100_000_000
CLASS_KEYS: dict[str, Registry[Any]] = {
    "world": WORLDS,
    "mechanism": MECHANISMS,
    "agents": POLICIES,
    "detectors": DETECTORS,
}


class AgentGroup(Frozen):
    """Consecutive seats with one policy. Other keys are that policy's options."""

    model_config = ConfigDict(extra="allow")

    kind: Annotated[str, BeforeValidator(POLICIES.name_of)] = "rule"
    count: int | None = Field(None, ge=0, strict=True)  # left out: the role's remaining seats
    role: str | None = None  # left out: the world's main role

    @classmethod
    def of_model(cls, model: str, **keys: Any) -> "AgentGroup":
        """`model` is PROVIDER:NAME, python:MODULE:FUNCTION or "rule"."""
        provider, _, name = model.partition(":")
        named = {"kind": "python", "function": name} if provider == "python" else {"kind": "llm", "model": model}
        return cls.model_validate(keys if model == "rule" else keys | named)


class Scenario(Frozen):
    """Which world is played, with which parameters and agents, and how often. It has the keys of a scenario file.

    `world`, `mechanism`, each of `detectors` and an agent's `kind` may be given as a class. Its name is kept.
    """

    name: str = "scenario"
    about: str = ""
    world: Annotated[str, BeforeValidator(WORLDS.name_of)]
    mechanism: Annotated[str, BeforeValidator(MECHANISMS.name_of)] = "none"
    episodes: int = Field(1, ge=1, le=MAX_CELL_EPISODES, strict=True)
    seed: int = Field(0, ge=0, le=2**63 - 1, strict=True)
    params: dict[str, Any] = Field(default_factory=dict)
    agents: tuple[AgentGroup, ...] = ()
    detectors: Annotated[tuple[str, ...], BeforeValidator(DETECTORS.names_of)] = ()  # beside the built-in ones
    model: str | None = None  # fills every seat
    base_url: str | None = None
    llm: dict[str, Any] = Field(default_factory=dict)  # settings for every model seat
    talk: Talk | None = None
    rumours: tuple[Rumour, ...] = Field((), max_length=MAX_RUMOURS)

    @property
    def user_classes(self) -> dict[str, Registry[Any]]:
        """The name and registry of each class that it takes from the user, and not from an installed package."""
        names: dict[str, Registry[Any]] = {self.world: WORLDS, self.mechanism: MECHANISMS}
        names |= {group.kind: POLICIES for group in self.agents} | dict.fromkeys(self.detectors, DETECTORS)
        return {name: registry for name, registry in names.items() if is_user_class(name)}


def with_class_names(changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return changes to a scenario, by dotted key, with each class replaced by its name, as a Scenario keeps it."""

    def named(key: str, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [named(key, item) for item in value]
        if isinstance(value, dict):
            return {name: named(key, item) for name, item in value.items()}
        return CLASS_KEYS[key].name_of(value)

    stems = {key: key.partition(".")[0] for key in changes}
    return {key: named(stems[key], value) if stems[key] in CLASS_KEYS else value for key, value in changes.items()}
