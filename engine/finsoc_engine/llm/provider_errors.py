"""Classify a server's errors, which decides whether a call is retried, fails or stops the run."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from enum import Enum

from finsoc_engine.llm.call_types import NOT_BILLED, UNKNOWN_BILL, ReportedUsage


class ErrorKind(Enum):
    RATE_LIMIT = "rate limit"
    OVERLOAD = "overload"
    TIMEOUT = "time-out"
    UNREACHABLE = "no connection"
    DROPPED = "dropped connection"
    SERVER = "server error"
    GARBLED = "garbled response"
    KEY = "bad key"
    MODEL = "unknown model"
    RESPONSES_ONLY = "model not served by Chat Completions"
    NO_LOGPROBS = "no logprobs"
    QUOTA = "empty quota"
    SETTING = "rejected setting"
    REJECTED = "rejected request"
    FILTERED = "filtered prompt"
    TOO_LONG = "request too long"
    CUT_OFF = "reply limit reached"
    FORM = "request form not accepted"  # and changed, so that the call can be tried again at once


OVERLOAD_KINDS = (ErrorKind.RATE_LIMIT, ErrorKind.OVERLOAD, ErrorKind.TIMEOUT)
TRANSIENT = (*OVERLOAD_KINDS, ErrorKind.UNREACHABLE, ErrorKind.DROPPED, ErrorKind.SERVER, ErrorKind.GARBLED)
# No call can succeed.
FATAL = (ErrorKind.KEY, ErrorKind.MODEL, ErrorKind.RESPONSES_ONLY, ErrorKind.NO_LOGPROBS, ErrorKind.QUOTA)
MAYBE_BILLED = (ErrorKind.TIMEOUT, ErrorKind.DROPPED, ErrorKind.GARBLED, ErrorKind.CUT_OFF)

# What the body of a 4xx response may say. The first match holds.
_WORDINGS = {
    ErrorKind.QUOTA: r"insufficient_quota|spend_limit|credit[_ ]balance|billing_not_active|"
    r"billing_error|billing_hard_limit"
    r"|insufficient (credits|balance)|api usage limits|budget_exceeded|(budget|key) limit exceeded",
    ErrorKind.FILTERED: r"content_filter|content_policy|invalid_prompt|moderation|(usage|content) (management )?policy",
    ErrorKind.RESPONSES_ONLY: r"only (supported|available) (in|on|via|through) (the )?(/?v1/responses|responses api)"
    r"|not supported in the /?v1/chat/completions",
    ErrorKind.MODEL: r"model_not_found|not a valid model|(unknown|invalid) model",
    ErrorKind.CUT_OFF: r"output limit was reached|max_tokens_exceeded|higher max_(completion_)?tokens",
    ErrorKind.TOO_LONG: r"context[_ ](length|window|size|limit)|max_model_len|"
    r"(prompt|input) is too long|string_too_long"
    r"|request[_ ]too[_ ]large|max_(completion_|new_)?tokens\W.{0,60}(too large|less than|at most|exceed|> ?\d|<= ?\d)",
    ErrorKind.REJECTED: r"no endpoints found that (can handle|support)",  # OpenRouter's 404 about parameters
}
_PATTERNS = {kind: re.compile(wording, re.IGNORECASE) for kind, wording in _WORDINGS.items()}
_BY_STATUS = {
    401: ErrorKind.KEY,
    402: ErrorKind.QUOTA,
    403: ErrorKind.KEY,
    404: ErrorKind.MODEL,
    408: ErrorKind.TIMEOUT,
    409: ErrorKind.SERVER,
    413: ErrorKind.TOO_LONG,
    429: ErrorKind.RATE_LIMIT,
    501: ErrorKind.REJECTED,
    503: ErrorKind.OVERLOAD,
    504: ErrorKind.TIMEOUT,
    529: ErrorKind.OVERLOAD,
}


class ProviderError(Exception):
    """A call brought no reply. `setting` is the seat's option that the server rejected, if it named one."""

    def __init__(
        self,
        kind: ErrorKind,
        detail: str = "",
        retry_after: float | None = None,
        bill: ReportedUsage | None = None,
        setting: str = "",
    ) -> None:
        super().__init__(f"{kind.value}: {detail}" if detail else kind.value)
        self.kind, self.detail, self.retry_after, self.setting = kind, detail, retry_after, setting
        self.bill = bill or (UNKNOWN_BILL if kind in MAYBE_BILLED else NOT_BILLED)


def kind_of(status: int, body: str, wait: float | None = None) -> ErrorKind:
    """Return the kind of an error, from its HTTP status, its text and its Retry-After."""
    if status == 402 and (wait is not None or "in_flight_budget_exhausted" in body):
        return ErrorKind.RATE_LIMIT  # OpenRouter's, while calls in flight hold the credit
    if status == 429 and not _PATTERNS[ErrorKind.QUOTA].search(body):  # its advice often mentions lengths
        return ErrorKind.TOO_LONG if "request too large" in body.lower() else ErrorKind.RATE_LIMIT
    if 400 <= status < 500 and status != 401:
        for kind, pattern in _PATTERNS.items():
            if pattern.search(body):
                return kind
    return _BY_STATUS.get(status, ErrorKind.SERVER if status >= 500 else ErrorKind.REJECTED)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Return the seconds that the headers ask us to wait. They may give milliseconds, seconds or a date."""
    for name, scale in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if 0 <= (seconds := float(headers[name]) / scale) < math.inf:
                return seconds
    with suppress(KeyError, ValueError, TypeError):
        return max(0.0, (parsedate_to_datetime(headers["retry-after"]) - datetime.now(UTC)).total_seconds())
    return None
