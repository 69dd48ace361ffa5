"""The requests in an OTLP file: JSON Lines, indented JSON, or protobuf."""

import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from finsoc_engine.errors import InputError
from finsoc_replays.logs.parsing.json_files import json_records
from finsoc_replays.logs.parsing.limits import MAX_DOCUMENT_BYTES, past_limit
from finsoc_replays.logs.parsing.streams import GZIP, chunks_of, head_of
from finsoc_replays.logs.traces.otlp import OtlpSpan, from_json, from_protobuf

LENGTH_BYTES = 4  # the Collector puts each binary request's length before it
_JSON_START = re.compile(rb'(?:\xef\xbb\xbf)?[\s\[]*\{\s*"resource(?:Spans|Logs|Metrics)"')
_SEVERAL_LINES = re.compile(rb"\s*[^\n]*[\[{:]\s*\n")
_PROTOBUF_NAME = re.compile(r"\.(?:pb|binpb|proto|protobuf|otlp|bin)\b")
_PROTOBUF_START = re.compile(rb"(?s)(?:[\x00-\x07]...)?\x0a[\x80-\xff]{0,4}[\x00-\x7f][\x0a\x12]")

Request = list[OtlpSpan] | None
"""A request's spans, or None if it is cut off."""


class RequestSplitter:
    """Takes the bytes of an OTLP file that begins with `head`, in any pieces, and decodes its requests."""

    def __init__(self, head: bytes, where: str) -> None:
        self._where, self._rest, self._line = where, bytearray(), 1
        self._is_json = bool(_JSON_START.match(head))
        self.is_one_request = bool(_SEVERAL_LINES.match(head)) if self._is_json else head.startswith(b"\x0a")

    def feed(self, data: bytes, last: bool) -> Iterator[Request]:
        """Yield the requests that `data` completes. Raises InputError for one that is no OTLP, or too large."""
        self._rest += data
        while (size := self._next_size()) and size <= min(len(self._rest), MAX_DOCUMENT_BYTES):
            body = bytes(self._rest[0 if self._is_json else LENGTH_BYTES : size])
            del self._rest[:size]
            yield self._decoded(body)
            self._line += 1
        if len(self._rest) > MAX_DOCUMENT_BYTES:
            raise past_limit(self._where, MAX_DOCUMENT_BYTES, "bytes in one request")
        # A whole object needs no line end.
        is_line = self._is_json and not self.is_one_request
        if is_line and self._rest.endswith(b"}") and (request := self._decoded(bytes(self._rest))) is not None:
            self._rest.clear()
            yield request
        if last and self._rest:
            yield self._decoded(bytes(self._rest)) if self._is_json or self.is_one_request else None

    def _next_size(self) -> int:
        """That of the first request in the bytes that are left, or 0 if it ends only with the file."""
        if self.is_one_request:
            return 0
        return self._rest.find(b"\n") + 1 if self._is_json else LENGTH_BYTES + int.from_bytes(self._rest[:LENGTH_BYTES])

    def _decoded(self, body: bytes) -> Request:
        if not self._is_json:
            return from_protobuf(body, self._where)
        try:
            requests = json_records(body.decode("utf-8-sig", "replace"), self._where)
        except InputError:
            return None
        return [span for request in requests for span in from_json(request, f"{self._where}, line {self._line},")]


def begins_as_otlp(head: bytes, name: str) -> bool:
    """Whether these are the first bytes of OTLP, in a file of this name."""
    may_be_protobuf = head.startswith(b"\0") or _PROTOBUF_NAME.search(name)
    return bool(_JSON_START.match(head) or (may_be_protobuf and _PROTOBUF_START.match(head)))


def is_otlp(file: Path) -> bool:
    """Whether a file begins as OTLP does, also once unpacked."""
    return begins_as_otlp(_head(file), file.name)


def is_one_request(file: Path) -> bool:
    """Whether a file is OTLP to which no request can be added."""
    return is_otlp(file) and RequestSplitter(_head(file), str(file)).is_one_request


def requests_in(file: Path) -> Iterator[Request]:
    """Yield the requests of a whole file, which may be packed with gzip."""
    splitter = RequestSplitter(_head(file), str(file))
    for chunk in chunks_of(file, str(file)):
        yield from splitter.feed(chunk, last=False)
    yield from splitter.feed(b"", last=True)


def _head(file: Path) -> bytes:
    head = head_of(file) if file.is_file() else b""
    with suppress(zlib.error):
        return zlib.decompressobj(31).decompress(head, 4096) if head.startswith(GZIP) else head
    return b""
