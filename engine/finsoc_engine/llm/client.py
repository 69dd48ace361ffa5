"""Turning a run's questions into outcomes: from the record where it has them, and otherwise by asking the models."""

import asyncio
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from heapq import nsmallest
from typing import NamedTuple

from finsoc_engine.errors import InputError
from finsoc_engine.llm.activity import Activity, ModelActivity, PendingCall
from finsoc_engine.llm.api_client import ApiClient
from finsoc_engine.llm.budget import Budget, Spend
from finsoc_engine.llm.caller import Caller
from finsoc_engine.llm.calls import Call, CallLog, CallRequest, Completion, DecisionKey
from finsoc_engine.llm.deployment import Deployment, DeploymentKey, deployment_key
from finsoc_engine.llm.failures import Failure, FailureKind, Outcome, failing_model_error, outcome_of
from finsoc_engine.llm.functions import Function
from finsoc_engine.llm.health import DecisionHealth, HealthCounts, ModelHealth, StepHealth
from finsoc_engine.llm.options import DEFAULT_CONCURRENCY, FUNCTION, ModelOptions
from finsoc_engine.llm.parsing import ParsedReply
from finsoc_engine.llm.rate_limit import RateLimiter
from finsoc_engine.llm.terms import Terms

MAX_SHOWN = 200
RESTORED_AT = 1e-9  # stands for the time of a stored call: before every call of this process


class SeatGroup(NamedTuple):
    """Seats of one cell that share their options."""

    options: ModelOptions
    agents: range
    dispensable: bool  # no other seat depends on their decisions


def _health_key(options: ModelOptions) -> tuple[object, ...]:
    """A model may fail under one of these settings and work under another, as in a sweep over them."""
    return (
        deployment_key(options),
        options.max_tokens,
        options.reasoning_effort,
        options.thinking_tokens,
        options.structured,
    )


def _seat_count(groups: list[SeatGroup]) -> int:
    return len(set[int]().union(*{group.agents for group in groups}))


class ModelClient:
    """Made before the run exists, since it checks keys and permissions. Give it its `ledger` before use."""

    call_log: CallLog

    def __init__(self, groups: Sequence[SeatGroup], lines: Mapping[DeploymentKey, Deployment], terms: Terms) -> None:
        self.budget = Budget(terms)
        self.totals = {line.model: ModelActivity(line.model) for line in lines.values()}
        self.charged = dict.fromkeys(self.totals, Spend())
        self.answered: Counter[int] = Counter()  # questions by episode
        self._terms = terms
        self._awaited: dict[DecisionKey, PendingCall] = {}

        by_line: dict[DeploymentKey, list[SeatGroup]] = {}
        by_settings: dict[tuple[object, ...], list[SeatGroup]] = {}
        for group in groups:
            by_line.setdefault(deployment_key(group.options), []).append(group)
            by_settings.setdefault(_health_key(group.options), []).append(group)

        places = {
            key: line.endpoint.url.removesuffix("/v1") if line.endpoint else line.model for key, line in lines.items()
        }
        given: dict[str, list[int]] = {place: [] for place in places.values()}
        for options, *_ in groups:
            given[places[deployment_key(options)]] += [options.concurrency] if options.concurrency else []
        most = {place: min(limits, default=DEFAULT_CONCURRENCY) for place, limits in given.items()}
        slots = {place: asyncio.Semaphore(limit) for place, limit in most.items()}
        self.concurrency = {key: most[place] for key, place in places.items()}
        self.callers = {
            key: Caller(
                line,
                ApiClient(line.endpoint) if line.endpoint else Function(line.model.partition(":")[2], terms),
                RateLimiter(line.label, most[places[key]], slots[places[key]], terms.patience),
                self.budget,
                _seat_count(by_line[key]),
                self._record,
            )
            for key, line in lines.items()
        }
        variants = Counter(deployment_key(alike[0].options) for alike in by_settings.values())
        self._health = {
            key: ModelHealth(
                _seat_count(alike),
                variants[deployment_key(options)],
                max(group.options.asks for group in alike),
                self.concurrency[deployment_key(options)],
                all(group.dispensable for group in alike),
                partial(failing_model_error, lines[deployment_key(options)], options),
            )
            for key, alike in by_settings.items()
            if (options := alike[0].options).provider != FUNCTION
        }

    async def answers(self, questions: list[CallRequest], options: ModelOptions) -> list[Outcome]:
        """The outcomes of one step's questions, asked side by side. Every reply is committed before this returns."""
        health = self._health.get(_health_key(options))
        if self.call_log.decided(questions[0].address) is not None:
            return self._stored_step(questions, options, health)
        step = StepHealth(health.counts if health else HealthCounts())
        tasks = [asyncio.ensure_future(self._answer(question, options, health, step)) for question in questions]
        try:
            outcomes = await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
        if health:
            await health.confirm(step)
        await self.call_log.kept(at_once=not self._awaited)
        return outcomes

    def _stored_step(
        self, questions: list[CallRequest], options: ModelOptions, health: ModelHealth | None
    ) -> list[Outcome]:
        """A stored turn is played with its stored decisions: its replies might be read otherwise today."""
        outcomes: list[Outcome] = []
        isolated_errors = self.callers[deployment_key(options)].isolated_errors
        answered, failed = list[int](), list[int]()
        for question in questions:
            address = question.address
            calls, values = self.call_log.earlier(address), self.call_log.decided(address)
            if values is None or (calls and calls[0].prompt != question.prompt.text):
                raise InputError(
                    f"The prompt of episode {address.episode}, turn {address.turn}, agent {address.agent} has changed "
                    "since the run began, so its stored reply no longer fits. Resume with the finsoc that started it, "
                    "or start a new run."
                )
            outcomes.append(ParsedReply(values, None) if values else Failure(FailureKind.UNANSWERED, "as stored"))
            (answered if values else failed).append(address.agent)
            isolated_errors.note_stored(address.agent, replied=bool(values) or any(call.stop for call in calls))
            self.answered[address.episode] += 1
        if health:
            health.note_stored(answered, failed)
        return outcomes

    async def _answer(
        self, question: CallRequest, options: ModelOptions, health: ModelHealth | None, step: StepHealth
    ) -> Outcome:
        address, caller = question.address, self.callers[deployment_key(options)]
        earlier = self.call_log.earlier(address)
        stored = [call for call in earlier if call.raw is not None and call.prompt.startswith(question.prompt.text)]
        awaited = PendingCall(*address, options.model, earlier[-1].attempt if earlier else 0, since=time.time())
        asked, decision, entered = question, DecisionHealth(step, address.agent), False
        self._awaited[address] = awaited
        try:
            if health:
                await health.enter()
                entered = True
            for _ in range(max(options.asks, len(stored))):
                if stored:
                    outcome, sent_at = _reread(stored.pop(0), question), RESTORED_AT
                    caller.isolated_errors.note_reply(address.agent, sent_at)
                elif health and health.dropped and not decision.failed_calls:
                    outcome, sent_at = health.dropped, RESTORED_AT
                else:
                    outcome, sent_at = await caller.reply(asked, options, awaited, health, step.began)
                if isinstance(outcome, ParsedReply):
                    break
                if health:
                    health.note_failed_call(decision, sent_at)
                if not (outcome.ask_again or stored):
                    break
                asked, awaited.why = replace(question, prompt=question.prompt.again(outcome.cause)), outcome.cause
            if health and isinstance(outcome, ParsedReply):
                health.note_answer(address.agent, sent_at)
            elif health and isinstance(outcome, Failure):
                health.note_failed_decision(decision, outcome)
        finally:
            del self._awaited[address]
            if health and entered:
                health.leave()
        self.answered[address.episode] += 1
        return outcome

    def _record(self, call: Call, charged: Spend) -> None:
        self._count(call, charged)
        self.call_log.add(call)

    def _count(self, call: Call, charged: Spend) -> None:
        self.totals[call.model].add(call)
        self.charged[call.model] = self.charged[call.model].plus(charged)

    def restore(self, call: Call, max_tokens: int) -> None:
        """Count a call that a resumed run had stored. `max_tokens` bounds its bill where that is unknown."""
        callers = [caller for caller in self.callers.values() if caller.line.model == call.model]
        charged = callers[-1].line.charged(call, max_tokens)
        for caller in callers:
            caller.restore(call, charged)
        self._count(call, charged)
        self.budget.spent = self.budget.spent.plus(charged)

    async def close(self, grace: float) -> None:
        """Give the calls in flight some seconds to land, and record the rest as abandoned."""
        in_flight = [task for caller in self.callers.values() for task in caller.in_flight]
        try:
            if in_flight:
                await asyncio.wait(in_flight, timeout=grace)
        finally:
            for task in in_flight:
                task.cancel()
            await asyncio.gather(*in_flight, return_exceptions=True)
            for caller in self.callers.values():
                await caller.source.close()

    def activity(self) -> Activity:
        models = {name: replace(total) for name, total in self.totals.items()}
        halts = {health.halted.model: health.halted for health in self._health.values() if health.halted}
        for caller in self.callers.values():
            model, limiter = models[caller.line.model], caller.limiter
            model.in_flight += limiter.active
            model.limit += int(limiter.limit)
            if halted := limiter.halted or halts.get(model.model):
                model.state, model.why = "stopped", str(halted)
            elif limiter.paused or limiter.held_until > time.monotonic():
                model.state, model.why = "paused" if limiter.paused else "waiting", limiter.trouble or "rate limit"
        shown = nsmallest(MAX_SHOWN, self._awaited.values(), key=lambda call: (call.state == "queued", call.since))
        caps = self._terms.budget, self._terms.token_cap
        return Activity(0, 0, *caps, list(models.values()), [replace(call) for call in shown])


def _reread(call: Call, question: CallRequest) -> Outcome:
    outcome = outcome_of(Completion(call.raw or "", call.stop), question.phase)
    # The stored wording is what the model was told when it was asked again.
    return replace(outcome, cause=call.error) if isinstance(outcome, Failure) and call.error else outcome
