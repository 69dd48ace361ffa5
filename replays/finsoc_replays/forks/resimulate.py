"""Feeding a run's recorded decisions back through its world."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from finsoc_engine.arrays import Array, Rows, grouped, take
from finsoc_engine.description import Description, Frozen
from finsoc_engine.errors import FinsocError, InputError
from finsoc_engine.loop import Batch
from finsoc_engine.policy import Policy, Request, reply_types
from finsoc_engine.schema import DecisionStatus, schema
from finsoc_engine.simulation import Simulation, build_world
from finsoc_engine.world import Decisions, World
from finsoc_replays.forks.spec import ForkSpec
from finsoc_replays.store import Reader, Run
from finsoc_replays.store.columns import sql_type, to_numpy

SEAT_TURNS_AT_ONCE = 1_500_000
TEXTS = ("reasoning", "cause")


class RecordedPolicy(Policy[Frozen]):
    """Answers as the record says. Where it holds no answer, nobody decided."""

    def __init__(self, description: Description, decisions: Rows) -> None:
        self._phases = [phase.name for phase in description.phases]
        steps = decisions["turn"].astype(np.int64) * len(self._phases) + decisions["phase"]
        order = np.argsort(steps, kind="stable")
        self._rows, self._order, self._steps = decisions, order, steps[order]

    async def decide(self, request: Request) -> Decisions:
        step = request.turn * len(self._phases) + self._phases.index(request.phase.name)
        found = self._order[slice(*self._steps.searchsorted([step, step + 1]))]
        episode, seat = self._rows["episode"].take(found), self._rows["agent"].take(found) - request.first_agent
        row, width = request.episodes.searchsorted(episode), request.who.shape[1]
        usable = (request.episodes.take(row, mode="clip") == episode) & (seat >= 0) & (seat < width)
        found, cells = found[usable], (row * width + seat)[usable]

        def laid_out(name: str, blank: Array) -> Array:
            blank.reshape(-1)[cells] = self._rows[name].take(found)
            return blank

        status = laid_out("status", np.full(request.who.shape, DecisionStatus.FAILED, np.int8))
        ok, forced = request.who & (status != DecisionStatus.FAILED), request.who & (status == DecisionStatus.FORCED)
        values = {name: laid_out(name, blank) for name, blank in request.blank_reply().items()}
        texts = {name: laid_out(name, np.full(ok.shape, None)) for name in TEXTS if name in self._rows}
        return Decisions(values, ok, forced=forced if forced.any() else None, **texts)


def among(episodes: Array, cells: int) -> str:
    """SQL that picks the least rectangle of laps and cells that holds these episodes."""
    places = episodes % cells
    laps = f"episode BETWEEN {episodes.min()} AND {episodes.max()}"
    return laps if cells == 1 else f"{laps} AND episode % {cells} BETWEEN {places.min()} AND {places.max()}"


def in_bundles(run: Run, episodes: Array) -> Iterator[Array]:
    """Places among these rising episodes, in rectangles of laps and cells that are cheap to read back at once."""
    cells = run.manifest.cells
    largest = max(cell.description.seat_count * (cell.description.horizon or 1) for cell in cells)
    room = max(1, SEAT_TURNS_AT_ONCE // max(largest, 1))
    laps = min(room, int(episodes.max(initial=0)) // len(cells) + 1)
    lap, place = np.divmod(episodes.astype(np.int64), len(cells))
    yield from grouped(lap // laps * len(cells) + place // (room // laps)).values()


def playable_world(run: Run, episode: int) -> tuple[World[Any], Description]:
    """The world in which an episode was played, with its seats, if this finsoc still has its rules."""
    cell, spec = run.manifest.cell_of(episode), ForkSpec.of(run)
    if cell.scenario is None:
        raise InputError(f"Run {run.id} is an imported log: it has decisions, but no world to play them in.")
    world = spec.staged(spec.branch_of(episode))[1] if spec else build_world(cell.scenario)
    if world.rules_version != cell.rules_version:
        raise FinsocError(
            f"Run {run.id} was played under version {cell.rules_version} of the {cell.scenario.world} rules, and "
            f"this finsoc has version {world.rules_version}. It still replays, but cannot be played again."
        )
    description, stored = world.seated(cell.description.seats), _numbering(cell.description)
    now = _numbering(description) | {"seats": sum(world.roles().values())}
    if changed := [name for name in now if now[name] != stored[name]]:
        raise FinsocError(
            f"The {cell.scenario.world} world has other {changed[0]} than the manifest of run {run.id} says. "
            "The run still replays, but cannot be played again."
        )
    return world, description


def _numbering(description: Description) -> dict[str, object]:
    """What gives the stored numbers their meaning."""
    return {
        "phases": [(phase.name, phase.actions, [field.name for field in phase.fields]) for phase in description.phases],
        "events": [kind.name for kind in description.events],
        "seats": description.seat_count,
        "rounds": description.horizon,
    }


def resimulate(run: Run, reader: Reader, episodes: Array, with_texts: bool = False) -> list[tuple[Simulation, Batch]]:
    """Some episodes, in rising order, at their start and with the record in every seat: a batch for each cell."""
    cells, spec = run.manifest.cells, ForkSpec.of(run)
    batches = [episodes[rows] for rows in grouped(episodes % len(cells)).values()]
    worlds = [playable_world(run, int(some[0])) for some in batches]
    described = [description for _, description in worlds]
    kinds = schema(described)["decisions"]
    names = {name for description in described for phase in description.phases for name in reply_types(phase)}
    # Gaps would turn a column of small numbers into floats or objects.
    fields = "".join(f', coalesce("{name}", 0)::{sql_type(kinds[name])} AS "{name}"' for name in names)
    fields += "".join(f", {name}" for name in TEXTS if with_texts)
    query = f"SELECT episode, turn, phase, agent, status{fields} FROM raw_decisions WHERE {among(episodes, len(cells))}"
    decisions = to_numpy(reader.sql(query))
    whose = grouped(decisions["episode"] % len(cells)) if len(batches) > 1 else None
    played = []
    for some, (world, description) in zip(batches, worlds, strict=True):
        cell = run.manifest.cell_of(int(some[0]))
        assert cell.scenario
        own = decisions if whose is None else take(decisions, whose.get(some[0] % len(cells), some[:0]))
        simulation = Simulation.played_by(RecordedPolicy(description, own), world, description)
        if spec:
            played.append((simulation, spec.start(world, some)))
        else:
            played.append((simulation, Batch.start(simulation, cell.scenario.seed, some, some // len(cells))))
    return played
