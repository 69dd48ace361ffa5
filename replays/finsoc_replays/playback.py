"""Feeding a run's recorded decisions back through its world."""

from typing import Any

import numpy as np

from finsoc_engine.arrays import Array, Rows
from finsoc_engine.description import Description, Frozen
from finsoc_engine.errors import FinsocError, InputError
from finsoc_engine.loop import Batch
from finsoc_engine.policy import Policy, Request, reply_types
from finsoc_engine.society import Society, build_world
from finsoc_engine.tables import Reply
from finsoc_engine.world import Decisions, World
from finsoc_replays.lineage import Lineage
from finsoc_replays.store import Reader, Run
from finsoc_replays.store.columns import to_numpy

TEXTS = ("reasoning", "cause")


class Recorded(Policy[Frozen]):
    """Answers as the record says. Where it holds no answer, nobody decided."""

    def __init__(self, description: Description, decisions: Rows) -> None:
        self._phases = [phase.name for phase in description.phases]
        self._rows = decisions
        self._steps = decisions["turn"].astype(np.int64) * len(self._phases) + decisions["phase"]

    async def decide(self, request: Request) -> Decisions:
        step = request.turn * len(self._phases) + self._phases.index(request.phase.name)
        found = np.arange(*np.searchsorted(self._steps, [step, step + 1]))
        episode, seat = self._rows["episode"][found], self._rows["agent"][found] - request.first_agent
        row = np.minimum(np.searchsorted(request.episodes, episode), len(request.episodes) - 1)
        usable = (request.episodes[row] == episode) & (seat >= 0) & (seat < request.who.shape[1])
        texts = {name: np.full(request.who.shape, None) for name in TEXTS if name in self._rows}
        for name, text in texts.items():
            text[row[usable], seat[usable]] = self._rows[name][found[usable]]
        usable &= self._rows["status"][found] != Reply.FAILED
        found, cells = found[usable], (row[usable], seat[usable])

        values, ok, forced = request.blank_reply(), np.zeros_like(request.who), np.zeros_like(request.who)
        ok[cells], forced[cells] = True, self._rows["status"][found] == Reply.FORCED
        for name, column in values.items():
            column[cells] = np.nan_to_num(self._rows[name][found].astype(float))
        return Decisions(values, ok & request.who, forced=forced & request.who if forced.any() else None, **texts)


def among(episodes: Array, cells: int) -> str:
    """SQL that picks consecutive episodes of one cell."""
    first, last = int(episodes[0]), int(episodes[-1])
    return f"episode BETWEEN {first} AND {last} AND episode % {cells} = {first % cells}"


def playable_world(run: Run, episode: int) -> World[Any]:
    """The world in which an episode was played, if this finsoc still has its rules."""
    cell, lineage = run.manifest.cell_of(episode), Lineage.of(run)
    if cell.scenario is None:
        raise InputError(f"Run {run.id} is an imported log: it has decisions, but no world to play them in.")
    world = lineage.staged(lineage.branch_of(episode))[1] if lineage else build_world(cell.scenario)
    if world.rules_version != cell.rules_version:
        raise FinsocError(
            f"Run {run.id} was played under version {cell.rules_version} of the {cell.scenario.world} rules, and "
            f"this finsoc has version {world.rules_version}. It still replays, but cannot be played again."
        )
    return world


def played_back(run: Run, reader: Reader, episodes: Array, with_texts: bool = False) -> tuple[Society, Batch]:
    """Some episodes of one cell, in rising order, at their start and with the record in every seat."""
    cell, cells = run.manifest.cell_of(int(episodes[0])), len(run.manifest.cells)
    world, lineage = playable_world(run, int(episodes[0])), Lineage.of(run)
    assert cell.scenario
    description = world.seated(cell.description.seats)
    fields = "".join({f', "{name}"' for phase in description.phases for name in reply_types(phase)})
    fields += "".join(f", {name}" for name in TEXTS if with_texts)
    query = f"SELECT episode, turn, phase, agent, status{fields} FROM raw_decisions WHERE {among(episodes, cells)}"
    decisions = to_numpy(reader.sql(f"{query} ORDER BY turn, phase"))
    society = Society.played_by(Recorded(description, decisions), world, description)
    if lineage:
        return society, lineage.start(world, episodes)
    return society, Batch.start(society, cell.scenario.seed, episodes, episodes // cells)
