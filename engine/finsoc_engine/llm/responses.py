"""Reading the bodies of responses in OpenAI's and Anthropic's protocols. The SDKs validate nothing, so this does."""

import re
from typing import Any, NamedTuple

from finsoc_engine.llm.calls import Completion, ReportedUsage
from finsoc_engine.llm.prices import TokenUsage

MAX_REPORTED = 2**40  # tokens or dollars; sums of larger counts would overflow their column

_ERROR_STOPS = ("error", "abort", "network_error", "insufficient_system_resource")
# For errors that come with a name in place of a status.
_STATUS_BY_NAME = {
    429: "rate_?limit|resource_exhausted|quota",
    529: "overloaded|unavailable",
    401: "authentication|invalid_api_key",
    404: "not_found",
    400: "invalid|bad_?request|context_length|content_|billing",
}


class ServerError(NamedTuple):
    status: int
    message: str


def error_in(body: Any) -> ServerError | None:
    """The error that a body holds, wherever it does. Routers pass on their upstream's errors under status 200."""
    body = _first(body) if isinstance(body, list) else body
    if not isinstance(body, dict):
        return None
    choice = _first(body.get("choices"))
    for holder in (body, choice, choice.get("message")):
        error = isinstance(holder, dict) and (holder.get("error") or holder.get("errors"))
        if any(error.values()) if isinstance(error, dict) else error:
            return _error(error[0] if isinstance(error, list) else error)
    if (stop := choice.get("finish_reason") or body.get("stop_reason")) in _ERROR_STOPS:
        return ServerError(500, f"the reply ended with {stop}")
    if not choice and not isinstance(body.get("content"), list) and (body.get("message") or body.get("msg")):
        return _error(body)
    return None


def _first(items: Any) -> dict[str, Any]:
    return items[0] if isinstance(items, list) and items and isinstance(items[0], dict) else {}


def _error(error: Any) -> ServerError:
    if not isinstance(error, dict):
        return ServerError(500, str(error))
    message = str(error.get("message") or error.get("msg") or error)
    if isinstance(error.get("metadata"), dict) and (upstream := error["metadata"].get("raw")):
        message = f"{message}: {upstream}"  # OpenRouter's own message says only that there was an error
    codes = " ".join(str(error.get(key)) for key in ("code", "status", "status_code", "type"))
    if number := re.search(r"\b[45]\d\d\b", codes):
        return ServerError(int(number[0]), message)
    named = (status for status, names in _STATUS_BY_NAME.items() if re.search(names, codes, re.IGNORECASE))
    return ServerError(next(named, 500), message)


def openai_completion(body: dict[str, Any]) -> Completion:
    """Raises LookupError, TypeError or AttributeError where the body is no completion."""
    choice = body["choices"][0]
    stop = choice.get("finish_reason")
    message = choice.get("message") or {} if stop else choice["message"]
    content = message.get("content") or ""
    if isinstance(content, list):
        content = "".join(part["text"] for part in content if part.get("type") == "text")
    if message.get("refusal"):
        content, stop = message["refusal"], "refusal"
    raw = _with_thinking(message.get("reasoning_content") or message.get("reasoning"), content)
    return _completion(body, raw, stop, openai_bill(body, bool(raw)))


def openai_bill(body: dict[str, Any], wrote: bool) -> ReportedUsage:
    counts = body.get("usage")
    given, made = _count(counts, "prompt_tokens"), _count(counts, "completion_tokens")
    cached = _count(counts, "prompt_tokens_details", "cached_tokens")
    written = _count(counts, "prompt_tokens_details", "cache_write_tokens") or 0
    reasoning = _count(counts, "completion_tokens_details", "reasoning_tokens")
    input_tokens = max(given or 0, (cached or 0) + written)
    beyond_input = (_count(counts, "total_tokens") or 0) - input_tokens
    if given and made is not None and beyond_input > made:  # some servers count reasoning in the total only
        reasoning = reasoning or beyond_input - made
    elif reasoning and made is not None and reasoning > made:  # and some beside the completion
        made += reasoning
    usage = TokenUsage(input_tokens, max(made or 0, beyond_input), cached, reasoning, written)
    return _bill(usage, given is not None and made is not None, wrote, counts)


def anthropic_completion(body: dict[str, Any]) -> Completion:
    """Raises LookupError, TypeError or AttributeError where the body is no completion."""
    stop = body.get("stop_reason")
    blocks = body["content"] or []
    if not blocks and not stop:
        raise LookupError("content")
    text = "".join(block["text"] for block in blocks if block.get("type") == "text")
    thinking = "".join(block.get("thinking") or "" for block in blocks if block.get("type") == "thinking")
    raw = _with_thinking(thinking, text)
    return _completion(body, raw, stop, anthropic_bill(body, bool(raw)))


def anthropic_bill(body: dict[str, Any], wrote: bool) -> ReportedUsage:
    counts = body.get("usage")
    fresh, made = _count(counts, "input_tokens"), _count(counts, "output_tokens")
    cached, written = _count(counts, "cache_read_input_tokens"), _count(counts, "cache_creation_input_tokens") or 0
    reasoning = _count(counts, "output_tokens_details", "thinking_tokens")
    usage = TokenUsage((fresh or 0) + (cached or 0) + written, made or 0, cached, reasoning, written)
    return _bill(usage, fresh is not None and made is not None, wrote, counts)


def _bill(usage: TokenUsage, counted: bool, wrote: bool, counts: Any) -> ReportedUsage:
    """No prompt has zero tokens, and no text has, so such counts are no counts."""
    cost = _number(counts, "cost")
    if cost is not None and counts.get("is_byok") is True:  # then `cost` is OpenRouter's fee alone
        upstream = _number(counts, "cost_details", "upstream_inference_cost")
        cost = None if upstream is None else cost + upstream
    return ReportedUsage(usage, counted and usage.input > 0 and (usage.output > 0 or not wrote), cost)


def _with_thinking(thinking: Any, text: str) -> str:
    """Thinking is kept in the raw text, in the tags that the reader skips."""
    return (f"<think>{thinking}</think>\n" if thinking else "") + text


def _completion(body: dict[str, Any], raw: str, stop: Any, bill: ReportedUsage) -> Completion:
    return Completion(
        raw,
        stop=str(stop) if stop else None,
        bill=bill,
        refusal_category=_text(body.get("stop_details"), "category"),
        served_model=_text(body, "model"),
        served_host=_text(body, "provider"),
    )


def _text(holder: Any, key: str) -> str | None:
    value = holder.get(key) if isinstance(holder, dict) else None
    return value if value and isinstance(value, str) else None


def _number(counts: Any, *path: str) -> float | None:
    for name in path:
        counts = counts.get(name) if isinstance(counts, dict) else None
    return float(counts) if type(counts) in (int, float) and 0 <= counts < MAX_REPORTED else None


def _count(counts: Any, *path: str) -> int | None:
    number = _number(counts, *path)
    return None if number is None else int(number)
