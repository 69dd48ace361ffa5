"""Count the calls that a plan would make and reuse, by playing a little with rule agents where no reply is known."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from finsoc_engine.agents.llm import PromptBuilder
from finsoc_engine.agents.rule import RulePolicy
from finsoc_engine.description import Frozen
from finsoc_engine.llm.known_replies import KnownReply
from finsoc_engine.llm.parsing import ParsedReply
from finsoc_engine.loop import play, run_sync
from finsoc_engine.policy import Request
from finsoc_engine.simulation import Simulation
from finsoc_engine.world import Decisions
from finsoc_replays.runner.call_counts import CallEstimate, with_stand_ins, with_typical_words
from finsoc_replays.runner.plan import Plan, model_policies

MAX_EPISODES, MAX_DECISIONS = 32, 20_000  # that are played, though every branch is played once
SWEEP_REPLICATES = 4


@dataclass
class _Addresses:
    """The addresses that are paid for, and the step in which the episode being played first needed another."""

    stored: Mapping[str, KnownReply]
    bought: set[str] = field(default_factory=set)
    parted_at: tuple[int, str] | None = None


class _DueCallCounter(RulePolicy):
    """A reply counts as reused only until its episode has had a new one, since that might change every later prompt."""

    def __init__(self, estimate: CallEstimate, prompts: PromptBuilder, addresses: _Addresses, shares: bool) -> None:
        self._shares = shares or not estimate.options.may_keep_state
        self.options, self._estimate, self._prompts, self._addresses = Frozen(), estimate, prompts, addresses

    async def decide(self, request: Request) -> Decisions:
        addresses, step = self._addresses, (request.turn, request.phase.name)
        rule = with_typical_words(await super().decide(request))
        values = {name: np.array(np.broadcast_to(item, request.who.shape)) for name, item in rule.values.items()}
        ok, reasoning, message = request.who.copy(), rule.reasoning, rule.message
        assert reasoning is not None and message is not None
        for seat in np.flatnonzero(request.who[0]).tolist():
            call = self._prompts.build(request, 0, seat)
            outcome = addresses.stored.get(call.address, KnownReply()).outcome
            if self._shares and (outcome or call.address in addresses.bought) and addresses.parted_at in (None, step):
                self._estimate.reused += 1
            else:
                self._estimate.typical += 1
                self._estimate.prompts.setdefault(request.phase.name, call.prompt.text)
                if any(call.key.agent in agents and turn == request.turn for turn, agents, _ in request.told):
                    self._estimate.prompts[request.phase.name] = call.prompt.text
                addresses.bought.add(call.address)
                addresses.parted_at = addresses.parted_at or step
            if isinstance(outcome, ParsedReply):
                reasoning[0, seat], message[0, seat] = outcome.reasoning, outcome.message
                for name, value in outcome.values.items():
                    values[name][0, seat] = value
            elif outcome:
                ok[0, seat] = False
        return Decisions(values, ok, reasoning, message=message)


def due_calls(plan: Plan, sampled: int = MAX_EPISODES) -> list[list[CallEstimate]]:
    """Return a plan's `call_estimates`, with the replies that an episode would reuse taken out of its calls."""
    if not plan.seats:
        return plan.call_estimates
    due = [[replace(estimate, typical=0, prompts={}) for estimate in cell] for cell in plan.call_estimates]
    estimates, planned = [estimate for cell in due for estimate in cell], plan.scenarios[0].episodes
    affordable = min(MAX_EPISODES // len(due), MAX_DECISIONS // max(1, sum(estimate.maximum for estimate in estimates)))
    replicates, addresses = min(planned, max(1, min(affordable, sampled))), _Addresses(plan.inherited_replies or {})
    counting = [_counting(plan, *cell, addresses) for cell in zip(plan.simulations, due, strict=True)]
    cells = dict(enumerate(zip(plan.scenarios, counting, strict=True)))

    async def play_all() -> None:
        for episode in range(replicates * len(due)):
            addresses.parted_at = None
            async for _ in play(*plan.start(cells, np.array([episode]))):
                pass

    run_sync(play_all())
    all_known = not addresses.bought and replicates == planned
    for estimate in estimates:
        estimate.typical, estimate.reused = estimate.typical / replicates, estimate.reused / replicates
        estimate.maximum = 0 if all_known else estimate.maximum
    return due


def reusing_episodes(plan: Plan) -> int:
    """Return how many of a cell's first episodes can take earlier runs' replies."""
    return min(plan.earlier_replies.episodes, plan.scenarios[0].episodes) if plan.earlier_replies else 0


def due_in_sweep(plan: Plan) -> list[list[CallEstimate]]:
    """As `due_calls`, for a sweep. Its first episodes give the share that is reused, and `call_estimates` the total."""
    if plan.inherited_replies is None or plan.resumes or len(plan.scenarios) > MAX_EPISODES:
        return plan.call_estimates
    planned = plan.scenarios[0].episodes
    known = reusing_episodes(plan) or planned
    first = due_calls(plan, known if plan.earlier_replies else SWEEP_REPLICATES)

    def less_reused(whole: CallEstimate, sample: CallEstimate) -> CallEstimate:
        reused = known / planned * whole.typical * sample.reused / (sample.reused + sample.typical or 1)
        return replace(whole, typical=whole.typical - reused, reused=reused)

    return [list(map(less_reused, *cell)) for cell in zip(plan.call_estimates, first, strict=True)]


def _counting(plan: Plan, simulation: Simulation, estimates: list[CallEstimate], addresses: _Addresses) -> Simulation:
    counters = (
        _DueCallCounter(estimate, PromptBuilder(policy, plan.explanation_key), addresses, plan.shares_functions)
        for policy, estimate in zip(model_policies(simulation), estimates, strict=True)
    )
    return with_stand_ins(simulation, counters)
