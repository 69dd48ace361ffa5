"""The policy that takes a model's seats."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from finsoc_engine.description import Frozen
from finsoc_engine.policy import Policy, Request
from finsoc_engine.world import Decisions
from finsoc_engine.worlds.funding.base import FundingWorld
from finsoc_replays.forks.emulator.variants import BEST, WORST
from finsoc_replays.forks.rollout import extreme_reply

if TYPE_CHECKING:
    from finsoc_replays.forks.emulator.phase_model import PhaseModel


@dataclass
class EmulatorPolicy(Policy[Frozen]):
    """Episode e is place e mod `sample_size`, played by variant e div `sample_size`, unless `place` is given.

    In a phase that has no model, because no agent ever answered in it, rule agents answer.
    """

    world: FundingWorld[Any]
    models: dict[str, "PhaseModel"]
    sample_size: int
    place: int | None = None

    async def decide(self, request: Request) -> Decisions:
        episodes = request.episodes if self.place is None else np.full(len(request.episodes), self.place)
        variants, places = np.divmod(episodes, self.sample_size)
        values, model = request.blank_reply(), self.models.get(request.phase.name)
        if model:
            drawn = model.draw(request, places, variants)
            for name, column in values.items():
                column[request.who] = model.answers.reply[name].take(drawn)
        # An offer must go to a funder who can take it now.
        if ruled := list(values) if model is None else [name for name in values if name == "funder"]:
            rule = request.world.rule(request.phase, request.view, request.traits, request.turn, request.draws)
            for name in ruled:
                values[name][:] = rule[name]
        for variant in (WORST, BEST):
            if (rows := variants == variant).any():
                unknown = rows[:, None] & (~model.coverage.covers(request.view, request.turn) if model else True)
                for name, value in extreme_reply(self.world, request.phase, best=variant == BEST).items():
                    values[name] = np.where(unknown, values[name].dtype.type(value), values[name])
        return Decisions(values, request.who)
