"""Seating the models that a user names."""

from collections.abc import Sequence
from typing import Any


def seated(models: Sequence[str], seats: int | None = None) -> dict[str, Any]:
    """Changes to a scenario that share out its seats among the models. One model needs no count of them."""
    groups: list[dict[str, Any]] = []
    for place, model in enumerate(models):
        provider, _, name = model.partition(":")
        policy = {"kind": "python", "function": name} if provider == "python" else {"kind": "llm", "model": model}
        count = None if seats is None else len(range(place, seats, len(models)))
        groups.append({"count": count} | ({"kind": "rule"} if model == "rule" else policy))
    return {"agents": groups, "model": None} if models else {}
