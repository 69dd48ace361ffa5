"""Sorting stored episodes into groups that may be counted together."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from finsoc_engine.arrays import Array, Rows, take
from finsoc_engine.errors import InputError
from finsoc_engine.scenario import Scenario
from finsoc_engine.worlds.funding.measures import has_commitments
from finsoc_replays.forks.setup_settings import differing_settings, seat_settings, talk_settings
from finsoc_replays.forks.spec import ForkSpec
from finsoc_replays.store import Cell, Reader, Run, select
from finsoc_replays.store.columns import to_numpy


@dataclass(frozen=True)
class CellEpisodes:
    """The finished, valid episodes of one cell of a run, in rising order."""

    run: Run
    cell: Cell
    scenario: Scenario
    outcomes: Rows
    invalid: int

    @property
    def episodes(self) -> Array:
        return self.outcomes["episode"]

    @property
    def cell_number(self) -> int:
        """The cell's place in its run."""
        return next(place for place, cell in enumerate(self.run.manifest.cells) if cell is self.cell)

    @cached_property
    def setup_key(self) -> str:
        """A text that is equal for cells that differ in nothing that can change a prompt or an answer but the seed."""
        scenario, players = self.scenario, self.cell.description.policy_label
        settings = sorted((scenario.params | talk_settings(scenario) | seat_settings(self.cell)).items())
        return repr((scenario.world, scenario.mechanism, players, settings))


@dataclass(frozen=True)
class EpisodeGroup:
    world: str
    agents: str
    mechanism: str
    settings: dict[str, Any]  # the parameters and seats' options that set it apart from the other groups
    parts: list[CellEpisodes] = field(default_factory=list)

    @property
    def invalid(self) -> int:
        return sum(part.invalid for part in self.parts)

    def of_cell(self, cell: int) -> "EpisodeGroup":
        """Return the group with only the episodes of one cell. They must all be of one run."""
        return replace(self, parts=[part for part in self.parts if part.cell_number == cell])

    def column(self, name: str) -> Array:
        return np.concatenate([part.outcomes[name] for part in self.parts])


def groups_of(runs: Sequence[Run], pool: bool = False) -> list[EpisodeGroup]:
    """Return the runs' valid episodes by set-up, as `setup_key` tells them apart; with `pool`, by world alone."""
    parts = _without_repeats([part for run in {run.id: run for run in runs}.values() for part in _parts(run)])
    if not any(len(part.episodes) for part in parts):
        invalid = sum(part.invalid for part in parts)
        why = f"too many replies failed in all {invalid}" if invalid else "none has finished"
        raise InputError(f"There is no valid episode to measure: {why}.")
    alike: dict[str, list[CellEpisodes]] = {}
    for part in parts:
        alike.setdefault(part.scenario.world if pool else part.setup_key, []).append(part)
    differing = differing_settings([members[0].cell for members in alike.values()])
    return [
        EpisodeGroup(
            members[0].scenario.world,
            " and ".join(dict.fromkeys(part.cell.description.policy_label for part in members)),
            " and ".join(dict.fromkeys(part.scenario.mechanism for part in members)),
            {} if pool else settings,
            members,
        )
        for members, settings in zip(alike.values(), differing, strict=True)
    ]


def group_with(run: Run, episode: int) -> EpisodeGroup:
    """Return the group that holds an episode. Raise InputError if it is unfinished or invalid."""
    run.require_episode(episode)
    for group in groups_of([run]):
        if episode in group.column("episode"):
            return group
    raise InputError(f"Episode {episode} of run {run.id} is unfinished, or invalid because too many replies failed.")


def group_of_cell(run: Run, cell: int) -> EpisodeGroup:
    """Return the episodes of one cell of a run. Raise InputError if it has no valid one."""
    if not 0 <= cell < len(run.manifest.cells):
        raise InputError(f"Run {run.id} has cells 0 to {len(run.manifest.cells) - 1}, and no cell {cell}.")
    for group in groups_of([run]):
        if any(len(part.episodes) for part in group.of_cell(cell).parts):
            return group.of_cell(cell)
    raise InputError(f"Cell {cell} of run {run.id} has no finished, valid episode of its own.")


def _without_repeats(parts: list[CellEpisodes]) -> list[CellEpisodes]:
    """Rule and script agents play a seed's episodes alike every time, so a repeat is no new evidence."""
    played: dict[tuple[str, int], Array] = {}
    kept = []
    for part in parts:
        if all(seats.kind in ("rule", "script") for seats in part.cell.description.seats):
            key = part.setup_key, part.scenario.seed
            drawn, before = part.run.manifest.numbering.replicate(part.episodes), played.get(key, part.episodes[:0])
            played[key] = np.concatenate([before, drawn])
            part = replace(part, outcomes=take(part.outcomes, np.flatnonzero(~np.isin(drawn, before))))
        if len(part.episodes) or part.invalid:
            kept.append(part)
    return kept


def _parts(run: Run) -> list[CellEpisodes]:
    cells = run.manifest.cells
    for cell in cells:
        if cell.scenario is None or not has_commitments(cell.description):
            what = f"the {cell.scenario.world} world" if cell.scenario else "an imported log"
            raise InputError(
                f"Run {run.id} has no threshold: {what} has no commitments. "
                "Thresholds are for bank-run, rollover and crowdfunding."
            )
    if run.manifest.kind == "probe":
        raise InputError(f"Run {run.id} holds probes, and no episodes. Give it alone, or the run that it probed.")
    if spec := ForkSpec.of(run):
        raise InputError(f"Run {run.id} is a fork. Measure the run that it came from, {spec.run}.")
    names = {outcome.name for cell in cells for outcome in cell.description.outcomes}
    columns = ["episode", "turns", "valid", "success", *names & {"early_commitment", "launch_round"}]
    with Reader([run]) as reader:
        rows = to_numpy(select(reader, "episodes").read(*columns, order=["episode"]))
    rows["draw_key"] = run.manifest.draw_keys(rows["episode"])
    parts = []
    for place, mine in run.manifest.numbering.by_cell(rows["episode"]).items():
        if scenario := cells[place].scenario:
            valid = take(rows, mine[rows["valid"][mine]])
            parts.append(CellEpisodes(run, cells[place], scenario, valid, len(mine) - len(valid["episode"])))
    return parts
