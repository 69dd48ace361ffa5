"""Telling faults that pass from those that need the user."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from enum import Enum

_QUOTA = re.compile(
    r"insufficient_quota|spend_limit|credit[_ ]balance|billing_not_active|billing_error|billing_hard_limit"
    r"|insufficient credits",
    re.IGNORECASE,
)
_NO_MODEL = re.compile(r"model_not_found|not a valid model|(unknown|invalid) model", re.IGNORECASE)
_POLICY = re.compile(r"content_filter|content_policy|invalid_prompt|moderation", re.IGNORECASE)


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
    QUOTA = "empty quota"
    REJECTED = "rejected request"
    FILTERED = "filtered prompt"
    FORM = "request form not accepted"


PRESSURE = (Kind.RATE_LIMIT, Kind.OVERLOAD, Kind.TIMEOUT)
MAYBE_BILLED = (Kind.TIMEOUT, Kind.DROPPED, Kind.GARBLED)
ADVICE = {
    Kind.KEY: "Check the key",
    Kind.MODEL: "Check the model's name and the base URL, which usually ends in /v1",
    Kind.QUOTA: "Add credit or raise the spending limit with the provider",
    Kind.REJECTED: "Check the agent's settings and the base URL against what the server accepts",
}


class FaultError(Exception):
    def __init__(self, kind: Kind, detail: str = "", retry_after: float | None = None) -> None:
        super().__init__(f"{kind.value}: {detail}" if detail else kind.value)
        self.kind, self.detail, self.retry_after = kind, detail, retry_after


def kind_of(status: int, body: str) -> Kind:
    if status == 402 or (status in (400, 403, 429) and _QUOTA.search(body)):
        return Kind.QUOTA
    if status in (400, 403) and _POLICY.search(body):
        return Kind.FILTERED
    if status == 404 or (status < 500 and _NO_MODEL.search(body)):
        return Kind.MODEL
    named = {401: Kind.KEY, 403: Kind.KEY, 408: Kind.TIMEOUT, 409: Kind.SERVER, 429: Kind.RATE_LIMIT}
    named |= {501: Kind.REJECTED, 503: Kind.OVERLOAD, 504: Kind.TIMEOUT, 529: Kind.OVERLOAD}
    return named.get(status, Kind.SERVER if status >= 500 else Kind.REJECTED)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Seconds, from milliseconds, seconds or a date."""
    for name, scale in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if 0 <= (seconds := float(headers[name]) / scale) < math.inf:
                return seconds
    with suppress(KeyError, ValueError, TypeError):
        return max(0.0, (parsedate_to_datetime(headers["retry-after"]) - datetime.now(UTC)).total_seconds())
    return None
