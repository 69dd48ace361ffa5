"""Playing a few episodes with rule agents in the models' seats, to learn what the models would be asked."""

from dataclasses import dataclass, field, replace

import numpy as np

from finsoc_engine.agents.llm import ModelPolicy
from finsoc_engine.agents.rule import RulePolicy
from finsoc_engine.description import Frozen
from finsoc_engine.llm.options import ModelOptions
from finsoc_engine.loop import BATCH_CELLS, Batch, play, run_sync
from finsoc_engine.policy import Request
from finsoc_engine.simulation import Simulation
from finsoc_engine.world import Decisions

EPISODES = 32


@dataclass
class CallEstimate:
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
        self.call_estimate = CallEstimate(model.options, agents)
        self.turns: dict[str, set[int]] = {name: set() for name in model.wording}

    async def decide(self, request: Request) -> Decisions:
        if request.who.any():
            row, seat = np.argwhere(request.who)[0].tolist()
            prompt = self._model.question(request, row, seat).prompt.text
            self.call_estimate.prompts.setdefault(request.phase.name, prompt)
            self.call_estimate.longest_prompt = max(self.call_estimate.longest_prompt, prompt, key=len)
            self.call_estimate.typical += int(request.who.sum())
            self.turns[request.phase.name].add(request.turn)
        return await super().decide(request)


def estimate_calls(simulation: Simulation, seed: int) -> list[CallEstimate]:
    groups, stand_ins = list(simulation.groups), []
    for place, group in enumerate(groups):
        if isinstance(group.policy, ModelPolicy):
            first = simulation.description.first_agent(group.role)
            stand_ins.append(_StandIn(group.policy, range(first + group.seats.start, first + group.seats.stop)))
            groups[place] = replace(group, policy=stand_ins[-1])
        elif not group.policy.batched:  # another package's policy, which may cost money too
            groups[place] = replace(group, policy=RulePolicy(Frozen(), simulation.world, group.role))
    if not stand_ins:
        return []
    cast = replace(simulation, groups=tuple(groups))
    episodes = min(EPISODES, max(1, BATCH_CELLS // max(1, simulation.world.width())))

    async def turns_played() -> int:
        return sum([1 async for _ in play(cast, Batch.start(cast, seed, np.arange(episodes)))])

    played = run_sync(turns_played())
    horizon = simulation.description.horizon or played
    for stand_in in stand_ins:
        stand_in.call_estimate.typical /= episodes
        steps = sum(1 if turns == {1} and played > 1 else horizon for turns in stand_in.turns.values())
        stand_in.call_estimate.most = len(stand_in.call_estimate.agents) * steps
    return [one.call_estimate for one in stand_ins]
