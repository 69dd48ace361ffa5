"""The changes to a scenario that seat a list of models."""

from collections.abc import Sequence
from typing import Any

from finsoc_engine.scenario import AgentGroup


def seat_models(models: Sequence[str], seats: int | None = None) -> dict[str, Any]:
    """Return the changes that divide `seats` evenly among the models. For one model, `seats` may be left out."""
    counts = [None if seats is None else len(range(place, seats, len(models))) for place in range(len(models))]
    groups = [AgentGroup.of_model(model, count=count).model_dump() for model, count in zip(models, counts, strict=True)]
    return {"agents": groups, "model": None} if models else {}
