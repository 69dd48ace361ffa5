"""What an emulator learns from: the answers of one phase, each with the numbers of the view that it was given at."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from finsoc_engine.arrays import Array, Rows, stacked
from finsoc_engine.description import Phase
from finsoc_engine.policy import Request, reply_types
from finsoc_engine.simulation import Simulation
from finsoc_engine.world import Decisions
from finsoc_replays.forks.snapshots import SetupSnapshots, funding_world


@dataclass(frozen=True)
class Answers:
    """Columns of equal length. `place` is the episode's in the sample, or the sample's size for any other."""

    turn: Array
    place: Array
    seat: Array
    view: Rows  # NaN where a value was hidden
    reply: Rows

    def __len__(self) -> int:
        return len(self.turn)

    @classmethod
    def joined(cls, pieces: Sequence["Answers"]) -> "Answers":
        """Return the answers of all the pieces, in their order."""
        keys = stacked([{"turn": some.turn, "place": some.place, "seat": some.seat} for some in pieces])
        return cls(**keys, view=stacked([some.view for some in pieces]), reply=stacked([some.reply for some in pieces]))

    def scores(self, phase: Phase) -> Array:
        """Return each answer as one number, which is close for answers of similar effect."""
        if "probability" in self.reply:
            return np.log((self.reply["probability"] + 1.0) / (101.0 - self.reply["probability"]))
        flags = [self.reply[item.name] / 2 for item in phase.fields if item.kind == "flag"]
        return sum(flags, self.reply["action"].astype(float))


def view_names(setup: SetupSnapshots, phase: Phase) -> list[str]:
    """Return the names of the numbers in a phase's view. Lists, such as a coalition's members, are left out."""
    start = setup.starts[0].take(np.arange(1))
    view = funding_world(setup.simulation).ask(start.state, 1, phase, start.draws).view
    return [name for name, values in view.items() if values.ndim == 2 and values.dtype.kind in "biuf"]


def recorded_answers(setup: SetupSnapshots, phase: Phase, names: list[str], seats: Array) -> list[Answers]:
    """Return the answers that the marked seats gave of their own in one phase of the record."""

    def answers_of(request: Request, decisions: Decisions) -> Answers:
        own = decisions.own & seats
        row, seat = np.nonzero(own)
        view = {name: np.broadcast_to(request.view[name], own.shape)[own].astype(float) for name in names}
        reply = {name: decisions.values[name][own] for name in reply_types(phase)}
        return Answers(np.full(len(row), request.turn), request.episodes[row], seat, view, reply)

    return [answers_of(*answered) for answered in setup.answers if answered[0].phase.name == phase.name]


def seat_groups(simulation: Simulation, role: str) -> Array:
    """Return the number of each seat's policy group, among the seats of a role."""
    sizes = [group.seats.stop - group.seats.start for group in simulation.groups if group.role == role]
    return np.repeat(np.arange(len(sizes)), sizes)
