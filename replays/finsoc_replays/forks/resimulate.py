"""Feeding a run's recorded decisions back through its world."""

from collections.abc import Iterator, Mapping
from itertools import pairwise, starmap
from typing import Any, cast

import numpy as np

from finsoc_engine.arrays import Array, Rows, grouped, sliced, take
from finsoc_engine.cells import like_cells, start_cells
from finsoc_engine.description import Description, Frozen
from finsoc_engine.errors import FinsocError, InputError
from finsoc_engine.loop import Batch
from finsoc_engine.policy import Policy, Request, reply_types
from finsoc_engine.scenario import Scenario
from finsoc_engine.schema import DecisionStatus
from finsoc_engine.simulation import Simulation, build_world
from finsoc_engine.world import Decisions, World
from finsoc_replays.forks.spec import ForkSpec
from finsoc_replays.scenarios.user_classes import warn_of_changed_code
from finsoc_replays.store import KNOWN, Reader, Run, Selection, at_least, select
from finsoc_replays.store.columns import to_numpy

MAX_SEAT_TURNS = 1_500_000
TEXTS = ("reasoning", "cause")


class RecordedPolicy(Policy[Frozen]):
    """Returns the stored decisions. Where none is stored, the decision counts as failed."""

    def __init__(self, description: Description, decisions: Rows, messages: Mapping[tuple[int, int], Rows]) -> None:
        self._messages = messages  # by turn and phase
        self._phases = [phase.name for phase in description.phases]
        steps = decisions["turn"].astype(np.int64) * len(self._phases) + decisions["phase"]
        order = np.argsort(steps, kind="stable")
        numbers, firsts = np.unique(steps[order], return_index=True)
        self._spans = dict(zip(numbers.tolist(), starmap(slice, pairwise([*firsts.tolist(), len(steps)])), strict=True))
        status = decisions["status"]
        marks = {"Ok": status != DecisionStatus.FAILED, "Forced": status == DecisionStatus.FORCED}
        kept = {name: column for name, column in decisions.items() if name not in ("turn", "phase", "status")}
        self._rows, self._any_forced = take(kept | marks, order), marks["Forced"].any()

    async def decide(self, request: Request) -> Decisions:
        phase = self._phases.index(request.phase.name)
        rows = sliced(self._rows, self._spans.get(request.turn * len(self._phases) + phase, slice(0)))
        blanks = request.blank_reply() | {"Ok": np.zeros(request.who.shape, bool)}
        blanks |= {"Forced": np.zeros(request.who.shape, bool)} if self._any_forced else {}
        blanks |= {name: np.full(request.who.shape, None) for name in TEXTS if name in rows}
        values = _laid_out(rows, request, blanks)
        ok, forced = request.who & values.pop("Ok"), values.pop("Forced", None)
        texts = {name: values.pop(name) for name in TEXTS if name in rows}
        if sent := self._messages.get((request.turn, phase)):
            texts["message"] = _laid_out(sent, request, {"text": np.full(ok.shape, None)})["text"]
        forced = None if forced is None else forced & request.who
        return Decisions(values, ok, forced=forced if forced is not None and forced.any() else None, **texts)


def _laid_out(rows: Rows, request: Request, blanks: Rows) -> Rows:
    """Fill arrays of the request's shape from the stored rows of its episodes and seats, and return them."""
    row, seat = request.episodes.searchsorted(rows["episode"]), rows["agent"] - request.first_agent
    width = request.who.shape[1]
    usable = (request.episodes.take(row, mode="clip") == rows["episode"]) & (seat >= 0) & (seat < width)
    kept = slice(None) if np.count_nonzero(usable) == len(usable) else np.flatnonzero(usable)
    cells = (row * width + seat)[kept]
    for name, blank in blanks.items():
        blank.ravel()[cells] = rows[name][kept]
    return blanks


def select_episodes(reader: Reader, run: Run, table: str, episodes: Array) -> Selection:
    """Select a table's rows in the smallest rectangle of replicates and cells that holds these episodes."""
    cells = run.manifest.numbering.cell(episodes)
    rows = select(reader, table, episode=range(episodes.min(), episodes.max() + 1))
    return rows.in_cell(range(cells.min(), cells.max() + 1))


def read_batches(run: Run, episodes: Array) -> Iterator[Array]:
    """Yield indices into the sorted episodes, in rectangles of replicates and cells that are cheap to read at once."""
    cells = run.manifest.cells
    largest = max(cell.description.seat_count * (cell.description.horizon or 1) for cell in cells)
    room = max(1, MAX_SEAT_TURNS // max(largest, 1))
    numbering, episodes = run.manifest.numbering, episodes.astype(np.int64)
    replicate, cell = numbering.replicate(episodes), numbering.cell(episodes)
    height = min(room, int(replicate.max(initial=0)) + 1)
    yield from grouped(replicate // height * len(cells) + cell // (room // height)).values()


def playable_world(run: Run, episode: int) -> tuple[World[Any], Description]:
    """Return an episode's world and description. Raise FinsocError if its rules have changed since it was played."""
    cell, spec = run.manifest.cell_of(episode), ForkSpec.of(run)
    if cell.scenario is None:
        raise InputError(f"Run {run.id} is an imported log: it has decisions, but no world to play them in.")
    world = spec.build(spec.branch_of(episode))[1] if spec else build_world(cell.scenario)
    if world.rules_version != cell.rules_version:
        raise FinsocError(
            f"Run {run.id} was played under version {cell.rules_version} of the {cell.scenario.world} rules, and "
            f"this finsoc has version {world.rules_version}. It still replays, but cannot be played again."
        )
    description, stored = world.describe_with(cell.description.seats), _numbering(cell.description)
    now = _numbering(description) | {"seats": sum(world.roles().values())}
    if changed := [name for name in now if now[name] != stored[name]]:
        raise FinsocError(
            f"The {cell.scenario.world} world has other {changed[0]} than the manifest of run {run.id} says. "
            "The run still replays, but cannot be played again."
        )
    warn_of_changed_code(run)
    return world, description.model_copy(update={"detectors": cell.description.detectors})


def _numbering(description: Description) -> dict[str, object]:
    """Return the parts of a description that stored indices refer to."""
    return {
        "phases": [(phase.name, phase.actions, [field.name for field in phase.fields]) for phase in description.phases],
        "events": [kind.name for kind in description.events],
        "seats": description.seat_count,
        "rounds": description.horizon,
    }


def _messages_by_step(reader: Reader, run: Run, episodes: Array) -> dict[tuple[int, int], Rows]:
    sent = select_episodes(reader, run, "messages", episodes).where(agent=KNOWN, phase=at_least(0), turn=at_least(1))
    rows = to_numpy(sent.read("episode", "turn", "phase", "agent", "text"))
    steps = grouped(rows["turn"].astype(np.int64) * 128 + rows["phase"])
    return {divmod(step, 128): take(rows, places) for step, places in steps.items()}


def resimulate(
    run: Run, reader: Reader, episodes: Array, with_texts: bool = False, mixed: bool = False
) -> list[tuple[Simulation, Batch]]:
    """Return, for each cell of the sorted episodes, a simulation that repeats their decisions, and its start.

    With `mixed`, like cells share one.
    """
    numbering, spec = run.manifest.numbering, ForkSpec.of(run)
    cells = {}
    for cell, rows in numbering.by_cell(episodes).items():
        world, description = playable_world(run, int(episodes[rows[0]]))
        cells[cell] = cast(Scenario, run.manifest.cells[cell].scenario), Simulation(world, description, ())
    groups = list(like_cells(cells)) if mixed and not spec else [[cell] for cell in cells]
    group_of = np.zeros(numbering.cells, np.int32)
    for number, group in enumerate(groups):
        group_of[group] = number
    firsts = [cells[group[0]][1] for group in groups]
    names = {name for first in firsts for phase in first.description.phases for name in reply_types(phase)}
    columns = ["episode", "turn", "phase", "agent", "status", *names, *(TEXTS if with_texts else ())]
    decisions = to_numpy(
        select_episodes(reader, run, "decisions", episodes).read(*columns, fill=dict.fromkeys(names, 0))
    )
    whose = grouped(group_of[numbering.cell(decisions["episode"])]) if len(groups) > 1 else None
    messages = _messages_by_step(reader, run, episodes) if any(first.world.conversation for first in firsts) else {}
    played = []
    for number, rows in grouped(group_of[numbering.cell(episodes)]).items():
        some, simulation = episodes[rows], firsts[number]
        if spec:
            batch = spec.start(simulation.world, some)
        else:
            simulation, batch = start_cells(cells, numbering.cell(some), some, numbering.replicate(some))
        own = decisions if whose is None else take(decisions, whose.get(number, some[:0]))
        policy = RecordedPolicy(simulation.description, own, messages)
        played.append((Simulation.played_by(policy, simulation.world, simulation.description), batch))
    return played
