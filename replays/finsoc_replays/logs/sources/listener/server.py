"""The listener's HTTP side. It checks each request, queues its body, and answers once another thread has stored it."""

import asyncio
import logging
import os
import threading
import zlib
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from queue import Queue
from time import monotonic
from typing import NamedTuple

from aiohttp import web
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from finsoc_engine.errors import InputError
from finsoc_replays.logs.sources.listener.access import ListenAddress

TRACES, DECISIONS = "/v1/traces", "/v1/decisions"
PROTOBUF, JSON = "application/x-protobuf", "application/json"
MAX_BODY_BYTES = 32 << 20  # also once decompressed
MAX_WAITING_BYTES = 128 << 20
MAX_REQUESTS_A_SECOND = 500
BODY_SECONDS = 30.0
# None of these is a type that a web page may send without the server's consent.
_CONTENT_TYPES = {
    TRACES: (PROTOBUF, JSON),
    DECISIONS: ("application/x-ndjson", "application/jsonl", "application/jsonlines", "application/ndjson", JSON),
}
_REFUSAL_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}
_WINDOW_BITS = {"gzip": 31, "deflate": 15}
_QUIET = logging.Logger("finsoc.listener.http", logging.CRITICAL)  # aiohttp would log each malformed request


class RequestRefusedError(Exception):
    """A request of which nothing is stored. Its arguments are the HTTP status and the reason."""


class Acknowledgement(NamedTuple):
    """How many of a request's spans or decisions were taken and left out, and why, or a warning."""

    accepted: int
    rejected: int = 0
    message: str = ""


@dataclass
class PostedBody:
    """A decompressed body that waits to be stored."""

    route: str
    is_protobuf: bool
    body: bytes
    answered: Future[Acknowledgement] = field(default_factory=Future)

    def answer(self, answer: Acknowledgement | RequestRefusedError) -> None:
        """Send the response, unless one was sent already."""
        if self.answered.done():
            return
        if isinstance(answer, RequestRefusedError):
            self.answered.set_exception(answer)
        else:
            self.answered.set_result(answer)


class HttpServer:
    """Binds the address when created, or raises InputError. `warn` is called for the first refusal with each status."""

    def __init__(self, address: ListenAddress, metrics: Callable[[], bytes], warn: Callable[[str], None]) -> None:
        self._address, self._metrics, self._warn = address, metrics, warn
        # Not SimpleQueue, whose `get` can wait for ever if the thread is held up past its timeout.
        self.posted: Queue[PostedBody] = Queue()
        self.statuses: Counter[int] = Counter()
        self._waiting_bytes = 0
        self._allowance, self._allowed_at = float(MAX_REQUESTS_A_SECOND), monotonic()
        self._loop, self._started = asyncio.new_event_loop(), asyncio.Event()
        self._thread = threading.Thread(target=self._loop.run_forever, name="finsoc-http", daemon=True)
        self._thread.start()
        try:
            self._runner = asyncio.run_coroutine_threadsafe(self._bind(), self._loop).result()
        except (OSError, UnicodeError) as error:
            self._end_loop()
            code = getattr(error, "errno", None) or 0
            reason = os.strerror(code) if code > 0 else getattr(error, "strerror", error)
            raise InputError(f"Cannot listen on {address.host}:{address.port}: {reason}.") from None
        host, port = self._runner.addresses[0][:2]
        self.url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    def start(self) -> None:
        """Begin to answer."""
        self._loop.call_soon_threadsafe(self._started.set)

    async def _bind(self) -> web.ServerRunner:
        server = web.Server(self._answer, auto_decompress=False, access_log=None, logger=_QUIET)
        runner = web.ServerRunner(server, shutdown_timeout=0.5)
        await runner.setup()
        await web.TCPSite(runner, self._address.host, self._address.port, backlog=1024).start()
        return runner

    def close(self) -> None:
        """Stop serving. What is still queued gets a 503, so that its sender tries again."""
        closing = asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop)
        while not closing.done():
            while not self.posted.empty():
                self.posted.get().answer(RequestRefusedError(503, "The listener is stopping."))
            self._thread.join(0.005)
        self._end_loop()

    def _end_loop(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _answer(self, request: web.BaseRequest) -> web.Response:
        await self._started.wait()
        try:
            response = await self._route(request)
        except RequestRefusedError as refusal:
            response = _refusal(request, *refusal.args)
            if not self.statuses[response.status]:
                self._warn(f"Refused a request with the status {response.status}. {refusal.args[1]}")
        self.statuses[response.status] += 1
        return response

    async def _route(self, request: web.BaseRequest) -> web.Response:
        if request.path == "/healthz" and request.method in ("GET", "HEAD"):
            return web.Response(text="ok\n")
        if refusal := self._address.refusal(request.headers):
            raise RequestRefusedError(*refusal)
        if request.path not in (*_CONTENT_TYPES, "/metrics"):
            raise RequestRefusedError(404, f"The routes are {TRACES}, {DECISIONS}, /metrics and /healthz.")
        method = "GET" if request.path == "/metrics" else "POST"
        if request.method != method:
            raise RequestRefusedError(405, f"{request.path} takes {method}.")
        self._count_request()
        if method == "GET":
            return web.Response(body=self._metrics(), headers={"Content-Type": "text/plain; version=0.0.4"})
        if request.content_type not in (known := _CONTENT_TYPES[request.path]):
            raise RequestRefusedError(415, f"Send the header Content-Type: {known[0]} or {known[-1]}.")
        answer = await self._post(request)
        return _decisions_response(answer) if request.path == DECISIONS else _traces_response(request, answer)

    def _count_request(self) -> None:
        now = monotonic()
        earned = (now - self._allowed_at) * MAX_REQUESTS_A_SECOND
        self._allowance, self._allowed_at = min(self._allowance + earned, MAX_REQUESTS_A_SECOND), now
        if self._allowance < 1:
            raise RequestRefusedError(429, f"The limit is {MAX_REQUESTS_A_SECOND} requests a second. Send batches.")
        self._allowance -= 1

    async def _post(self, request: web.BaseRequest) -> Acknowledgement:
        encoding = request.headers.get("Content-Encoding", "identity").strip().lower()
        if encoding not in ("", "identity", *_WINDOW_BITS):
            raise RequestRefusedError(415, "Send the body as it is, or compressed with gzip or deflate.")
        _check_size(request.content_length or 0)
        if request.headers.get("Expect", "").lower() == "100-continue":
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        decompressor = zlib.decompressobj(_WINDOW_BITS[encoding]) if encoding in _WINDOW_BITS else None
        body, sent = bytearray(), 0
        try:
            async with asyncio.timeout(BODY_SECONDS):
                async for chunk in request.content.iter_any():
                    sent += len(chunk)
                    _check_size(sent)
                    chunk = decompressor.decompress(chunk, MAX_BODY_BYTES + 1 - len(body)) if decompressor else chunk
                    body += chunk
                    self._waiting_bytes += len(chunk)
                    _check_size(len(body))
                    if self._waiting_bytes > MAX_WAITING_BYTES:
                        raise RequestRefusedError(503, "Too much is waiting to be stored.")
            if decompressor and (not decompressor.eof or decompressor.unused_data):
                raise zlib.error
            posted = PostedBody(request.path, request.content_type == PROTOBUF, bytes(body))
            posted.answered.set_running_or_notify_cancel()  # a sender that hangs up cannot cancel it
            self.posted.put(posted)
            return await asyncio.wrap_future(posted.answered)
        except zlib.error:
            raise RequestRefusedError(400, f"The body is not one whole {encoding} stream.") from None
        except TimeoutError:
            raise RequestRefusedError(408, f"The body did not come within {BODY_SECONDS:.0f} s.") from None
        finally:
            self._waiting_bytes -= len(body)


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise RequestRefusedError(413, f"The limit is {MAX_BODY_BYTES >> 20} MiB, also once decompressed.")


def _refusal(request: web.BaseRequest, status: int, reason: str) -> web.Response:
    """OTLP wants a `Status` message, in the request's own encoding."""
    headers = _REFUSAL_HEADERS.get(status)
    if request.content_type == PROTOBUF:
        body = Status(message=reason).SerializeToString()
        return web.Response(status=status, body=body, content_type=PROTOBUF, headers=headers)
    return web.json_response({"message": reason}, status=status, headers=headers)


def _traces_response(request: web.BaseRequest, answer: Acknowledgement) -> web.Response:
    if request.content_type == JSON:
        partial = {"rejectedSpans": str(answer.rejected), "errorMessage": answer.message}
        return web.json_response({"partialSuccess": partial} if answer.message else {})
    response = ExportTraceServiceResponse()
    if answer.message:
        response.partial_success.rejected_spans = answer.rejected
        response.partial_success.error_message = answer.message
    return web.Response(body=response.SerializeToString(), content_type=PROTOBUF)


def _decisions_response(answer: Acknowledgement) -> web.Response:
    return web.json_response(answer._asdict(), status=400 if answer.rejected and not answer.accepted else 200)
