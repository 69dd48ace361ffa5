"""The episode to explain: its state before each turn, its decisions, and the outcome that is measured."""

from typing import NamedTuple

import numpy as np

from finsoc_engine.arrays import Rows
from finsoc_engine.description import Measure
from finsoc_engine.errors import InputError, unknown
from finsoc_engine.loop import Batch, ask_in
from finsoc_engine.simulation import Simulation
from finsoc_engine.world import Reply
from finsoc_replays.forks.capturing import played_turns
from finsoc_replays.forks.resimulate import resimulate
from finsoc_replays.store import Reader, Run, select

MAX_SEAT_TURNS = 2_000_000
FAILURE = Measure(name="failure", label="chance of failure", unit="share")


class Moment(NamedTuple):
    """A turn, and the index of one of its phases."""

    turn: int
    phase: int


START = Moment(1, -1)  # before any decision


class Record:
    """A finished, valid episode, played again from its stored decisions. Raises InputError for any other.

    `outcome` names one of the world's outcomes. By default it is failure, or the first where there is no verdict.
    """

    def __init__(self, run: Run, episode: int, outcome: str | None = None) -> None:
        if run.manifest.world is None:
            raise InputError(f"Run {run.id} is an imported log: it has decisions, but no world to play them in.")
        run.require_episode(episode)
        self.run, self.episode, self.cell = run, episode, run.manifest.cell_of(episode)
        self.description = description = self.cell.description
        outcomes = {
            measure.name: measure for measure in ((FAILURE,) if description.verdicts else ()) + description.outcomes
        }
        if not outcomes:
            raise InputError(f"The {run.manifest.world} world has no outcome to explain.")
        if outcome is not None and outcome not in outcomes:
            raise unknown("outcome", outcome, outcomes, f"run {run.id}")
        self.outcome = outcomes[outcome or next(iter(outcomes))]
        if any(seats.kind in ("emulator", "surrogate") for seats in description.seats):
            raise InputError(f"An emulator played part of run {run.id}. Blame the run that it came from instead.")
        if description.seat_count * (description.horizon or 1) > MAX_SEAT_TURNS:
            raise InputError(f"Blame takes episodes of at most {MAX_SEAT_TURNS:,} seats × {description.turn_word}s.")
        with Reader([run]) as reader:
            if not select(reader, "episodes", episode=episode, valid=True).exists():
                raise InputError(
                    f"Episode {episode} of run {run.id} is unfinished, or invalid because too many replies failed."
                )
            [(recorded, start)] = resimulate(run, reader, np.array([episode]), with_texts=True)
        assert self.cell.scenario
        self.world, self.turns = recorded.world, played_turns(recorded, start)
        self.agents = Simulation.of(self.cell.scenario, self.world)
        self.starts = [start, *(turn.batch for turn in self.turns[:-1])]
        self.steps = {
            Moment(turn.batch.turn, phase): step for turn in self.turns for phase, step in enumerate(turn.steps)
        }
        self.value = float(self.measure(self.turns[-1].batch)["outcome"][0])
        if np.isnan(self.value):
            raise InputError(f"The {self.outcome.label} of episode {episode} is unknown. Choose another --outcome.")

    @property
    def explains_failure(self) -> bool:
        """Whether the outcome is the verdict, and not a number."""
        return self.outcome is FAILURE

    def measure(self, ended: Batch) -> Rows:
        """Return the `outcome` of each episode of a batch that has ended. A failure is 1."""
        outcomes = self.world.outcomes(ended.state, ended.turn)
        values = np.logical_not(outcomes["success"]) if self.explains_failure else outcomes[self.outcome.name]
        return {"outcome": np.asarray(values, float)}

    def first_agent(self, phase: int) -> int:
        """Return the number of the agent in a phase's first seat."""
        return self.description.first_agent(self.description.phases[phase].role)

    def nearest_peers(self, moment: Moment, seat: int) -> Reply | None:
        """Return the answers of a seat's peers in the nearest turn in which any answered that phase, as flat arrays."""
        for turn in sorted(range(1, len(self.turns) + 1), key=lambda turn: abs(turn - moment.turn)):
            step = self.steps[Moment(turn, moment.phase)]
            peers = step.decisions.ok[0] & (np.arange(step.asked.shape[1]) != seat)
            if peers.any():
                return {name: values[0, peers] for name, values in step.decisions.values.items()}
            if len(peers) == 1:
                break
        return None

    def rule_answer(self, moment: Moment) -> Reply:
        """Return what rule agents would have answered at a recorded moment."""
        step, batch = self.steps[moment], self.starts[moment.turn - 1]
        view = ask_in(self.agents, batch, step.before, step.phase).view
        return self.world.rule(step.phase, view, batch.traits, moment.turn, batch.draws)
