"""A scenario: which world is played, by whom, and how often."""

from typing import Any

from pydantic import ConfigDict, Field

from finsoc_engine.description import Frozen


class AgentGroup(Frozen):
    """Consecutive seats with one policy. Other keys are that policy's options."""

    model_config = ConfigDict(extra="allow")

    kind: str = "rule"
    count: int | None = Field(None, ge=0, strict=True)  # left out: the role's remaining seats
    role: str | None = None  # left out: the world's main role

    @classmethod
    def of_model(cls, model: str, **keys: Any) -> "AgentGroup":
        """`model` is PROVIDER:NAME, python:MODULE:FUNCTION or "rule"."""
        provider, _, name = model.partition(":")
        named = {"kind": "python", "function": name} if provider == "python" else {"kind": "llm", "model": model}
        return cls.model_validate(keys if model == "rule" else keys | named)


class Scenario(Frozen):
    """Which world is played, with which parameters and agents, and how often. It has the keys of a scenario file."""

    name: str = "scenario"
    about: str = ""
    world: str
    mechanism: str = "none"
    episodes: int = Field(1, ge=1, le=100_000_000, strict=True)
    seed: int = Field(0, ge=0, le=2**63 - 1, strict=True)
    params: dict[str, Any] = Field(default_factory=dict)
    agents: tuple[AgentGroup, ...] = ()
    model: str | None = None  # fills every seat
    base_url: str | None = None
    llm: dict[str, Any] = Field(default_factory=dict)  # settings for every model seat
