"""The listener, against Arize Phoenix on the same requests. $PHOENIX_PYTHON is that of its own environment.

One sender posts OTLP batches over loopback: ten agents' model calls, each with a prompt of 1 kB and a reply in JSON.
finsoc's time covers decoding, scoring and the commit before each answer. Phoenix 20.26 has its telemetry and gRPC port
off, and is timed until its SQLite file has the spans. It keeps whole traces, which finsoc does not.
"""

import os
import random
import re
import socket
import sqlite3
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil

from benchmarks.harness import FINSOC, SEED, scratch
from benchmarks.results import Result, Row, attempt
from benchmarks.span_requests import AGENTS, batches, calm_spans, post, request_of, turn_spans
from finsoc_replays import Store

PEER = "Phoenix"
BATCH, WARM_UP = 200, 3


class Server(NamedTuple):
    connection: HTTPConnection
    process: psutil.Process
    start_seconds: float


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listening:
        return listening.getsockname()[1]


@contextmanager
def serving(line: list[object], port: int, environment: dict[str, str] | None = None) -> Iterator[Server]:
    began, connection = time.perf_counter(), HTTPConnection("127.0.0.1", port)
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with psutil.Popen(list(map(str, line)), env=environment, **quiet) as process:
        try:
            while not _is_healthy(connection):
                if process.poll() is not None:
                    raise ChildProcessError(f"{line[0]} did not start")
                time.sleep(0.01)
            yield Server(connection, process, time.perf_counter() - began)
        finally:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def _is_healthy(connection: HTTPConnection) -> bool:
    with closing(connection), suppress(ConnectionError):
        connection.request("GET", "/healthz")
        return connection.getresponse().status == 200
    return False


def listening(store: object, *options: object):
    port = free_port()
    return serving([FINSOC, "watch", "--listen", port, "--name", "desk", "--store", store, *options], port)


def rate(server: Server, count: int, parents: bool = False, stored: Callable[[], int] | None = None) -> float:
    """Spans a CPU second, from one sender. `stored` is for a server that answers before it has stored them."""
    bodies, used, sent = list(batches(calm_spans(SEED, parents), WARM_UP + count, BATCH)), [], 0
    for part in (bodies[:WARM_UP], bodies[WARM_UP:]):
        server.connection.close()
        for body in part:
            assert post(server.connection, body) == 200
        sent += len(part) * BATCH
        while stored and stored() < sent:
            time.sleep(0.1)
        used.append(sum(server.process.cpu_times()[:2]))
    return count * BATCH / (used[1] - used[0])


def phoenix() -> tuple[float, float, float]:
    """Its spans a CPU second, seconds to start and megabytes."""
    folder, port = scratch(), free_port()
    environment = {
        "HOME": str(folder),
        "PHOENIX_WORKING_DIR": str(folder),
        "PHOENIX_HOST": "127.0.0.1",
        "PHOENIX_PORT": str(port),
        "PHOENIX_TELEMETRY_ENABLED": "false",
        "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    }

    def stored() -> int:
        with closing(sqlite3.connect(folder / "phoenix.db")) as db:
            return db.execute("SELECT count(*) FROM spans").fetchone()[0]

    with serving(
        [os.environ["PHOENIX_PYTHON"], Path(__file__).parent / "peers" / "phoenix_server.py"], port, environment
    ) as server:
        return rate(server, 5, stored=stored), server.start_seconds, server.process.memory_info().rss / 1e6


def alarm_waits(trials: int) -> list[float]:
    """Milliseconds from posting a turn's last span until its alarm reaches a webhook."""
    arrivals: list[float] = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["content-length"]))
            arrivals.append(time.perf_counter())
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_: object) -> None:
            pass

    def events(connection: HTTPConnection) -> int:
        """How many the listener has had, once all of them have arrived."""
        time.sleep(0.15)  # so that this request does not delay them
        connection.request("GET", "/metrics")
        counts = re.findall(r"(?m)^finsoc_alarm_events_total.* (\S+)$", connection.getresponse().read().decode())
        while len(arrivals) < sum(map(float, counts)):
            time.sleep(0.01)
        return len(arrivals)

    draw, waits, price, turn, unsent = random.Random(SEED), [], 100.0, 0, []
    with HTTPServer(("127.0.0.1", 0), Hook) as hook:
        threading.Thread(target=hook.serve_forever, daemon=True).start()
        with listening(scratch(), "--webhook", f"http://127.0.0.1:{hook.server_port}/") as server:
            while len(waits) < trials and turn < 5000:
                is_crash = (turn := turn + 1) % 50 >= 47
                price *= 0.95 if is_crash else 1 + draw.gauss(0, 0.001)
                actions = ["sell"] * AGENTS if is_crash else draw.choices(["buy", "sell", "hold"], k=AGENTS)
                unsent += turn_spans(draw, turn, price, actions)
                if is_crash:
                    post(server.connection, request_of(unsent[:-1]))
                    last, unsent, before = request_of(unsent[-1:]), [], events(server.connection)
                    began = time.perf_counter()
                    post(server.connection, last)
                    if events(server.connection) > before:
                        waits.append((arrivals[before] - began) * 1000)
        hook.shutdown()
    return waits


def measure() -> Iterator[Row]:
    yield from attempt("the listener against Phoenix", _against_phoenix)
    yield from attempt("the listener's webhook", _webhook)


def _against_phoenix() -> Iterator[Result]:
    their_rate, their_start, their_memory = phoenix()
    for what, parents in (
        ("the listener, model calls with 1 kB prompts", False),
        ("those calls and their agents' spans", True),
    ):
        with listening(store := scratch()) as server:
            ours, memory = rate(server, 100, parents), server.process.memory_info().rss / 1e6
        assert len(Store(store).sql("SELECT turn FROM decisions")) == (100 + WARM_UP) * BATCH // (1 + parents)
        if parents:
            yield Result(f"{what}, in batches of {BATCH}", ours, "spans a CPU s")
            continue
        target = "at least 50×"
        yield Result(
            f"{what}, in batches of {BATCH}",
            ours,
            "spans a CPU s",
            PEER,
            their_rate,
            target,
            least=50 * their_rate,
            headline=True,
        )
        yield Result("memory after those", memory, "MB", PEER, their_memory)
        yield Result("start, with an empty store", server.start_seconds, "s", PEER, their_start, "within 1 s", most=1)
        with listening(store) as again:
            yield Result("start, after a kill", again.start_seconds, "s", target="within 1 s", most=1)


def _webhook() -> Iterator[Result]:
    waits = alarm_waits(10)
    for which, wait in (("median", median(waits)), (f"worst of {len(waits)}", max(waits))):
        yield Result(f"a turn's last span to the webhook, {which}", wait, "ms", target="within 100 ms", most=100)
