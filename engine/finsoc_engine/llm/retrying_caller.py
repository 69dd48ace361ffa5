"""Get one reply from one model: wait for the rate limit and the budget, send, record, and retry on errors."""

import asyncio
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

from finsoc_engine.llm.activity import PendingCall
from finsoc_engine.llm.api_backend import ApiBackend
from finsoc_engine.llm.budget import Budget, Spend
from finsoc_engine.llm.call_types import UNKNOWN_BILL, Call, CallRequest, Completion
from finsoc_engine.llm.deployment import Deployment
from finsoc_engine.llm.function_backend import FunctionBackend
from finsoc_engine.llm.halt_advice import persistent_provider_error
from finsoc_engine.llm.model_health import ModelHealth
from finsoc_engine.llm.per_agent_errors import PerAgentErrors, RetryState
from finsoc_engine.llm.provider_errors import FATAL, TRANSIENT, ErrorKind, ProviderError
from finsoc_engine.llm.rate_limit import RateLimiter, backoff
from finsoc_engine.llm.reply_limit import ReplyLimit, cut_off_while_reasoning, lowered
from finsoc_engine.llm.reply_outcome import Failure, ReplyOutcome, outcome_of
from finsoc_engine.llm.seat_options import ModelOptions
from finsoc_engine.llm.terms import Terms

MAX_REJECTIONS = 2  # of one call, since routers sometimes turn a transient error into a 400
ABANDONED = "abandoned: the run stopped before the reply came"

Backend = ApiBackend | FunctionBackend


def open_backend(deployment: Deployment, terms: Terms) -> Backend:
    """Return what sends a deployment's calls. Raises InputError if its key is missing or its code is not allowed."""
    if deployment.endpoint:
        return ApiBackend(deployment.endpoint)
    return FunctionBackend(deployment.model.partition(":")[2], terms)


class Attempt(NamedTuple):
    result: ReplyOutcome | ProviderError
    sent_at: float  # on the monotonic clock
    max_tokens: int


class RetryingCaller:
    """Makes the calls to one deployment. `record` is given each call, and what it counts against the caps."""

    def __init__(
        self,
        deployment: Deployment,
        backend: Backend,
        limiter: RateLimiter,
        budget: Budget,
        seats: int,
        record: Callable[[Call, Spend], None],
    ) -> None:
        self.deployment, self.backend, self.limiter = deployment, backend, limiter
        self.in_flight: set[asyncio.Task[Attempt]] = set()
        self.agent_errors = PerAgentErrors(seats)
        self.lowered_to: int | None = None  # the least that the server's context has forced `max_tokens` down to
        self._budget, self._record = budget, record
        self._limit = ReplyLimit()
        self._largest = Spend()  # a server that bills beyond our bound raises the bound

    def restore(self, call: Call, charged: Spend) -> None:
        """Update the reply limit and the bound on a call's cost from a stored call."""
        if call.cost is not None or call.input_tokens is not None:
            self._largest = self._largest.at_least(charged)
        if call.raw is not None and cut_off_while_reasoning(Completion(call.raw, call.stop)):
            self._limit.grow(call.output_tokens or 0)

    async def reply(
        self,
        request: CallRequest,
        options: ModelOptions,
        pending: PendingCall,
        health: ModelHealth | None,
        step_began: float,
    ) -> tuple[ReplyOutcome, float]:
        """Return the outcome of one request, and when it was sent. Raises RunHaltedError if calls cannot go on."""
        lowered_limit: int | None = None
        retrying: RetryState | None = None
        rejections, agent = 0, request.key.agent
        try:
            while True:
                result, sent_at, max_tokens = await self._call(request, options, pending, health, lowered_limit)
                if not isinstance(result, ProviderError):
                    if lowered_limit:
                        self._limit.note_lowered(request, max_tokens)
                        self.lowered_to = min(self.lowered_to or max_tokens, max_tokens)
                    return result, sent_at
                if self.limiter.halted:
                    raise self.limiter.halted
                if result.kind in TRANSIENT:
                    retrying = retrying or self.agent_errors.begin(agent, step_began)
                    if not await self._wait_to_retry(result, retrying, pending):
                        return Failure.of_error(result), sent_at
                elif result.kind == ErrorKind.SETTING:
                    raise persistent_provider_error(self.deployment, result)
                elif result.kind == ErrorKind.TOO_LONG and (lower := lowered(max_tokens, result.detail, options)):
                    lowered_limit = lower
                elif result.kind == ErrorKind.CUT_OFF:
                    has_grown = self._limit.of(request, options) > max_tokens
                    return Failure.of_error(result, ask_again=has_grown), sent_at
                elif result.kind == ErrorKind.REJECTED and (rejections := rejections + 1) < MAX_REJECTIONS:
                    await asyncio.sleep(backoff(rejections))
                elif result.kind != ErrorKind.FORM:
                    return Failure.of_error(result), sent_at
        finally:
            if retrying:
                self.agent_errors.end(retrying)

    async def _wait_to_retry(self, error: ProviderError, retrying: RetryState, pending: PendingCall) -> bool:
        """Wait, and return True. Return False at once if only this agent gets the error, and it has lasted."""
        slows_others = not self.agent_errors.failed_before(retrying.agent)
        if self.agent_errors.gives_up(retrying, error, self.limiter.out_of_patience):
            if slows_others:
                self.limiter.reopen()
            return False
        if self.limiter.out_of_patience:
            self.limiter.halt_for_outage(error)
        if self.limiter.halted:
            raise self.limiter.halted
        wait = error.retry_after if slows_others and error.retry_after is not None else backoff(retrying.errors)
        pending.state, pending.until, pending.why = "waiting", time.time() + wait, str(error)
        await asyncio.sleep(wait)
        return True

    async def _call(
        self,
        request: CallRequest,
        options: ModelOptions,
        pending: PendingCall,
        health: ModelHealth | None,
        lowered_limit: int | None,
    ) -> Attempt:
        pending.state, pending.since, pending.until = "queued", time.time(), None
        await self.limiter.acquire()
        try:
            max_tokens = self._limit.of(request, options)
            max_tokens = min(max_tokens, lowered_limit or max_tokens)
            max_spend = self.deployment.max_spend(request.prompt.text, max_tokens).at_least(self._largest)
            await self._budget.reserve(max_spend)
            if halted := self.limiter.halted or (health and health.halted):
                self._budget.commit(max_spend, Spend())
                raise halted
        except BaseException:
            self.limiter.release()
            raise
        pending.attempt += 1
        pending.state, pending.since = "in flight", time.time()
        task = asyncio.create_task(self._send(request, options, pending.attempt, max_tokens, max_spend))
        self.in_flight.add(task)
        task.add_done_callback(self.in_flight.discard)
        # What is being paid for gets recorded, even if its episode stops waiting for it.
        return await asyncio.shield(task)

    async def _send(
        self, request: CallRequest, options: ModelOptions, attempt: int, max_tokens: int, max_spend: Spend
    ) -> Attempt:
        sent_at, sent_on = time.monotonic(), datetime.now(UTC)
        reply: Completion | None = None
        cause: str | None = ABANDONED
        bill = UNKNOWN_BILL
        try:
            reply = await self.backend.complete(request, options, max_tokens)
            bill = reply.bill
            self.limiter.succeeded()
            self.agent_errors.note_reply(request.key.agent, sent_at)
            if cut_off_while_reasoning(reply):
                self._limit.grow(max_tokens)
            outcome = outcome_of(reply, request.phase)
            cause = outcome.cause if isinstance(outcome, Failure) else None
            return Attempt(outcome, sent_at, max_tokens)
        except ProviderError as error:
            bill, cause = error.bill, str(error)
            if error.kind in FATAL:
                self.limiter.halt(persistent_provider_error(self.deployment, error))
            elif error.kind in TRANSIENT and not self.agent_errors.failed_before(request.key.agent):
                self.limiter.failed(error, sent_at)
            elif error.kind == ErrorKind.CUT_OFF:
                self._limit.grow(max_tokens)
            return Attempt(error, sent_at, max_tokens)
        finally:
            cost, charged = self.deployment.charge(bill, max_spend, sent_on)
            if bill.counted or charged != max_spend:
                self._largest = self._largest.at_least(charged)
            self._budget.commit(max_spend, charged)
            self.limiter.release()
            usage = bill.usage if bill.counted else None
            call = Call(
                **request.key._asdict(),
                attempt=attempt,
                model=self.deployment.model,
                prompt=request.prompt.text,
                raw=reply.raw if reply else None,
                stop=reply.stop if reply else None,
                error=cause,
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
                address=request.address,
                logprobs=reply.logprobs if reply else None,
            )
            self._record(call, charged)
