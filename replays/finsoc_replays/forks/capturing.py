"""Playing a batch unstored, and keeping its turns, or what its agents saw and decided."""

from dataclasses import dataclass, field
from typing import Any

from finsoc_engine.description import Frozen
from finsoc_engine.loop import Batch, Turn, play, run_sync
from finsoc_engine.policy import Policy, Request
from finsoc_engine.simulation import Simulation
from finsoc_engine.world import Decisions


@dataclass
class CapturingPolicy(Policy[Frozen]):
    """Decides as `policy` does, and keeps each request with its decisions."""

    policy: Policy[Any]
    answers: list[tuple[Request, Decisions]] = field(default_factory=list)

    async def decide(self, request: Request) -> Decisions:
        decisions = await self.policy.decide(request)
        self.answers.append((request, decisions))
        return decisions


def played_turns(simulation: Simulation, batch: Batch) -> list[Turn]:
    """Play a batch to its end, and return every turn."""

    async def collect() -> list[Turn]:
        return [turn async for turn in play(simulation, batch)]

    return run_sync(collect())


def played_answers(record: Simulation, batch: Batch) -> list[tuple[Request, Decisions]]:
    """Play what `resimulate` gave, and return each request with its decisions."""
    capture = CapturingPolicy(record.groups[0].policy)
    played_turns(Simulation.played_by(capture, record.world, record.description), batch)
    return capture.answers
