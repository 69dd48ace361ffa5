"""What the protocols share: their interface, errors in a response, and reading fields that may be malformed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, get_args

from finsoc_engine.llm.call_types import CallRequest, Completion, ReportedUsage
from finsoc_engine.llm.prices import TokenUsage
from finsoc_engine.llm.seat_options import ModelOptions

Body = dict[str, Any]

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


@dataclass(frozen=True)
class Dialect:
    """What a server has turned out to accept."""

    structured: bool
    length_key: str
    openrouter: bool


class ApiProtocol(Protocol):
    """What each protocol's module defines. The SDKs do not validate responses, so its parsers must."""

    SDK_CLIENT: str
    PATH: str

    def request_body(self, request: CallRequest, options: ModelOptions, dialect: Dialect, max_tokens: int) -> Body: ...

    def parse_completion(self, body: Body) -> Completion:
        """Read a response. Raises LookupError, TypeError or AttributeError if it is no completion."""

    def parse_bill(self, body: Body, wrote: bool) -> ReportedUsage:
        """Read a response's tokens and cost. `wrote` says whether it holds any text."""

    def is_own_model(self, name: str) -> bool: ...

    def rejected_settings(self, options: ModelOptions) -> Iterator[str]:
        """Yield a message for each setting that the provider is known to reject for this model."""

    def retirement_note(self, name: str) -> str | None: ...


def common_settings(options: ModelOptions) -> Body:
    settings = {"model": options.name, "temperature": options.temperature, "top_p": options.top_p, "seed": options.seed}
    return {name: value for name, value in settings.items() if value is not None}


class ServerError(NamedTuple):
    status: int
    message: str


def error_in(body: Any) -> ServerError | None:
    """Return the error that a response holds, if any. Routers pass on their upstream's errors under status 200."""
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


def make_bill(usage: TokenUsage, counted: bool, wrote: bool, counts: Any) -> ReportedUsage:
    """Zero tokens for a prompt or for a text is impossible, so such counts are treated as missing."""
    cost = _number(counts, "cost")
    if cost is not None and counts.get("is_byok") is True:  # then `cost` is OpenRouter's fee alone
        upstream = _number(counts, "cost_details", "upstream_inference_cost")
        cost = None if upstream is None else cost + upstream
    return ReportedUsage(usage, counted and usage.input > 0 and (usage.output > 0 or not wrote), cost)


def with_thinking(thinking: Any, text: str) -> str:
    """Put the thinking before the text, in the tags that the reply parser skips."""
    return (f"<think>{thinking}</think>\n" if thinking else "") + text


def make_completion(body: Body, raw: str, stop: Any, bill: ReportedUsage) -> Completion:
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


def count_at(counts: Any, *path: str) -> int | None:
    number = _number(counts, *path)
    return None if number is None else int(number)


def unknown_effort(options: ModelOptions, annotation: Any) -> Iterator[str]:
    if options.reasoning_effort and options.reasoning_effort not in (known := literals(annotation)):
        yield f"reasoning_effort must be one of {', '.join(known)}, not {options.reasoning_effort!r}"


def literals(annotation: Any) -> list[str]:
    """Return the strings in a type made of Literals and Unions."""
    if isinstance(annotation, str):
        return [annotation]
    return [value for part in get_args(annotation) for value in literals(part)]
