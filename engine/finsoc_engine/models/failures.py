"""Why a question got no answer, and what the user can do when it happens to every question."""

from dataclasses import dataclass
from enum import Enum, auto

from finsoc_engine.description import Phase
from finsoc_engine.models.calls import Change, Completion, HaltError
from finsoc_engine.models.faults import FaultError, Kind
from finsoc_engine.models.lines import Line
from finsoc_engine.models.options import LAST_MAX_TOKENS, ModelOptions
from finsoc_engine.models.replies import REFUSED, UNANSWERED, Answer, UnreadableError, read_reply
from finsoc_engine.models.reply_limit import GROWTH, LIMIT_STOPS


class Reason(Enum):
    UNREADABLE = auto()
    CUT_OFF = auto()
    REFUSED = auto()
    TOO_LONG = auto()
    REJECTED = auto()  # with an error that we cannot explain, so it may be the prompt's or everyone's
    UNANSWERED = auto()


@dataclass(frozen=True)
class Failure:
    """`cause` is stored, and told to the model when it is asked again."""

    reason: Reason
    cause: str
    ask_again: bool = False

    @classmethod
    def of_fault(cls, fault: FaultError, ask_again: bool = False) -> "Failure":
        reason, word = {
            Kind.FILTERED: (Reason.REFUSED, "refused"),
            Kind.CUT_OFF: (Reason.CUT_OFF, "truncated"),
            Kind.TOO_LONG: (Reason.TOO_LONG, UNANSWERED),
            Kind.REJECTED: (Reason.REJECTED, UNANSWERED),
        }.get(fault.kind, (Reason.UNANSWERED, UNANSWERED))
        return cls(reason, f"{word}: {fault}", ask_again)


Outcome = Answer | Failure


def outcome_of(reply: Completion, phase: Phase) -> Outcome:
    try:
        return read_reply(reply.raw, reply.stop, phase)
    except UnreadableError as error:
        if reply.stop in REFUSED:  # it would repeat, and be billed again
            return Failure(Reason.REFUSED, f"{error} ({reply.category})" if reply.category else str(error))
        if reply.stop == UNANSWERED:
            return Failure(Reason.UNANSWERED, str(error))
        return Failure(Reason.CUT_OFF if reply.stop in LIMIT_STOPS else Reason.UNREADABLE, str(error), ask_again=True)


def failing_model_error(line: Line, options: ModelOptions, failure: Failure) -> HaltError:
    """The halt of a model whose calls nearly all end in this failure."""
    said = f"Nearly all calls to {line.label} fail ({failure.cause.rstrip('.')})"
    cure = "Check the model's settings and the base URL against what the server accepts"
    change: Change | None = None
    if failure.reason == Reason.CUT_OFF:
        limit = options.reply_limit(LAST_MAX_TOKENS)
        cure = f"Its replies do not fit in {limit:,} tokens, reasoning included. Raise max_tokens, or lower the effort"
        change = Change("max_tokens", str(min(max(limit * GROWTH, LAST_MAX_TOKENS), 1_000_000)))
    elif failure.reason == Reason.REFUSED:
        cure = "A refusal repeats, so start a new run with another persona, template or model. If it has passed"
    elif failure.reason == Reason.TOO_LONG:
        cure = "Give the server a longer context, or start a new run with shorter prompts"
    elif failure.reason == Reason.UNREADABLE:
        cure = "Read its replies in the view `calls`. Use a server that enforces a JSON schema, or a stronger model"
        change = None if options.structured else Change("structured", "true")
    elif options.structured:
        cure += ". If it takes no JSON schema, add --set llm.structured=false"
    return HaltError(f"{said}. {cure}", line.model, change)


def lasting_fault_error(line: Line, fault: FaultError) -> HaltError:
    """The halt for a fault that no retry can cure."""
    said = f"{line.label} reports: {str(fault).rstrip('.')}"
    if fault.kind == Kind.SETTING:
        return HaltError(f"{said}. Change or drop {fault.setting}", line.model, Change(fault.setting, None))
    cure = {
        Kind.KEY: "Check the key",
        Kind.MODEL: "Check the model's name and the base URL, which usually ends in /v1",
        Kind.RESPONSES_ONLY: "finsoc does not speak the Responses API. Choose another model, or serve it by a gateway",
        Kind.QUOTA: "Add credit or raise the spending limit with the provider",
    }[fault.kind]
    if fault.kind == Kind.KEY and line.endpoint:
        unnamed = f"No key was sent: name the variable that holds it with --key-env {line.endpoint.url}=VARIABLE"
        cure = f"{cure} in {line.endpoint.key_variable}" if line.endpoint.key_variable else unnamed
    return HaltError(f"{said}. {cure}")
