"""Decoding an OTLP request to export traces, from protobuf or JSON."""

import math
from base64 import b64decode
from collections.abc import Iterable
from typing import Any, NamedTuple

from finsoc_engine.errors import InputError
from finsoc_replays.logs.parsing.cells import storable
from finsoc_replays.logs.parsing.limits import TooManyItemsError

TRACE_ID_LENGTH, SPAN_ID_LENGTH = 32, 16  # in hexadecimal digits
_REMOTE_PARENT = 0x200  # a bit of a span's flags
_ERROR_CODES = (2, "STATUS_CODE_ERROR")
_LATEST_TIME = 2**63 - 1


class OtlpSpan(NamedTuple):
    """A span, with ids in hexadecimal and times in nanoseconds. `attributes` include those of its events."""

    trace_id: str
    span_id: str
    parent_id: str
    has_remote_parent: bool
    name: str
    start: int
    end: int
    error: str | None
    attributes: dict[str, Any]
    resource: dict[str, Any]

    def is_valid(self) -> bool:
        """Whether it has the ids and the time that every span must have."""
        has_ids = len(self.trace_id) == TRACE_ID_LENGTH and len(self.span_id) == SPAN_ID_LENGTH
        has_time = 0 < self.end <= _LATEST_TIME
        return has_ids and has_time and bool(self.trace_id.strip("0") and self.span_id.strip("0"))


def from_protobuf(body: bytes, where: str, max_spans: float = math.inf) -> list[OtlpSpan]:
    """Return the spans of a binary request. Raises InputError, which names `where`, if it is none."""
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.trace.v1.trace_pb2 import TracesData  # on the wire, the same as the request

    try:
        request = TracesData.FromString(body)
    except DecodeError:
        raise InputError(f"{where} is not OTLP traces in protobuf.") from None
    _check_count(sum(len(scope.spans) for group in request.resource_spans for scope in group.scope_spans), max_spans)
    spans = []
    for group in request.resource_spans:
        resource = _proto_pairs(group.resource.attributes)
        for span in (span for scope in group.scope_spans for span in scope.spans):
            attributes = _proto_pairs(span.attributes)
            if span.events:
                attributes = _proto_pairs(pair for event in span.events[::-1] for pair in event.attributes) | attributes
            error = span.status.message if span.status.code in _ERROR_CODES else None
            ids = span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex()
            times = span.start_time_unix_nano, span.end_time_unix_nano
            is_remote = bool(span.flags & _REMOTE_PARENT)
            spans.append(OtlpSpan(*ids, is_remote, span.name, *times, error, attributes, resource))
    return spans


def _check_count(spans: int, max_spans: float) -> None:
    if spans > max_spans:
        raise TooManyItemsError(f"The limit is {max_spans:,} spans in a request.")


def _proto_pairs(pairs: Iterable[Any]) -> dict[str, Any]:
    return {pair.key: pair.value.string_value or _proto_value(pair.value) for pair in pairs}


def _proto_value(value: Any) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_proto_value(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return _proto_pairs(value.kvlist_value.values)
    return None if kind in (None, "bytes_value") else getattr(value, kind)


def from_json(request: Any, where: str, max_spans: float = math.inf) -> list[OtlpSpan]:
    """Return the spans of a parsed JSON request. Raises InputError, which names `where`, if it is none."""
    # Not protobuf's own JSON parser, which is slow and would read OTLP's hexadecimal ids as base64.
    spans: list[OtlpSpan] = []
    try:
        for group in request.get("resourceSpans") or ():
            resource = _json_pairs((group.get("resource") or {}).get("attributes"))
            for scope in group.get("scopeSpans") or ():
                _check_count(len(spans) + len(scope.get("spans") or ()), max_spans)
                spans += [_json_span(span, resource) for span in scope.get("spans") or ()]
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError):
        raise InputError(f"{where} is not OTLP traces in JSON.") from None
    return spans


def _json_span(span: dict[str, Any], resource: dict[str, Any]) -> OtlpSpan:
    attributes, status = _json_pairs(span.get("attributes")), span.get("status") or {}
    if events := span.get("events"):
        attributes = _json_pairs(pair for event in events[::-1] for pair in event.get("attributes") or ()) | attributes
    return OtlpSpan(
        _json_id(span.get("traceId")),
        _json_id(span.get("spanId")),
        _json_id(span.get("parentSpanId")),
        bool(int(span.get("flags") or 0) & _REMOTE_PARENT),
        storable(span.get("name") or ""),
        int(span.get("startTimeUnixNano") or 0),
        int(span.get("endTimeUnixNano") or 0),
        storable(status.get("message") or "") if status.get("code") in _ERROR_CODES else None,
        attributes,
        resource,
    )


def _json_id(text: str | None) -> str:
    """OTLP writes ids in hexadecimal, and protobuf's JSON printer in base64. What is neither gives no id."""
    try:
        return (b64decode(text) if text.endswith("=") else bytes.fromhex(text)).hex() if text else ""
    except ValueError:
        return ""


def _json_pairs(pairs: Iterable[dict[str, Any]] | None) -> dict[str, Any]:
    return {storable(pair["key"]): _json_value(pair.get("value") or {}) for pair in pairs or ()}


def _json_value(value: dict[str, Any]) -> Any:
    if (text := value.get("stringValue")) is not None:  # in protobuf's JSON, null is a field that is not set
        return storable(text)
    if (array := value.get("arrayValue")) is not None:
        return [_json_value(item) for item in array.get("values") or ()]
    if (pairs := value.get("kvlistValue")) is not None:
        return _json_pairs(pairs.get("values"))
    for key, kind in (("intValue", int), ("doubleValue", float), ("boolValue", bool)):
        if value.get(key) is not None:
            return kind(value[key])
    return None
