"""Read the chance of an option from the log-probabilities of a reply's first token."""

import json
import math
from collections.abc import Iterable
from typing import Any

from finsoc_engine.llm.parsing import ParsedReply, ReplyParseError

TOP_TOKENS = 20  # the most that OpenAI lists
MIN_ON_OPTIONS = 0.5  # with less, the model would mostly have said something else
MAX_UNLISTED = 0.01  # the most that an option which is not among the listed tokens may hold

_AROUND_A_WORD = " \t\r\n\"'`*.,!Ġ▁"  # some servers show a leading space as one of the last two
_LOWEST = -9999.0  # OpenAI's value for a chance of 0
_ROUNDING = 0.01
_MAX_TOKENS, _MAX_CHARACTERS = 100, 100


def logprobs_json(listed: Iterable[tuple[Any, Any]]) -> str | None:
    """Return (token, log-probability) pairs as the JSON object that is stored, or None if no pair is usable."""
    merged: dict[str, float] = {}
    for token, value in listed:
        if isinstance(token, str) and type(value) in (int, float) and value < math.inf and len(merged) < _MAX_TOKENS:
            text, value = token[:_MAX_CHARACTERS], float(min(max(value, _LOWEST), 1))
            if (other := merged.get(text)) is not None:  # two tokens can have the same text
                value = max(value, other) + math.log1p(math.exp(-abs(value - other)))
            merged[text] = value
    return json.dumps(merged) if merged else None


def parse_logprobs(logprobs: str | None, options: tuple[str, ...]) -> ParsedReply:
    """Return the second option's share of the two, in whole percent, as `probability`. Raises ReplyParseError."""
    if logprobs is None:
        raise ReplyParseError("unreadable: the reply has no logprobs")
    chances = {token: math.exp(value) for token, value in json.loads(logprobs).items()}
    unlisted = 1 - sum(chances.values())
    if unlisted < -_ROUNDING:
        raise ReplyParseError("out of range: the logprobs add up to a chance of over 100%")
    found = [[chance for token, chance in chances.items() if _begins(token, option)] for option in options]
    on_options = sum(map(sum, found))
    if on_options < MIN_ON_OPTIONS:
        raise ReplyParseError(
            f"unreadable: the logprobs put only {on_options:.0%} on {' and '.join(options)}; "
            f"the likeliest token is {max(chances, key=chances.__getitem__)!r:.40}"
        )
    if not all(found) and min(unlisted, *chances.values()) > MAX_UNLISTED:
        raise ReplyParseError(f"ambiguous: the logprobs list too few tokens to show {options[found.index([])]}")
    return ParsedReply({"probability": round(100 * sum(found[1]) / on_options)}, None)


def _begins(token: str, option: str) -> bool:
    """Whether a token is the option's word, a first piece of it, or a longer form. Options differ in their initial."""
    word = token.strip(_AROUND_A_WORD).lower()
    return bool(word) and (option.startswith(word) or word.startswith(option))
