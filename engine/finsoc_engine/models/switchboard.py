"""The one layer that asks, asks again, retries, pays and records."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from heapq import nsmallest

from finsoc_engine.errors import InputError
from finsoc_engine.models.activity import Activity, Awaited, ModelActivity
from finsoc_engine.models.calls import Address, Call, Completion, HaltError, Ledger, Question
from finsoc_engine.models.faults import ADVICE, MAYBE_BILLED, FaultError, Kind
from finsoc_engine.models.functions import Function
from finsoc_engine.models.gate import Gate, backoff
from finsoc_engine.models.lines import Line, LineKey, line_key
from finsoc_engine.models.options import DEFAULT_CONCURRENCY, ModelOptions
from finsoc_engine.models.prices import Usage
from finsoc_engine.models.purse import Amount, Purse
from finsoc_engine.models.replies import UNANSWERED, Answer, UnreadableError, read_reply
from finsoc_engine.models.server import Server
from finsoc_engine.models.terms import Terms

MOST_LONE_FAULTS = 8  # of one call, while the model answers others
MOST_SHOWN = 200
ABANDONED = "abandoned: the run stopped before the reply came"

Outcome = Answer | UnreadableError


@dataclass
class Circuit:
    """A line in use."""

    line: Line
    source: Server | Function
    gate: Gate
    largest: Amount = field(default_factory=Amount)  # a server that bills beyond our bound raises the bound


class Switchboard:
    """Made before the run exists, since it checks keys and permissions. Give it its `ledger` before use."""

    ledger: Ledger

    def __init__(self, seats: Iterable[ModelOptions], lines: Mapping[LineKey, Line], terms: Terms) -> None:
        self.purse = Purse(terms)
        self.totals = {line.model: ModelActivity(line.model) for line in lines.values()}
        self.charged = dict.fromkeys(self.totals, Amount())
        self.answered: Counter[int] = Counter()  # questions by episode
        self._terms = terms
        self._awaited: dict[Address, Awaited] = {}
        self._in_flight: set[asyncio.Task[Outcome | FaultError]] = set()

        places = {
            key: line.endpoint.url.removesuffix("/v1") if line.endpoint else line.model for key, line in lines.items()
        }
        given: dict[str, list[int]] = {place: [] for place in places.values()}
        for options in seats:
            given[places[line_key(options)]] += [options.concurrency] if options.concurrency else []
        most = {place: min(limits, default=DEFAULT_CONCURRENCY) for place, limits in given.items()}
        slots = {place: asyncio.Semaphore(limit) for place, limit in most.items()}
        self.concurrency = {key: most[place] for key, place in places.items()}
        self._circuits = {
            key: Circuit(
                line,
                Server(line.endpoint) if line.endpoint else Function(line.model.partition(":")[2], terms),
                Gate(line.label, most[places[key]], slots[places[key]], terms.patience),
            )
            for key, line in lines.items()
        }

    async def answers(self, questions: list[Question], options: ModelOptions) -> list[Outcome]:
        """Ask side by side. Every reply is committed before this returns."""
        tasks = [asyncio.ensure_future(self._answer(question, options)) for question in questions]
        try:
            outcomes = await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
        await self.ledger.kept(at_once=not self._awaited)
        return outcomes

    async def _answer(self, question: Question, options: ModelOptions) -> Outcome:
        address, earlier = question.address, self.ledger.earlier(question.address)
        stored = [call for call in earlier if call.raw is not None]
        awaited = self._awaited[address] = Awaited(*address, options.model, earlier[-1].attempt if earlier else 0)
        asked = question
        try:
            for _ in range(options.asks):
                outcome = _reread(stored.pop(0), asked) if stored else await self._reply(asked, options, awaited)
                if isinstance(outcome, Answer) or str(outcome).startswith(UNANSWERED):
                    break
                asked, awaited.why = replace(question, prompt=question.prompt.again(str(outcome))), str(outcome)
        finally:
            del self._awaited[address]
        self.answered[address.episode] += 1
        return outcome

    async def _reply(self, question: Question, options: ModelOptions, awaited: Awaited) -> Outcome:
        """Try until a reply comes, or the line is halted."""
        circuit = self._circuits[line_key(options)]
        gate, faults, lone_faults = circuit.gate, 0, 0
        while True:
            awaited.state, awaited.since, awaited.until = "queued", time.time(), None
            successes = gate.successes
            max_tokens, most = await self._admitted(circuit, question, options)
            awaited.attempt += 1
            awaited.state, awaited.since = "in flight", time.time()
            last_try = lone_faults >= MOST_LONE_FAULTS
            task = asyncio.create_task(self._attempt(circuit, question, options, awaited, max_tokens, most, last_try))
            self._in_flight.add(task)
            task.add_done_callback(self._in_flight.discard)
            # What is being paid for gets recorded, even if its episode stops waiting for it.
            result = await asyncio.shield(task)
            if not isinstance(result, FaultError):
                return result
            if gate.halted:
                raise gate.halted
            faults += 1
            wait = backoff(faults) if result.retry_after is None else result.retry_after
            awaited.state, awaited.until, awaited.why = "waiting", time.time() + wait, str(result)
            await asyncio.sleep(wait)
            others_answered = gate.successes > successes and not gate.paused
            lone_faults += others_answered and result.kind not in (Kind.RATE_LIMIT, Kind.OVERLOAD)

    async def _admitted(self, circuit: Circuit, question: Question, options: ModelOptions) -> tuple[int, Amount]:
        await circuit.gate.enter()
        try:
            max_tokens = circuit.source.max_tokens(options)
            most = Amount(*map(max, circuit.line.most(question.prompt.text, max_tokens), circuit.largest))
            await self.purse.hold(most)
            if circuit.gate.halted:
                self.purse.settle(most, Amount())
                raise circuit.gate.halted
        except BaseException:
            circuit.gate.leave()
            raise
        return max_tokens, most

    async def _attempt(
        self,
        circuit: Circuit,
        question: Question,
        options: ModelOptions,
        awaited: Awaited,
        max_tokens: int,
        most: Amount,
        last_try: bool,
    ) -> Outcome | FaultError:
        started, line = time.monotonic(), circuit.line
        reply: Completion | None = None
        usage: Usage | None = None
        result: Outcome | FaultError | None = None
        try:
            try:
                reply = await circuit.source.complete(question, options, max_tokens)
                usage = reply.usage
                circuit.gate.succeeded()
            except FaultError as fault:
                usage = None if fault.kind in MAYBE_BILLED else Usage()
                reply = _faulted(circuit, fault, started, last_try)
                if reply is None:
                    result = fault
                    return fault
            result = _read(reply.raw, reply.stop, question)
            return result
        finally:
            actual = line.amount(usage) if usage else most
            circuit.largest = Amount(*map(max, circuit.largest, actual)) if usage else circuit.largest
            self.purse.settle(most, actual)
            circuit.gate.leave()
            call = Call(
                *question.address,
                awaited.attempt,
                line.model,
                question.prompt.text,
                reply.raw if reply else None,
                reply.stop if reply else None,
                None if isinstance(result, Answer) else str(result or ABANDONED),
                usage.input if usage else None,
                usage.cached if usage else None,
                usage.output if usage else None,
                usage.reasoning if usage else None,
                actual.dollars if usage and line.price else None,
                time.monotonic() - started,
                datetime.now(UTC).replace(tzinfo=None),
            )
            self.count(call, actual)
            self.ledger.add(call)

    def count(self, call: Call, charged: Amount) -> None:
        self.totals[call.model].add(call)
        self.charged[call.model] = self.charged[call.model].plus(charged)

    async def close(self, grace: float) -> None:
        """Give the calls in flight some seconds to land, and record the rest as abandoned."""
        try:
            if self._in_flight:
                await asyncio.wait(self._in_flight, timeout=grace)
        finally:
            for task in self._in_flight:
                task.cancel()
            await asyncio.gather(*self._in_flight, return_exceptions=True)
            for circuit in self._circuits.values():
                await circuit.source.close()

    def activity(self) -> Activity:
        models = {name: replace(total) for name, total in self.totals.items()}
        for circuit in self._circuits.values():
            model, gate = models[circuit.line.model], circuit.gate
            model.in_flight += gate.active
            model.limit += int(gate.limit)
            if gate.halted:
                model.state, model.why = "stopped", str(gate.halted)
            elif gate.paused or gate.held_until > time.monotonic():
                model.state, model.why = "paused" if gate.paused else "waiting", gate.trouble or "rate limit"
        shown = nsmallest(MOST_SHOWN, self._awaited.values(), key=lambda one: (one.state == "queued", one.since))
        caps = self._terms.budget, self._terms.token_cap
        return Activity(0, 0, *caps, list(models.values()), [replace(one) for one in shown])


def _faulted(circuit: Circuit, fault: FaultError, started: float, last_try: bool) -> Completion | None:
    """Act on a fault. One that belongs to this prompt alone stands as its reply."""
    if fault.kind == Kind.FILTERED:
        return Completion(fault.detail, "content_filter")
    if fault.kind in ADVICE:
        advice, endpoint = ADVICE[fault.kind], circuit.line.endpoint
        if fault.kind == Kind.KEY and endpoint:
            unnamed = f"No key was sent: name the variable that holds it with --key-env {endpoint.url}=VARIABLE"
            advice = f"{advice} in {endpoint.key_variable}" if endpoint.key_variable else unnamed
        circuit.gate.halt(HaltError(f"{circuit.line.label} reports: {str(fault).rstrip('.')}. {advice}"))
    elif fault.kind != Kind.FORM:
        circuit.gate.failed(fault, started)
        if last_try and not circuit.gate.paused:
            return Completion(str(fault), UNANSWERED)
    return None


def _read(raw: str, stop: str | None, question: Question) -> Outcome:
    try:
        return read_reply(raw, stop, question.phase)
    except UnreadableError as error:
        return error


def _reread(call: Call, question: Question) -> Outcome:
    if call.prompt != question.prompt.text:
        raise InputError(
            f"The prompt of episode {call.episode}, turn {call.turn}, agent {call.agent} has changed since the run "
            "began, so its stored reply no longer fits. Resume with the finsoc that started it, or start a new run."
        )
    return _read(call.raw or "", call.stop, question)
