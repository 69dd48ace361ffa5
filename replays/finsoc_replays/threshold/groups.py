"""Sorting stored episodes into groups that may be counted together."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from finsoc_engine.arrays import Array, Rows, take
from finsoc_engine.errors import InputError
from finsoc_engine.scenario import Scenario
from finsoc_replays.store import Cell, Reader, Run
from finsoc_replays.store.columns import to_numpy


@dataclass(frozen=True)
class Part:
    """The finished, valid episodes of one cell of a run, in rising order."""

    run: Run
    cell: Cell
    scenario: Scenario
    outcomes: Rows
    invalid: int

    @property
    def episodes(self) -> Array:
        return self.outcomes["episode"]


@dataclass(frozen=True)
class Group:
    world: str
    agents: str
    mechanism: str
    settings: dict[str, Any]  # the parameters that set it apart from the other groups
    parts: list[Part] = field(default_factory=list)

    @property
    def label(self) -> str:
        settings = "".join(f", {key} = {value}" for key, value in self.settings.items())
        return f"{self.world}, mechanism {self.mechanism}, agents: {self.agents}{settings}"

    @property
    def invalid(self) -> int:
        return sum(part.invalid for part in self.parts)

    def column(self, name: str) -> Array:
        return np.concatenate([part.outcomes[name] for part in self.parts])


def groups_of(runs: Sequence[Run], pool: bool = False, episode: int | None = None) -> list[Group]:
    """One group for each world, set of parameters, kind of agent and mechanism; with `pool`, for each world."""
    parts = [part for run in {run.id: run for run in runs}.values() for part in _parts(run, episode)]
    if not any(len(part.episodes) for part in parts):
        invalid = sum(part.invalid for part in parts)
        why = f"too many replies failed in all {invalid}" if invalid else "none has finished"
        raise InputError(f"There is no valid episode to measure: {why}.")
    alike: dict[str, list[Part]] = {}
    for part in parts:
        scenario, players = part.scenario, part.cell.description.players
        scripts = [group.model_extra for group in scenario.agents if group.kind == "script"]
        key = scenario.world if pool else repr((scenario.world, scenario.mechanism, scenario.params, players, scripts))
        alike.setdefault(key, []).append(part)
    return [
        Group(
            members[0].scenario.world,
            " and ".join(dict.fromkeys(part.cell.description.players for part in members)),
            " and ".join(dict.fromkeys(part.scenario.mechanism for part in members)),
            {} if pool else _setting_apart(members[0].scenario, [part.scenario for part in parts]),
            members,
        )
        for members in alike.values()
    ]


def _setting_apart(scenario: Scenario, others: list[Scenario]) -> dict[str, Any]:
    same_world = [other.params for other in others if other.world == scenario.world]
    return {key: value for key, value in scenario.params.items() if any(one.get(key) != value for one in same_world)}


def _parts(run: Run, episode: int | None) -> list[Part]:
    cells = run.manifest.cells
    for cell in cells:
        if cell.scenario is None or "early_commitment" not in {one.name for one in cell.description.outcomes}:
            what = f"the {cell.scenario.world} world" if cell.scenario else "an imported log"
            raise InputError(
                f"Run {run.id} has no threshold: {what} has no commitments. "
                "Thresholds are for bank-run, rollover and crowdfunding."
            )
    chosen = "" if episode is None else f"WHERE episode = {episode:d}"
    with Reader([run]) as reader:
        query = f"SELECT episode, turns, valid, success, early_commitment FROM raw_episodes {chosen} ORDER BY episode"
        rows = to_numpy(reader.sql(query))
    if episode is not None and not len(rows["episode"]):
        raise InputError(f"Run {run.id} has no finished episode {episode}. Episodes count from 0.")
    parts = []
    for place, cell in enumerate(cells):
        mine = rows["episode"] % len(cells) == place
        if cell.scenario and mine.any():
            valid = take(rows, np.flatnonzero(mine & rows["valid"]))
            parts.append(Part(run, cell, cell.scenario, valid, int(mine.sum()) - len(valid["episode"])))
    return parts
