"""Classing a server's errors by what can be done about them."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from enum import Enum

from finsoc_engine.models.calls import NOT_BILLED, UNKNOWN_BILL, Bill


class Kind(Enum):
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
    QUOTA = "empty quota"
    SETTING = "rejected setting"
    REJECTED = "rejected request"
    FILTERED = "filtered prompt"
    TOO_LONG = "request too long"
    CUT_OFF = "reply limit reached"
    FORM = "request form not accepted"  # and changed, so that the call can be tried again at once


PRESSURE = (Kind.RATE_LIMIT, Kind.OVERLOAD, Kind.TIMEOUT)
PASSING = (*PRESSURE, Kind.UNREACHABLE, Kind.DROPPED, Kind.SERVER, Kind.GARBLED)
LASTING = (Kind.KEY, Kind.MODEL, Kind.RESPONSES_ONLY, Kind.QUOTA)  # no call to the model can succeed
MAYBE_BILLED = (Kind.TIMEOUT, Kind.DROPPED, Kind.GARBLED, Kind.CUT_OFF)

# What the body of a 4xx response may say. The first match holds.
_WORDINGS = {
    Kind.QUOTA: r"insufficient_quota|spend_limit|credit[_ ]balance|billing_not_active|billing_error|billing_hard_limit"
    r"|insufficient (credits|balance)|api usage limits|budget_exceeded|(budget|key) limit exceeded",
    Kind.FILTERED: r"content_filter|content_policy|invalid_prompt|moderation|(usage|content) (management )?policy",
    Kind.RESPONSES_ONLY: r"only (supported|available) (in|on|via|through) (the )?(/?v1/responses|responses api)"
    r"|not supported in the /?v1/chat/completions",
    Kind.MODEL: r"model_not_found|not a valid model|(unknown|invalid) model",
    Kind.CUT_OFF: r"output limit was reached|max_tokens_exceeded|higher max_(completion_)?tokens",
    Kind.TOO_LONG: r"context[_ ](length|window|size|limit)|max_model_len|(prompt|input) is too long|string_too_long"
    r"|request[_ ]too[_ ]large|max_(completion_|new_)?tokens\W.{0,60}(too large|less than|at most|exceed|> ?\d|<= ?\d)",
    Kind.REJECTED: r"no endpoints found that (can handle|support)",  # OpenRouter's 404 about parameters
}
_PATTERNS = {kind: re.compile(wording, re.IGNORECASE) for kind, wording in _WORDINGS.items()}
_BY_STATUS = {
    401: Kind.KEY,
    402: Kind.QUOTA,
    403: Kind.KEY,
    404: Kind.MODEL,
    408: Kind.TIMEOUT,
    409: Kind.SERVER,
    413: Kind.TOO_LONG,
    429: Kind.RATE_LIMIT,
    501: Kind.REJECTED,
    503: Kind.OVERLOAD,
    504: Kind.TIMEOUT,
    529: Kind.OVERLOAD,
}


class FaultError(Exception):
    """A call brought no reply. `setting` is the seat's option that the server rejected, if it named one."""

    def __init__(
        self,
        kind: Kind,
        detail: str = "",
        retry_after: float | None = None,
        bill: Bill | None = None,
        setting: str = "",
    ) -> None:
        super().__init__(f"{kind.value}: {detail}" if detail else kind.value)
        self.kind, self.detail, self.retry_after, self.setting = kind, detail, retry_after, setting
        self.bill = bill or (UNKNOWN_BILL if kind in MAYBE_BILLED else NOT_BILLED)


def kind_of(status: int, body: str, wait: float | None = None) -> Kind:
    """The kind of an error, from its HTTP status, its text and its Retry-After."""
    if status == 402 and (wait is not None or "in_flight_budget_exhausted" in body):
        return Kind.RATE_LIMIT  # OpenRouter's, while calls in flight hold the credit
    if status == 429 and not _PATTERNS[Kind.QUOTA].search(body):  # its advice often mentions lengths
        return Kind.TOO_LONG if "request too large" in body.lower() else Kind.RATE_LIMIT
    if 400 <= status < 500 and status != 401:
        for kind, pattern in _PATTERNS.items():
            if pattern.search(body):
                return kind
    return _BY_STATUS.get(status, Kind.SERVER if status >= 500 else Kind.REJECTED)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Seconds, from milliseconds, seconds or a date."""
    for name, scale in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if 0 <= (seconds := float(headers[name]) / scale) < math.inf:
                return seconds
    with suppress(KeyError, ValueError, TypeError):
        return max(0.0, (parsedate_to_datetime(headers["retry-after"]) - datetime.now(UTC)).total_seconds())
    return None
