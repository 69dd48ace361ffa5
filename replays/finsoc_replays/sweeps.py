"""A grid over scenario keys."""

from collections.abc import Mapping, Sequence
from itertools import product
from math import prod
from typing import Any

from finsoc_engine.errors import InputError
from finsoc_engine.models.terms import Terms
from finsoc_engine.scenario import Scenario
from finsoc_replays.running.plan import Plan
from finsoc_replays.scenarios import changed, parse_value

MOST_CELLS = 10_000


def parse_grid(options: Sequence[str]) -> dict[str, list[Any]]:
    grid: dict[str, list[Any]] = {}
    for option in options:
        key, _, text = (part.strip() for part in option.partition("="))
        listed = parse_value(f"[{text}]")
        words = [parse_value(word.strip()) for word in text.split(",") if word.strip()]
        if not key or not words:
            raise InputError(f"--vary takes KEY=A,B,C, such as mechanism=none,coalition, not {option!r}.")
        if key in grid:
            raise InputError(f"--vary names {key!r} twice. List all its values in one.")
        grid[key] = listed if isinstance(listed, list) and any(sign in text for sign in "[{\"'") else words
    return grid


def sweep_plan(scenario: Scenario, grid: Mapping[str, Sequence[Any]], terms: Terms | None = None) -> Plan:
    """Cells share the scenario's seed, so episode k of each has the same draws."""
    for key, values in grid.items():
        if key in ("episodes", "name"):
            raise InputError(f"A sweep cannot vary {key!r}: all its cells share it.")
        if not values or len(set(map(repr, values))) < len(values):
            raise InputError(f"The values of {key!r} must differ, and there must be at least one.")
    if (size := prod(len(values) for values in grid.values())) > MOST_CELLS:
        raise InputError(f"This grid has {size:,} cells, and a sweep holds at most {MOST_CELLS:,}.")
    cells = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    return Plan([changed(scenario, cell) for cell in cells], terms or Terms(), cells, "sweep")
