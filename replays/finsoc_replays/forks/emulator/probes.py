"""Probes: single questions to a run's agents, at views that forks visit. They are stored as a run of their own."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import Field

from finsoc_engine.description import Phase
from finsoc_engine.policy import reply_types
from finsoc_engine.schema import DecisionStatus
from finsoc_replays.forks.emulator.answers import Answers
from finsoc_replays.forks.snapshots import SetupSnapshots
from finsoc_replays.runner.stored_spec import StoredSpec
from finsoc_replays.store import Reader, Run, select

MEMORY_PAIRS = 20
MEMORY_PROBES = 3 * 2 * MEMORY_PAIRS
MEMORY_T = 3.6  # standard errors: under one false finding in a hundred checks


class ProbeSpec(StoredSpec):
    """What a probe run asks about."""

    KEY = "probe"

    cell: int = Field(ge=0)
    first_episode: int  # of that cell
    episode: int | None
    target: float
    rounds: tuple[int, ...]
    shares: tuple[float, ...]
    calls: int | None  # the user's limit
    most: int  # probes
    check_memory: bool


@dataclass(frozen=True)
class Probe:
    """One question, and its answer once it has one."""

    source: int  # the episode whose agent is asked; one that the probed run lacks stands for a new agent
    turn: int
    phase: int
    agent: int
    lock_turn: int  # the round from which the fork that met this view had its lock; 0 in a check for memory
    view: dict[str, Any]
    reply: dict[str, float] | None = None  # None until it is asked, and empty if the reply failed
    run: str = ""  # the run that is probed


def read_probes(run: Run) -> list[Probe]:
    """Return the probes of a probe run, in the order in which they were chosen."""
    spec, phases = ProbeSpec.read(run), run.manifest.cells[0].description.phases
    with Reader([run]) as reader:
        asked = select(reader, "probes").read(order=["episode"]).to_pylist()
        decisions = select(reader, "decisions").read(exclude=["reasoning", "cause"]).to_pylist()
    replies = {
        row["episode"]: {name: row[name] for name in reply_types(phases[row["phase"]])}
        if row["status"] == DecisionStatus.OK
        else {}
        for row in decisions
    }
    keys = "source", "turn", "phase", "agent", "lock_turn"
    return [
        Probe(
            **{key: row[key] for key in keys},
            view=json.loads(row["view"]),
            reply=replies.get(row["episode"]),
            run=spec.run,
        )
        for row in asked
    ]


def stored_probes(setup: SetupSnapshots) -> dict[str, list[Probe]]:
    """Return the probes of a set-up's cells, by the id of the run that asked them, oldest first."""
    cells = {(part.run.id, part.cell_number) for part in setup.parts}
    asking = ProbeSpec.about(*(part.run for part in setup.parts))
    return {run.id: read_probes(run) for run, spec in reversed(asking) if (spec.run, spec.cell) in cells}


def probe_answers(
    probes: Sequence[Probe], phase: Phase, names: list[str], setup: SetupSnapshots, other: int
) -> Answers:
    """Return the answered probes of one phase. Those of episodes that are not in the sample get the place `other`."""
    sources = [(part.run.id, episode) for part in setup.parts for episode in part.episodes.tolist()]
    places = dict(zip(sources, setup.starts[0].episodes.tolist(), strict=True))
    description = setup.simulation.description
    number = [known.name for known in description.phases].index(phase.name)
    own = [probe for probe in probes if probe.phase == number and probe.reply and probe.lock_turn]
    return Answers(
        np.array([probe.turn for probe in own], int),
        np.array([places.get((probe.run, probe.source), other) for probe in own], int),
        np.array([probe.agent for probe in own], int) - description.first_agent(phase.role),
        {name: np.array([probe.view.get(name, np.nan) for probe in own], float) for name in names},
        {
            name: np.array([(probe.reply or {})[name] for probe in own], kind)
            for name, kind in reply_types(phase).items()
        },
    )


def shows_memory(probes: Sequence[Probe]) -> bool:
    """Return whether a run's check for memory found that answers depend on what an agent was asked before.

    The check asks pairs of new agents about two views: one agent A, A and B, and its partner B, B and A.
    """
    asked = [(probe.reply or {}).get("probability", np.nan) for probe in probes if not probe.lock_turn]
    if len(asked) < MEMORY_PROBES:
        return False
    first, again, other = np.reshape(asked[:MEMORY_PROBES], (3, MEMORY_PAIRS, 2))
    for change in (*(again - first).T, *(other[:, ::-1] - first).T):
        change = change[~np.isnan(change)]
        if len(change) >= MEMORY_PAIRS / 2 and abs(change.mean()) > 1 + MEMORY_T * change.std() / len(change) ** 0.5:
            return True
    return False
