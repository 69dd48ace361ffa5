"""Getting one reply from one model: admitting, paying for and recording each call, and retrying its faults."""

import asyncio
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

from finsoc_engine.models.activity import Awaited
from finsoc_engine.models.calls import UNKNOWN_BILL, Call, Completion, Question
from finsoc_engine.models.failures import Failure, Outcome, lasting_fault_error, outcome_of
from finsoc_engine.models.faults import LASTING, PASSING, FaultError, Kind
from finsoc_engine.models.functions import Function
from finsoc_engine.models.gate import Gate, backoff
from finsoc_engine.models.health import Health
from finsoc_engine.models.lines import Line
from finsoc_engine.models.lone_faults import LoneFaults, Retrying
from finsoc_engine.models.options import ModelOptions
from finsoc_engine.models.purse import Amount, Purse
from finsoc_engine.models.reply_limit import ReplyLimit, cut_off_while_reasoning, lowered
from finsoc_engine.models.server import Server

MAX_REJECTIONS = 2  # of one call, since routers sometimes turn a passing fault into a 400
ABANDONED = "abandoned: the run stopped before the reply came"


class Attempt(NamedTuple):
    result: Outcome | FaultError
    sent_at: float  # on the monotonic clock
    max_tokens: int


class Caller:
    """The calls to one model at one address. `record` is given each call, and what it counts against the caps."""

    def __init__(
        self,
        line: Line,
        source: Server | Function,
        gate: Gate,
        purse: Purse,
        seats: int,
        record: Callable[[Call, Amount], None],
    ) -> None:
        self.line, self.source, self.gate = line, source, gate
        self.in_flight: set[asyncio.Task[Attempt]] = set()
        self.lone_faults = LoneFaults(seats)
        self.lowered_to: int | None = None  # the least that the server's context has forced `max_tokens` down to
        self._purse, self._record = purse, record
        self._limit = ReplyLimit()
        self._largest = Amount()  # a server that bills beyond our bound raises the bound

    def restore(self, call: Call, charged: Amount) -> None:
        """Learn again what a stored call had shown."""
        if call.cost is not None or call.input_tokens is not None:
            self._largest = self._largest.at_least(charged)
        if call.raw is not None and cut_off_while_reasoning(Completion(call.raw, call.stop)):
            self._limit.grow(call.output_tokens or 0)

    async def reply(
        self, question: Question, options: ModelOptions, awaited: Awaited, health: Health | None, step_began: float
    ) -> tuple[Outcome, float]:
        """The outcome of one ask, and when its call was sent. Raises HaltError where calls cannot go on."""
        ceiling: int | None = None
        retrying: Retrying | None = None
        rejections, agent = 0, question.address.agent
        try:
            while True:
                result, sent_at, max_tokens = await self._call(question, options, awaited, health, ceiling)
                if not isinstance(result, FaultError):
                    if ceiling:
                        self._limit.keep_ceiling(question, max_tokens)
                        self.lowered_to = min(self.lowered_to or max_tokens, max_tokens)
                    return result, sent_at
                if self.gate.halted:
                    raise self.gate.halted
                if result.kind in PASSING:
                    retrying = retrying or self.lone_faults.begin(agent, step_began)
                    if not await self._wait_to_retry(result, retrying, awaited):
                        return Failure.of_fault(result), sent_at
                elif result.kind == Kind.SETTING:
                    raise lasting_fault_error(self.line, result)
                elif result.kind == Kind.TOO_LONG and (lower := lowered(max_tokens, result.detail, options)):
                    ceiling = lower
                elif result.kind == Kind.CUT_OFF:
                    has_grown = self._limit.of(question, options) > max_tokens
                    return Failure.of_fault(result, ask_again=has_grown), sent_at
                elif result.kind == Kind.REJECTED and (rejections := rejections + 1) < MAX_REJECTIONS:
                    await asyncio.sleep(backoff(rejections))
                elif result.kind != Kind.FORM:
                    return Failure.of_fault(result), sent_at
        finally:
            if retrying:
                self.lone_faults.end(retrying)

    async def _wait_to_retry(self, fault: FaultError, retrying: Retrying, awaited: Awaited) -> bool:
        """False where the fault is this agent's alone, and has lasted."""
        slows_others = not self.lone_faults.failed_before(retrying.agent)
        if self.lone_faults.gives_up(retrying, fault, self.gate.out_of_patience):
            if slows_others:
                self.gate.reopen()
            return False
        if self.gate.out_of_patience:
            self.gate.halt_for_outage(fault)
        if self.gate.halted:
            raise self.gate.halted
        wait = fault.retry_after if slows_others and fault.retry_after is not None else backoff(retrying.faults)
        awaited.state, awaited.until, awaited.why = "waiting", time.time() + wait, str(fault)
        await asyncio.sleep(wait)
        return True

    async def _call(
        self, question: Question, options: ModelOptions, awaited: Awaited, health: Health | None, ceiling: int | None
    ) -> Attempt:
        awaited.state, awaited.since, awaited.until = "queued", time.time(), None
        await self.gate.enter()
        try:
            max_tokens = self._limit.of(question, options)
            max_tokens = min(max_tokens, ceiling or max_tokens)
            most = self.line.most(question.prompt.text, max_tokens).at_least(self._largest)
            await self._purse.hold(most)
            if halted := self.gate.halted or (health and health.halted):
                self._purse.settle(most, Amount())
                raise halted
        except BaseException:
            self.gate.leave()
            raise
        awaited.attempt += 1
        awaited.state, awaited.since = "in flight", time.time()
        task = asyncio.create_task(self._send(question, options, awaited.attempt, max_tokens, most))
        self.in_flight.add(task)
        task.add_done_callback(self.in_flight.discard)
        # What is being paid for gets recorded, even if its episode stops waiting for it.
        return await asyncio.shield(task)

    async def _send(
        self, question: Question, options: ModelOptions, attempt: int, max_tokens: int, most: Amount
    ) -> Attempt:
        sent_at, sent_on = time.monotonic(), datetime.now(UTC)
        reply: Completion | None = None
        error: str | None = ABANDONED
        bill = UNKNOWN_BILL
        try:
            reply = await self.source.complete(question, options, max_tokens)
            bill = reply.bill
            self.gate.succeeded()
            self.lone_faults.note_reply(question.address.agent, sent_at)
            if cut_off_while_reasoning(reply):
                self._limit.grow(max_tokens)
            outcome = outcome_of(reply, question.phase)
            error = outcome.cause if isinstance(outcome, Failure) else None
            return Attempt(outcome, sent_at, max_tokens)
        except FaultError as fault:
            bill, error = fault.bill, str(fault)
            if fault.kind in LASTING:
                self.gate.halt(lasting_fault_error(self.line, fault))
            elif fault.kind in PASSING and not self.lone_faults.failed_before(question.address.agent):
                self.gate.failed(fault, sent_at)
            elif fault.kind == Kind.CUT_OFF:
                self._limit.grow(max_tokens)
            return Attempt(fault, sent_at, max_tokens)
        finally:
            cost, charged = self.line.charge(bill, most, sent_on)
            if bill.counted or charged != most:
                self._largest = self._largest.at_least(charged)
            self._purse.settle(most, charged)
            self.gate.leave()
            usage = bill.usage if bill.counted else None
            call = Call(
                *question.address,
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
            )
            self._record(call, charged)
