"""Count the calls that an episode would make, by playing a few with rule agents in the model seats."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from math import ceil
from typing import Any

import numpy as np

from finsoc_engine.agents.llm import MAX_REMEMBERED, ModelPolicy, PromptBuilder
from finsoc_engine.agents.rule import RulePolicy
from finsoc_engine.description import Frozen
from finsoc_engine.llm.budget import Spend
from finsoc_engine.llm.deployment import Deployment
from finsoc_engine.llm.prices import TokenUsage
from finsoc_engine.llm.seat_options import FIRST_MAX_TOKENS, DeploymentKey, ModelOptions
from finsoc_engine.loop import Batch, batch_size, play, run_sync
from finsoc_engine.policy import Policy, Request
from finsoc_engine.simulation import PolicyGroup, Simulation
from finsoc_engine.talk.conversation import Conversation
from finsoc_engine.talk.settings import MAX_MESSAGE
from finsoc_engine.world import Decisions

EPISODES = 32
CHARACTERS_PER_TOKEN = 3.5
REPLY_TOKENS = 100  # the typical explanation and message, in their JSON
TYPICAL_EXPLANATION = "(Its explanation would stand here.)".ljust(200, ".")
TYPICAL_MESSAGE = "(A message would stand here.)".ljust(80, ".")
SENDER_CHARACTERS = 40  # that a prompt adds to each message


@dataclass
class CallEstimate:
    """The calls that one group of model seats makes in one episode."""

    options: ModelOptions
    deployment: Deployment
    agents: range
    one_token: bool = False  # is all that any of its replies holds
    typical: float = 0.0  # decisions, as rule agents play it
    reused: float = 0.0  # further decisions, whose replies are known
    maximum: int = 0  # if every seat is asked in every turn that its phase can occur in
    mean_length: float = 0.0  # of a prompt, in characters. With memory, the first ones are far shorter than the last
    longest_prompt: str = ""
    growth: int = 0  # the characters that long messages and remembered explanations can add to it
    prompts: dict[str, str] = field(default_factory=dict)  # the first of each phase

    @property
    def typical_spend(self) -> Spend:
        """What one call is expected to cost, before any has been seen."""
        if self.deployment.endpoint is None:
            return Spend()
        reply = min(REPLY_TOKENS + (self.options.thinking_tokens or 0), self._reply_limit(FIRST_MAX_TOKENS))
        return self.deployment.spend_of(TokenUsage(ceil(self.mean_length / CHARACTERS_PER_TOKEN), reply))

    def max_spend(self, room: int = FIRST_MAX_TOKENS) -> Spend:
        """Return the most that one call can cost, with `room` tokens for the reply unless the user set a limit."""
        return self.deployment.max_spend(
            self.longest_prompt.ljust(len(self.longest_prompt) + self.growth), self._reply_limit(room)
        )

    def _reply_limit(self, room: int) -> int:
        return 1 if self.one_token else self.options.reply_limit(room)


def with_typical_words(decisions: Decisions) -> Decisions:
    """Return rule agents' decisions with as much text as a model's would add to later prompts."""
    message = np.full(decisions.ok.shape, TYPICAL_MESSAGE, object)
    if decisions.message is not None:
        np.copyto(message, decisions.message, where=decisions.message.astype(bool))
    return replace(decisions, reasoning=np.full(message.shape, TYPICAL_EXPLANATION, object), message=message)


def _growth(conversation: Conversation | None, remembered: int) -> int:
    """Return the most characters that words can add to a prompt which repeats so many earlier steps."""
    if not conversation:
        return remembered * MAX_REMEMBERED
    read = (conversation.talk.reads + 1) * (MAX_MESSAGE + SENDER_CHARACTERS) if conversation.talk else 0
    rumours = sum(len(rumour.text) + SENDER_CHARACTERS for rumour in conversation.rumours)
    return (1 + remembered) * read + remembered * (MAX_REMEMBERED + MAX_MESSAGE) + rumours


class _CountingPolicy(RulePolicy):
    def __init__(self, estimate: CallEstimate, prompts: PromptBuilder) -> None:
        self.options, self.estimate, self._prompts = Frozen(), estimate, prompts
        self.turns: dict[str, set[int]] = {name: set() for name in self._prompts.wording}

    async def decide(self, request: Request) -> Decisions:
        if request.who.any():
            row, seat = np.argwhere(request.who)[0].tolist()
            prompt = self._prompts.build(request, row, seat).prompt.text
            self.estimate.prompts.setdefault(request.phase.name, prompt)
            self.estimate.longest_prompt = max(self.estimate.longest_prompt, prompt, key=len)
            asked = int(request.who.sum())
            self.estimate.typical += asked
            self.estimate.mean_length += (len(prompt) - self.estimate.mean_length) * asked / self.estimate.typical
            self.turns[request.phase.name].add(request.turn)
        return with_typical_words(await super().decide(request))


def with_stand_ins(simulation: Simulation, counters: Iterable[Policy[Any]]) -> Simulation:
    """Return a simulation that costs nothing to play: `counters` take the groups of model seats, in order."""
    remaining = iter(counters)

    def stand_in(group: PolicyGroup) -> Policy[Any]:
        if isinstance(group.policy, ModelPolicy):
            return next(remaining)
        # Another package's slow policy may cost money too.
        return group.policy if group.policy.batched else RulePolicy(Frozen(), simulation.world, group.role)

    return simulation.with_policies(stand_in)


def estimate_calls(
    simulation: Simulation, seed: int, explanation_key: str, deployments: Mapping[DeploymentKey, Deployment]
) -> list[CallEstimate]:
    """Return an estimate for each group of model seats. No model is called."""
    counters = []
    for group in simulation.groups:
        if isinstance(group.policy, ModelPolicy):
            first = simulation.description.first_agent(group.role)
            agents = range(first + group.seats.start, first + group.seats.stop)
            estimate = CallEstimate(group.policy.options, deployments[group.policy.options.deployment_key], agents)
            phases = [phase for phase in simulation.description.phases if phase.role == group.role]
            estimate.one_token = all(phase.answer == "logprobs" for phase in phases)
            estimate.growth = _growth(simulation.world.conversation, group.policy.memory * len(phases))
            counters.append(_CountingPolicy(estimate, PromptBuilder(group.policy, explanation_key)))
    if not counters:
        return []
    with_rules = with_stand_ins(simulation, counters)
    episodes = min(EPISODES, batch_size(with_rules))

    async def turns_played() -> int:
        return sum([1 async for _ in play(with_rules, Batch.start(with_rules, seed, np.arange(episodes)))])

    played = run_sync(turns_played())
    horizon = simulation.description.horizon or played
    for counter in counters:
        counter.estimate.typical /= episodes
        steps = sum(1 if turns == {1} and played > 1 else horizon for turns in counter.turns.values())
        counter.estimate.maximum = len(counter.estimate.agents) * steps
    return [counter.estimate for counter in counters]
