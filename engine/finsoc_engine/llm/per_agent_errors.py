"""Tell server errors that hit one agent's calls, which fail that decision, from an outage, which is waited out."""

import time
from collections import Counter
from dataclasses import dataclass

from finsoc_engine.llm.provider_errors import ErrorKind, ProviderError

# Errors in a row after which the decision fails, if other agents get replies.
MAX_ERRORS = 9  # their waits outlast a per-minute rate limit
MAX_ERRORS_NEVER_ANSWERED = 5
MAX_ERRORS_FAILED_BEFORE = 2
MAX_ISOLATED_AGENTS = 4  # more agents with errors than this is an outage


@dataclass
class RetryState:
    """The consecutive errors of one call."""

    agent: int
    step_began: float  # on the monotonic clock
    since: float  # when the first error came
    errors: int = 0


class PerAgentErrors:
    """Tracks which agents get replies and which get errors, for one deployment."""

    def __init__(self, seats: int) -> None:
        self._max_agents = min(seats // 3, MAX_ISOLATED_AGENTS)
        self._retrying: Counter[int] = Counter()  # calls, by agent
        self._answered: set[int] = set()
        self._failed_before: set[int] = set()
        self._last_reply_at = self._last_reply_sent_at = 0.0

    def note_reply(self, agent: int, sent_at: float) -> None:
        """Record that the server answered this agent's call."""
        self._answered.add(agent)
        self._failed_before.discard(agent)
        self._last_reply_at = time.monotonic()
        self._last_reply_sent_at = max(self._last_reply_sent_at, sent_at)

    def note_stored(self, agent: int, replied: bool) -> None:
        """Learn from a decision that a resumed run had stored."""
        if replied:
            self._answered.add(agent)
            self._failed_before.discard(agent)
        else:
            self._failed_before.add(agent)

    def begin(self, agent: int, step_began: float) -> RetryState:
        """Record that an agent's call is being retried, and return the state of its retries."""
        self._retrying[agent] += 1
        return RetryState(agent, step_began, time.monotonic())

    def end(self, retrying: RetryState) -> None:
        """Record that the retries from `begin` are over."""
        self._retrying -= Counter([retrying.agent])

    def failed_before(self, agent: int) -> bool:
        """Whether an earlier decision of this agent failed on such an error, with no reply since."""
        return agent in self._failed_before

    def gives_up(self, retrying: RetryState, error: ProviderError, out_of_patience: bool) -> bool:
        """Count an error. Return True if the call should fail, as the model answers other agents but not this one."""
        retrying.errors += 1
        agent = retrying.agent
        if agent in self._failed_before:
            return retrying.errors >= MAX_ERRORS_FAILED_BEFORE
        limit = MAX_ERRORS if agent in self._answered else MAX_ERRORS_NEVER_ANSWERED
        if error.kind == ErrorKind.UNREACHABLE or not (retrying.errors >= limit or out_of_patience):
            return False
        stuck = self._retrying.keys() - self._failed_before
        # An outage that begins with a step's last few calls looks the same, unless a later call was answered.
        few = len(stuck) == 1 or (len(stuck) <= self._max_agents and self._last_reply_sent_at > retrying.since)
        if few and self._last_reply_at >= retrying.step_began and self._answered - stuck:
            self._failed_before.add(agent)
        return agent in self._failed_before
