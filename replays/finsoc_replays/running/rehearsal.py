"""Playing a few episodes with rule agents in the models' seats, to learn what the models would be asked."""

from dataclasses import dataclass, field, replace

import numpy as np

from finsoc_engine.agents.llm import ModelPolicy
from finsoc_engine.agents.rule import RulePolicy
from finsoc_engine.description import Frozen
from finsoc_engine.loop import BATCH_CELLS, Batch, finish, play
from finsoc_engine.models.options import ModelOptions
from finsoc_engine.policy import Request
from finsoc_engine.society import Society
from finsoc_engine.world import Decisions

EPISODES = 32


@dataclass
class Demand:
    """What one episode asks of one group of seats."""

    options: ModelOptions
    agents: range
    typical: float = 0.0  # questions, as rule agents play it
    most: int = 0  # if every seat is asked in every turn that its phase can occur in
    longest_prompt: str = ""
    prompts: dict[str, str] = field(default_factory=dict)  # the first of each phase


class _StandIn(RulePolicy):
    def __init__(self, model: ModelPolicy, agents: range) -> None:
        self.options, self._model = Frozen(), model
        self.demand = Demand(model.options, agents)
        self.turns: dict[str, set[int]] = {name: set() for name in model.wording}

    async def decide(self, request: Request) -> Decisions:
        if request.who.any():
            row, seat = np.argwhere(request.who)[0].tolist()
            prompt = self._model.question(request, row, seat).prompt.text
            self.demand.prompts.setdefault(request.phase.name, prompt)
            self.demand.longest_prompt = max(self.demand.longest_prompt, prompt, key=len)
            self.demand.typical += int(request.who.sum())
            self.turns[request.phase.name].add(request.turn)
        return await super().decide(request)


def rehearse(society: Society, seed: int) -> list[Demand]:
    groups, stand_ins = list(society.groups), []
    for place, group in enumerate(groups):
        if isinstance(group.policy, ModelPolicy):
            first = society.description.first_agent(group.role)
            stand_ins.append(_StandIn(group.policy, range(first + group.seats.start, first + group.seats.stop)))
            groups[place] = replace(group, policy=stand_ins[-1])
        elif not group.policy.batched:  # another package's policy, which may cost money too
            groups[place] = replace(group, policy=RulePolicy(Frozen(), society.world, group.role))
    if not stand_ins:
        return []
    cast = replace(society, groups=tuple(groups))
    episodes = min(EPISODES, max(1, BATCH_CELLS // max(1, society.world.width())))

    async def turns_played() -> int:
        return sum([1 async for _ in play(cast, Batch.start(cast, seed, np.arange(episodes)))])

    played = finish(turns_played())
    horizon = society.description.horizon or played
    for one in stand_ins:
        one.demand.typical /= episodes
        steps = sum(1 if turns == {1} and played > 1 else horizon for turns in one.turns.values())
        one.demand.most = len(one.demand.agents) * steps
    return [one.demand for one in stand_ins]
