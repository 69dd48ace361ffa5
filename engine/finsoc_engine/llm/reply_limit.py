"""The `max_tokens` of each request: larger for a model that reasons past it, smaller where the server has no room."""

import re

from finsoc_engine.llm.call_types import CallRequest, Completion
from finsoc_engine.llm.seat_options import FIRST_MAX_TOKENS, LAST_MAX_TOKENS, ModelOptions

GROWTH = 4
MIN_MAX_TOKENS = 64  # a smaller limit holds no answer
LIMIT_STOPS = ("length", "max_tokens")

_ABOUT_LIMIT = re.compile(r"max_(completion_|new_)?tokens|in the (completion|output)|output tokens", re.IGNORECASE)
_CONTEXT = re.compile(r"context length (?:is|of) (\d{1,9})")
_INPUT = re.compile(r"(\d{1,9}) (?:in the messages|input tokens|of text input)")
_AT_MOST = re.compile(r"(?:at most|\d > |less than or equal to) ?`?(\d{1,9})")


class ReplyLimit:
    """Learns the limit to send to one deployment."""

    def __init__(self) -> None:
        self._room = FIRST_MAX_TOKENS
        self._lowered: dict[int, int] = {}  # a limit that the server took, and the shortest prompt that needed it

    def of(self, request: CallRequest, options: ModelOptions) -> int:
        """Return the `max_tokens` to send with a request."""
        if request.phase.answer == "logprobs":
            return 1
        limit = options.reply_limit(self._room)
        for accepted, prompt_size in self._lowered.items():
            if request.prompt.size >= prompt_size * 0.9:
                limit = min(limit, accepted)
        return limit

    def grow(self, sent: int) -> None:
        """Raise the limit after a reply was cut off at `sent` tokens. A limit that the user set stays."""
        while self._room <= sent and self._room < LAST_MAX_TOKENS:
            self._room = min(self._room * GROWTH, LAST_MAX_TOKENS)

    def note_lowered(self, request: CallRequest, accepted: int) -> None:
        """Remember a lowered limit that the server accepted. It does not apply to shorter prompts."""
        self._lowered[accepted] = min(self._lowered.get(accepted, request.prompt.size), request.prompt.size)


def cut_off_while_reasoning(reply: Completion) -> bool:
    """A model that repeats itself inside its answer is also cut off, and more room would only cost more."""
    if reply.stop not in LIMIT_STOPS:
        return False
    return bool(reply.bill.usage.reasoning) or "think>" in reply.raw or "{" not in reply.raw


def lowered(sent: int, message: str, options: ModelOptions) -> int | None:
    """Return the limit to try after the server's `message` about a request's length, or None if none would help."""
    if not _ABOUT_LIMIT.search(message):
        return None
    context, prompt, stated = _CONTEXT.search(message), _INPUT.search(message), _AT_MOST.search(message)
    limit = int(stated[1]) if stated else sent
    if context and prompt:
        limit = (int(context[1]) - int(prompt[1])) * 9 // 10  # later prompts may be a little longer
    limit = limit if limit < sent else sent // 2
    return limit if limit >= MIN_MAX_TOKENS + (options.thinking_tokens or 0) else None
