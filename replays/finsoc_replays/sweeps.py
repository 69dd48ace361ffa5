"""A grid over scenario keys, and the table that compares its cells."""

from collections.abc import Mapping, Sequence
from itertools import product
from math import prod
from typing import Any

from finsoc_engine.errors import InputError
from finsoc_engine.models.terms import Terms
from finsoc_engine.scenario import Scenario
from finsoc_replays.pages import Exhibit, Note, Page, Table, interval, number
from finsoc_replays.running.plan import Plan
from finsoc_replays.scenarios import changed, parse_value
from finsoc_replays.store import Run
from finsoc_replays.summary import Summary

MOST_CELLS = 10_000
OUTCOMES_SHOWN = 2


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


def sweep_page(run: Run, summary: Summary) -> Page:
    about, keys = run.manifest.cells[0].description, list(summary.cells[0].values)
    outcomes = about.outcomes[: 1 if about.verdicts else OUTCOMES_SHOWN]
    troubled = any(cell.failed_replies or cell.invalid for cell in summary.cells)
    columns = [*keys, "episodes", *([about.verdicts[1], "95% interval"] if about.verdicts else [])]
    columns += [name for one in outcomes for name in (one.label, "95% interval")]
    columns += ["failed replies", "invalid", *(["could be"] if about.verdicts else [])] if troubled else []
    rows = []
    for cell in summary.cells:
        rate, row = cell.success, [*map(str, cell.values.values()), f"{cell.episodes:,}"]
        if about.verdicts:
            row += [number(rate.rate, "share"), interval(rate.low, rate.high, "share")] if rate else ["", ""]
        for one in outcomes:
            mean = cell.outcomes.get(one.name)
            row += [number(mean.mean, one.unit), interval(mean.low, mean.high, one.unit)] if mean else ["", ""]
        if troubled:
            row += [f"{cell.failed_replies:,} of {cell.replies:,}", f"{cell.invalid:,}"]
            if about.verdicts:
                row.append(interval(rate.worst_case, rate.best_case, "share") if rate and cell.invalid else "")
        rows.append(row)
    done = sum(cell.episodes for cell in summary.cells)
    state = f"{summary.status.capitalize()}: {done:,} of {summary.planned_episodes:,} episodes. {summary.reason}"
    exhibits: list[Exhibit] = [Note(state.strip(), "plain" if summary.status == "complete" else "caution")]
    if "model" not in keys:
        exhibits.append(Note(f"Agents: {', '.join(dict.fromkeys(cell.agents for cell in summary.cells))}"))
    return Page(f"{about.title} · {run.id}", [*exhibits, Table("", columns, rows)])
