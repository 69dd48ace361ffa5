"""Limit a deployment's concurrent calls (AIMD), with a circuit breaker that sends one at a time in an outage."""

import asyncio
import random
import time

from finsoc_engine.llm.call_types import RunHaltedError
from finsoc_engine.llm.provider_errors import OVERLOAD_KINDS, ErrorKind, ProviderError

FIRST_WAIT = 0.5
MAX_WAIT = 30.0
OUTAGE_AFTER = 6  # errors in a row
FIRST_CONTACT_SECONDS = 5.0  # a server that has never been reached is more likely mistyped than down


def backoff(errors: int) -> float:
    """Return the seconds to wait after this many errors in a row: exponential, with jitter."""
    return min(FIRST_WAIT * 2.0 ** min(errors - 1, 16), MAX_WAIT) * random.uniform(0.75, 1)


class RateLimiter:
    """`endpoint_slots` is shared by all models on one server. An outage of `patience` seconds halts the limiter."""

    def __init__(self, label: str, max_concurrency: int, endpoint_slots: asyncio.Semaphore, patience: float) -> None:
        self.limit = float(max_concurrency)
        self.active = 0
        self.held_until = 0.0
        self.last_error = ""
        self.halted: RunHaltedError | None = None
        self._label, self._max_concurrency = label, max_concurrency
        self._slots, self._patience = endpoint_slots, patience
        self._queue = asyncio.Lock()
        self._changed = asyncio.Event()
        self._streak = self._probes = 0
        self._failing_since = self._last_cut = 0.0
        self._reached = False

    @property
    def paused(self) -> bool:
        return self._streak >= OUTAGE_AFTER

    async def acquire(self) -> None:
        """Wait until a call may be sent, in order of arrival. Raises RunHaltedError once halted."""
        async with self._queue:
            while True:
                if self.halted:
                    raise self.halted
                if (wait := self.held_until - time.monotonic()) > 0:
                    await asyncio.sleep(min(wait, 0.2))
                elif self.active >= (1 if self.paused else int(self.limit)):
                    self._changed.clear()
                    await self._changed.wait()
                else:
                    break
            await self._slots.acquire()
            self.active += 1

    def release(self) -> None:
        """Free a call's slot."""
        self.active -= 1
        self._slots.release()
        self._changed.set()

    def halt(self, error: RunHaltedError) -> None:
        """Make every waiting and later call raise this error."""
        self.halted = self.halted or error
        self._changed.set()

    @property
    def _max_outage(self) -> float:
        return self._patience if self._reached else min(self._patience, FIRST_CONTACT_SECONDS)

    @property
    def out_of_patience(self) -> bool:
        return self._streak > 0 and time.monotonic() - self._failing_since > self._max_outage

    def halt_for_outage(self, error: ProviderError) -> None:
        """Halt, with a message that says how long the server has been failing."""
        advice = "Wait until it is back" if self._reached else "Check the URL and that the server is running"
        lasted = time.monotonic() - self._failing_since
        self.halt(RunHaltedError(f"{self._label} gave no reply for {lasted:,.0f} s ({error}). {advice}"))

    def reopen(self) -> None:
        """Forget the errors so far, which turned out to be one agent's."""
        self._streak, self._probes, self.held_until, self.last_error = 0, 0, 0.0, ""
        self._changed.set()

    def succeeded(self) -> None:
        """Record a reply: any outage is over, and the limit rises a little."""
        self._streak, self._probes, self._reached, self.last_error = 0, 0, True, ""
        self.limit = min(self.limit + 0.25, self._max_concurrency)

    def failed(self, error: ProviderError, started: float) -> None:
        """Record the error of a call sent at `started`, which may lower the limit and delay further calls."""
        now = time.monotonic()
        self._failing_since = self._failing_since if self._streak else now
        self._streak += 1
        self._reached |= error.kind != ErrorKind.UNREACHABLE
        self.last_error = str(error)
        wait = error.retry_after or 0.0
        if started >= self._last_cut:  # calls that were sent together lower the limit only once
            if error.kind in OVERLOAD_KINDS:
                self.limit, self._last_cut = max(self.limit * 0.6, 1), now
            if self.paused:
                self._probes, self._last_cut = self._probes + 1, now
                wait = wait or backoff(self._probes)
        self.held_until = max(self.held_until, now + wait)
        if (error.retry_after or 0) > self._max_outage:
            self.halt(RunHaltedError(f"{self._label} asks for a wait of {wait:,.0f} s ({error}). Wait that long"))
