"""Getting one reply from one model: admitting, paying for and recording each call, and retrying its faults."""

import asyncio
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

from finsoc_engine.llm.activity import PendingCall
from finsoc_engine.llm.api_client import ApiClient
from finsoc_engine.llm.budget import Budget, Spend
from finsoc_engine.llm.calls import UNKNOWN_BILL, Call, CallRequest, Completion
from finsoc_engine.llm.deployment import Deployment
from finsoc_engine.llm.errors import LASTING, PASSING, ErrorKind, ProviderError
from finsoc_engine.llm.failures import Failure, Outcome, outcome_of, persistent_provider_error
from finsoc_engine.llm.functions import Function
from finsoc_engine.llm.health import ModelHealth
from finsoc_engine.llm.isolated_errors import IsolatedErrors, RetryState
from finsoc_engine.llm.options import ModelOptions
from finsoc_engine.llm.rate_limit import RateLimiter, backoff
from finsoc_engine.llm.reply_limit import ReplyLimit, cut_off_while_reasoning, lowered

MAX_REJECTIONS = 2  # of one call, since routers sometimes turn a passing fault into a 400
ABANDONED = "abandoned: the run stopped before the reply came"


class Attempt(NamedTuple):
    result: Outcome | ProviderError
    sent_at: float  # on the monotonic clock
    max_tokens: int


class Caller:
    """The calls to one model at one address. `record` is given each call, and what it counts against the caps."""

    def __init__(
        self,
        line: Deployment,
        source: ApiClient | Function,
        limiter: RateLimiter,
        budget: Budget,
        seats: int,
        record: Callable[[Call, Spend], None],
    ) -> None:
        self.line, self.source, self.limiter = line, source, limiter
        self.in_flight: set[asyncio.Task[Attempt]] = set()
        self.isolated_errors = IsolatedErrors(seats)
        self.lowered_to: int | None = None  # the least that the server's context has forced `max_tokens` down to
        self._budget, self._record = budget, record
        self._limit = ReplyLimit()
        self._largest = Spend()  # a server that bills beyond our bound raises the bound

    def restore(self, call: Call, charged: Spend) -> None:
        """Learn again what a stored call had shown."""
        if call.cost is not None or call.input_tokens is not None:
            self._largest = self._largest.at_least(charged)
        if call.raw is not None and cut_off_while_reasoning(Completion(call.raw, call.stop)):
            self._limit.grow(call.output_tokens or 0)

    async def reply(
        self,
        question: CallRequest,
        options: ModelOptions,
        awaited: PendingCall,
        health: ModelHealth | None,
        step_began: float,
    ) -> tuple[Outcome, float]:
        """The outcome of one ask, and when its call was sent. Raises HaltError where calls cannot go on."""
        ceiling: int | None = None
        retrying: RetryState | None = None
        rejections, agent = 0, question.address.agent
        try:
            while True:
                result, sent_at, max_tokens = await self._call(question, options, awaited, health, ceiling)
                if not isinstance(result, ProviderError):
                    if ceiling:
                        self._limit.keep_ceiling(question, max_tokens)
                        self.lowered_to = min(self.lowered_to or max_tokens, max_tokens)
                    return result, sent_at
                if self.limiter.halted:
                    raise self.limiter.halted
                if result.kind in PASSING:
                    retrying = retrying or self.isolated_errors.begin(agent, step_began)
                    if not await self._wait_to_retry(result, retrying, awaited):
                        return Failure.of_error(result), sent_at
                elif result.kind == ErrorKind.SETTING:
                    raise persistent_provider_error(self.line, result)
                elif result.kind == ErrorKind.TOO_LONG and (lower := lowered(max_tokens, result.detail, options)):
                    ceiling = lower
                elif result.kind == ErrorKind.CUT_OFF:
                    has_grown = self._limit.of(question, options) > max_tokens
                    return Failure.of_error(result, ask_again=has_grown), sent_at
                elif result.kind == ErrorKind.REJECTED and (rejections := rejections + 1) < MAX_REJECTIONS:
                    await asyncio.sleep(backoff(rejections))
                elif result.kind != ErrorKind.FORM:
                    return Failure.of_error(result), sent_at
        finally:
            if retrying:
                self.isolated_errors.end(retrying)

    async def _wait_to_retry(self, error: ProviderError, retrying: RetryState, awaited: PendingCall) -> bool:
        """False where the fault is this agent's alone, and has lasted."""
        slows_others = not self.isolated_errors.failed_before(retrying.agent)
        if self.isolated_errors.gives_up(retrying, error, self.limiter.out_of_patience):
            if slows_others:
                self.limiter.reopen()
            return False
        if self.limiter.out_of_patience:
            self.limiter.halt_for_outage(error)
        if self.limiter.halted:
            raise self.limiter.halted
        wait = error.retry_after if slows_others and error.retry_after is not None else backoff(retrying.faults)
        awaited.state, awaited.until, awaited.why = "waiting", time.time() + wait, str(error)
        await asyncio.sleep(wait)
        return True

    async def _call(
        self,
        question: CallRequest,
        options: ModelOptions,
        awaited: PendingCall,
        health: ModelHealth | None,
        ceiling: int | None,
    ) -> Attempt:
        awaited.state, awaited.since, awaited.until = "queued", time.time(), None
        await self.limiter.enter()
        try:
            max_tokens = self._limit.of(question, options)
            max_tokens = min(max_tokens, ceiling or max_tokens)
            most = self.line.most(question.prompt.text, max_tokens).at_least(self._largest)
            await self._budget.hold(most)
            if halted := self.limiter.halted or (health and health.halted):
                self._budget.settle(most, Spend())
                raise halted
        except BaseException:
            self.limiter.leave()
            raise
        awaited.attempt += 1
        awaited.state, awaited.since = "in flight", time.time()
        task = asyncio.create_task(self._send(question, options, awaited.attempt, max_tokens, most))
        self.in_flight.add(task)
        task.add_done_callback(self.in_flight.discard)
        # What is being paid for gets recorded, even if its episode stops waiting for it.
        return await asyncio.shield(task)

    async def _send(
        self, question: CallRequest, options: ModelOptions, attempt: int, max_tokens: int, most: Spend
    ) -> Attempt:
        sent_at, sent_on = time.monotonic(), datetime.now(UTC)
        reply: Completion | None = None
        error: str | None = ABANDONED
        bill = UNKNOWN_BILL
        try:
            reply = await self.source.complete(question, options, max_tokens)
            bill = reply.bill
            self.limiter.succeeded()
            self.isolated_errors.note_reply(question.address.agent, sent_at)
            if cut_off_while_reasoning(reply):
                self._limit.grow(max_tokens)
            outcome = outcome_of(reply, question.phase)
            error = outcome.cause if isinstance(outcome, Failure) else None
            return Attempt(outcome, sent_at, max_tokens)
        except ProviderError as fault:
            bill, error = fault.bill, str(fault)
            if fault.kind in LASTING:
                self.limiter.halt(persistent_provider_error(self.line, fault))
            elif fault.kind in PASSING and not self.isolated_errors.failed_before(question.address.agent):
                self.limiter.failed(fault, sent_at)
            elif fault.kind == ErrorKind.CUT_OFF:
                self._limit.grow(max_tokens)
            return Attempt(fault, sent_at, max_tokens)
        finally:
            cost, charged = self.line.charge(bill, most, sent_on)
            if bill.counted or charged != most:
                self._largest = self._largest.at_least(charged)
            self._budget.settle(most, charged)
            self.limiter.leave()
            usage = bill.usage if bill.counted else None
            call = Call(
                **question.address._asdict(),
                attempt=attempt,
                model=self.line.model,
                prompt=question.prompt.text,
                raw=reply.raw if reply else None,
                stop=reply.stop if reply else None,
                error=error,
                input_tokens=usage.input if usage else None,
                cached_tokens=usage.cached if usage else None,
                output_tokens=usage.output if usage else None,
                reasoning_tokens=usage.reasoning if usage else None,
                cost=cost,
                latency=time.monotonic() - sent_at,
                time=datetime.now(UTC).replace(tzinfo=None),
                served_model=reply.served_model if reply else None,
                served_host=reply.served_host if reply else None,
                refusal_category=reply.refusal_category if reply else None,
            )
            self._record(call, charged)
