"""Turn a reply or a server's error into a parsed reply, or into the reason why the decision failed."""

from dataclasses import dataclass
from enum import Enum, auto

from finsoc_engine.description import Phase
from finsoc_engine.llm.call_types import Completion
from finsoc_engine.llm.logprobs import parse_logprobs
from finsoc_engine.llm.parsing import REFUSED, UNANSWERED, ParsedReply, ReplyParseError, parse_reply
from finsoc_engine.llm.provider_errors import ErrorKind, ProviderError
from finsoc_engine.llm.reply_limit import LIMIT_STOPS


class FailureKind(Enum):
    UNREADABLE = auto()
    NO_CHANCE = auto()  # in the log-probabilities
    CUT_OFF = auto()
    REFUSED = auto()
    TOO_LONG = auto()
    REJECTED = auto()  # with an error that we cannot explain, so it may be the prompt's or everyone's
    UNANSWERED = auto()


@dataclass(frozen=True)
class Failure:
    """`cause` is stored, and told to the model when it is asked again."""

    reason: FailureKind
    cause: str
    ask_again: bool = False

    @classmethod
    def of_error(cls, error: ProviderError, ask_again: bool = False) -> "Failure":
        """Return the failed decision that a server's error amounts to."""
        reason, word = {
            ErrorKind.FILTERED: (FailureKind.REFUSED, "refused"),
            ErrorKind.CUT_OFF: (FailureKind.CUT_OFF, "truncated"),
            ErrorKind.TOO_LONG: (FailureKind.TOO_LONG, UNANSWERED),
            ErrorKind.REJECTED: (FailureKind.REJECTED, UNANSWERED),
        }.get(error.kind, (FailureKind.UNANSWERED, UNANSWERED))
        return cls(reason, f"{word}: {error}", ask_again)


ReplyOutcome = ParsedReply | Failure


def outcome_of(reply: Completion, phase: Phase) -> ReplyOutcome:
    """Parse a reply, or return why it cannot be used and whether to ask again."""
    by_logprobs = phase.answer == "logprobs" and reply.stop not in (*REFUSED, UNANSWERED)
    try:
        if by_logprobs:
            return parse_logprobs(reply.logprobs, phase.options)
        return parse_reply(reply.raw, reply.stop, phase)
    except ReplyParseError as error:
        if by_logprobs:  # the same prompt would give the same figures
            return Failure(FailureKind.NO_CHANCE, str(error))
        if reply.stop in REFUSED:  # it would repeat, and be billed again
            category = reply.refusal_category
            return Failure(FailureKind.REFUSED, f"{error} ({category})" if category else str(error))
        if reply.stop == UNANSWERED:
            return Failure(FailureKind.UNANSWERED, str(error))
        return Failure(
            FailureKind.CUT_OFF if reply.stop in LIMIT_STOPS else FailureKind.UNREADABLE, str(error), ask_again=True
        )
