"""Importing, watching and recording logs, against DuckDB loading the same file."""

import os
import pty
import select
import subprocess
import sys
import termios
import time
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import duckdb

from benchmarks.harness import FINSOC, Result, cost, cpu_seconds
from finsoc_replays import Recorder, Store, import_log

MILLION = 1_000_000
LOAD = "import duckdb, sys; duckdb.connect().execute(f\"CREATE TABLE log AS FROM '{sys.argv[1]}'\")"


def write_log(file: Path, rows: int, shuffled: bool = False) -> Path:
    """Seven agents who answer seconds apart, every five minutes, on three assets."""
    duckdb.connect().execute(f"""
        SET enable_progress_bar = false;
        COPY (
            SELECT TIMESTAMP '2020-01-13' + to_seconds(i // 21 * 300 + i % 21 // 3 * 4) AS "time",
                'analyst-' || i % 21 // 3 AS agent, ['buy', 'sell', 'hold'][1 + (hash(i) % 3)::INT] AS "action",
                hash(i, 1) % 100 / 100 AS confidence, ['SPY', 'GLD', 'TLT'][1 + i % 3] AS asset,
                round(100 + 3 * sin(i // 21 / 9 + i % 3) + hash(i // 21, i % 3) % 50 / 100, 2) AS price,
                'Momentum is fading, and the news is mixed: view ' || hash(i, 2) % 100000 AS reasoning
            FROM range({rows}) numbers(i) {"ORDER BY hash(i, 3)" * shuffled}
        ) TO '{file}' (FORMAT {file.suffix[1:].removesuffix("l")})
    """)
    return file


def importing(file: Path) -> tuple[float, float, float]:
    with TemporaryDirectory() as store:
        return cost(FINSOC, "import", file, "--store", store)


def against_duckdb(what: str, file: Path, judged: bool = True, repeats: int = 3) -> Iterator[Result]:
    pairs = [(importing(file), cost(sys.executable, "-c", LOAD, file)) for _ in range(repeats)]
    for place, unit in enumerate(("s", "CPU s")):
        ours, theirs = (median(pair[side][place] for pair in pairs) for side in (0, 1))
        target = ("at most 3×", ours <= 3 * theirs) if judged else ()
        yield Result(f"`import`, {what}", ours, unit, "DuckDB, load only", theirs, *target)
    if file.stat().st_size > 500 * MILLION:
        peak = pairs[0][0][2]
        yield Result(f"`import`, {what}", peak, "MB", "DuckDB, load only", pairs[0][1][2], "under 1 GB", peak < 1000)
    file.unlink()


def from_python(file: Path, rows: int) -> Result:
    """Without the start of a process on either side."""

    def ours() -> None:
        with TemporaryDirectory() as store:
            import_log(file, Store(store))

    theirs = cpu_seconds(lambda: duckdb.connect().execute(f"CREATE TABLE log AS FROM '{file}'").close())
    return Result(f"`import_log`, {rows:,} decisions, CSV", cpu_seconds(ours), "CPU s", "DuckDB, load only", theirs)


def recording(folder: Path, decisions: int) -> Iterator[Result]:
    with Recorder(store=folder / "recorded") as recorder:
        start = time.perf_counter()
        for number in range(decisions):
            recorder.record(f"analyst-{number % 5}", "buy", 0.7, turn=number // 5, price=100.0, reasoning="Momentum.")
        each = (time.perf_counter() - start) / decisions * 1e6
        yield Result(f"`Recorder.record`, {decisions:,} in a row", each, "µs", target="under 50 µs", met=each < 50)
        recorder.flush()
        waits = []
        for turn in range(decisions, decisions + 20):
            for number in range(5):
                recorder.record(f"analyst-{number}", "buy", 0.7, turn=turn, price=100.0)
            start = time.perf_counter()
            recorder.flush()
            waits.append(time.perf_counter() - start)
        yield Result(f"`Recorder.flush` of one turn, after {decisions:,}", median(waits) * 1000, "ms")


def watching(folder: Path, turns: int) -> Iterator[Result]:
    """From writing a turn's last line to that turn's number on a real terminal."""
    file = write_log(folder / f"live-{turns}.csv", turns * 21)
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (48, 160))
    command = [FINSOC, "watch", file, "--store", folder / f"watched-{turns}"]

    def wait_for(text: str, patience: float) -> None:
        shown, deadline = b"", time.monotonic() + patience
        while text.encode() not in shown and select.select([ours], [], [], max(0, deadline - time.monotonic()))[0]:
            shown = shown[-100:] + os.read(ours, 1 << 16)

    waits = []
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs) as app, file.open("a", 1) as log:
        try:
            wait_for(f"{turns:,}/{turns:,}", 30)
            for turn in range(turns + 1, turns + 11):
                when = datetime(2020, 1, 13) + timedelta(minutes=5 * (turn - 1))
                lines = [f"{when},analyst-{n // 3},buy,0.5,{('SPY', 'GLD', 'TLT')[n % 3]},100,\n" for n in range(21)]
                log.write("".join(lines[:-1]))
                wait_for("nothing: only let the screen settle", 0.6)
                start = time.perf_counter()
                log.write(lines[-1])
                wait_for(f"{turn:,}/{turn:,}", 10)
                waits.append((time.perf_counter() - start) * 1000)
        finally:
            app.kill()
    what = f"`watch`, line to screen after {turns * 21:,} decisions"
    yield Result(f"{what}, median", median(waits), "ms", target="within 250 ms", met=median(waits) <= 250)
    yield Result(f"{what}, worst of 10", max(waits), "ms", target="within 250 ms", met=max(waits) <= 250)


def measure() -> Iterator[Result]:
    with TemporaryDirectory() as name:
        folder = Path(name)
        yield from against_duckdb("10,000 decisions, CSV", write_log(folder / "small.csv", 10_000), judged=False)
        for kind, suffix in (("CSV", "csv"), ("JSON Lines", "jsonl"), ("Parquet", "parquet")):
            yield from against_duckdb(f"a million, {kind}", write_log(folder / f"log.{suffix}", MILLION))
        yield from against_duckdb("a million, CSV out of order", write_log(folder / "mixed.csv", MILLION, True))
        yield from against_duckdb("ten million, CSV", write_log(folder / "big.csv", 10 * MILLION), repeats=1)
        for rows in (MILLION // 10, MILLION):
            yield from_python(write_log(folder / "python.csv", rows), rows)
        for decisions in (10_000, 100_000):
            yield from recording(folder, decisions)
        for turns in (500, 5000):
            yield from watching(folder, turns)
