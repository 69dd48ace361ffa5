"""Seating the models that a user names."""

from collections.abc import Sequence
from typing import Any

from finsoc_engine.scenario import AgentGroup


def seated(models: Sequence[str], seats: int | None = None) -> dict[str, Any]:
    """Changes to a scenario that share out its seats among the models. One model needs no count of them."""
    counts = [None if seats is None else len(range(place, seats, len(models))) for place in range(len(models))]
    groups = [AgentGroup.of_model(model, count=count).model_dump() for model, count in zip(models, counts, strict=True)]
    return {"agents": groups, "model": None} if models else {}
