"""Importing, watching and recording logs, against DuckDB loading the same file into a table.

The peer parses no times or actions, scores nothing and writes nothing. It reads SQLite only with an extension.
"""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import duckdb

from benchmarks.harness import FINSOC, PLAIN_PYTHON, SMALL, Cost, cost, scratch
from benchmarks.inputs import write_log
from benchmarks.results import Result, Row, attempt
from benchmarks.terminal import Terminal
from finsoc_replays import Recorder

MILLION = 1_000_000
LOAD = "import duckdb, sys; duckdb.connect().execute(f\"CREATE TABLE log AS FROM '{sys.argv[1]}'\")"


def importing(file: Path) -> Cost:
    with TemporaryDirectory() as store:
        return cost(FINSOC, "import", file, "--store", store)


def against_duckdb(kind: str, suffix: str, rows: int, shuffled: bool = False) -> Iterator[Result]:
    file = write_log(scratch() / f"log.{suffix}", rows, shuffled=shuffled)
    ours, theirs = importing(file), cost(PLAIN_PYTHON, "-c", LOAD, file)
    file.unlink()
    what, peer, is_largest = f"`import`, {rows:,}, {kind}", "DuckDB, load only", rows > MILLION
    yield Result(what, ours.wall, "s", peer, theirs.wall, "at most 3×", most=3 * theirs.wall, headline=is_largest)
    yield Result(what, ours.cpu, "CPU s", peer, theirs.cpu, "at most 3×", most=3 * theirs.cpu)
    if is_largest:
        yield Result(what, ours.megabytes, "MB", peer, theirs.megabytes, "under 1 GB", most=1000, headline=True)


def containers(rows: int) -> Iterator[Result]:
    """The same decisions as teams hold them."""
    folder = scratch()
    source = write_log(folder / "log.parquet", rows)
    calls = "SELECT time, agent, any_value(reasoning) AS reasoning, list(item) AS orders"
    duckdb.connect().execute(f"""
        SET enable_progress_bar = false;
        CREATE TABLE log AS FROM '{source}';
        CREATE VIEW items AS SELECT *, struct_pack(action, asset, confidence, price) AS item FROM log;
        COPY log TO '{folder}/log.csv.gz';
        COPY (SELECT *, time::DATE AS day FROM log) TO '{folder}/parts' (FORMAT parquet, PARTITION_BY (day, agent));
        COPY ({calls} FROM items GROUP BY time, agent ORDER BY time) TO '{folder}/calls.jsonl' (FORMAT json)
    """)
    with closing(sqlite3.connect(folder / "log.db")) as database, database:
        database.execute("CREATE TABLE log (time, agent, action, confidence, asset, price, reasoning)")
        cells = duckdb.connect().execute(f"SELECT * REPLACE (time::TEXT AS time) FROM '{source}'").fetchall()
        database.executemany("INSERT INTO log VALUES (?, ?, ?, ?, ?, ?, ?)", cells)
    for what, name, peer in (
        ("CSV in gzip", "log.csv.gz", "log.csv.gz"),
        ("Parquet by day and agent", "parts", "parts/**/*.parquet"),
        ("calls of three orders", "calls.jsonl", "calls.jsonl"),
    ):
        ours, theirs = importing(folder / name)[1], cost(PLAIN_PYTHON, "-c", LOAD, folder / peer)[1]
        yield Result(
            f"`import`, {rows:,}, {what}", ours, "CPU s", "DuckDB, load only", theirs, "at most 3×", most=3 * theirs
        )
    yield Result(f"`import`, {rows:,}, SQLite", importing(folder / "log.db")[1], "CPU s")


def recording(decisions: int) -> Result:
    with Recorder(store=scratch()) as recorder:
        start = time.perf_counter()
        for number in range(decisions):
            recorder.record(f"analyst-{number % 5}", "buy", 0.7, turn=number // 5, price=100.0, reasoning="Momentum.")
        each = (time.perf_counter() - start) / decisions * 1e6
    return Result(f"`Recorder.record`, {decisions:,} in a row", each, "µs", target="under 50 µs", most=50)


def vetoing(turns: int) -> Result:
    """Five buys in a calm market whose prices come from a file, so that each ruling scores its turn."""
    days, agents = [datetime(2020, 1, 1) + timedelta(day) for day in range(turns)], list("abcde")
    (prices := scratch() / "prices.csv").write_text(
        "time,price\n" + "".join(f"{day},{100 + day.day % 2}\n" for day in days)
    )
    with Recorder(store=scratch(), prices=prices) as recorder:
        waits = []
        for turn, day in enumerate(days, 1):
            verdicts = {
                agent: ("buy", "hold", "sell")[turn % 5 and (seat + turn) % 3] for seat, agent in enumerate(agents)
            }
            start = time.perf_counter()
            recorder.veto(verdicts, turn=turn, time=day)
            waits += [] if turn % 5 else [(time.perf_counter() - start) * 1000]
            recorder.flush()
    return Result("a unanimous `Recorder.veto` with a price file", median(waits), "ms", target="1 ms", most=1)


def watching(turns: int) -> Iterator[Result]:
    """From writing a turn's last line to that turn's number on a real terminal."""
    file, waits = write_log(scratch() / "live.csv", turns * 21), []
    with Terminal(FINSOC, "watch", file, "--store", scratch()) as terminal, file.open("a", 1) as log:
        terminal.wait_for(f"{turns:,}/{turns:,}")
        for turn in range(turns + 1, turns + 11):
            when = datetime(2020, 1, 13) + timedelta(minutes=5 * (turn - 1))
            lines = [f"{when},analyst-{n // 3},buy,0.5,S{n % 3},100,\n" for n in range(21)]
            log.write("".join(lines[:-1]))
            terminal.drain(0.6)
            log.write(lines[-1])
            waits.append(terminal.wait_for(f"{turn:,}/{turn:,}") * 1000)
    what = f"`watch`, line to screen after {turns * 21:,} decisions"
    for which, wait in (("median", median(waits)), ("worst of 10", max(waits))):
        yield Result(f"{what}, {which}", wait, "ms", target="within 250 ms", most=250)


def measure() -> Iterator[Row]:
    scale = 100 if SMALL else 1
    for kind, suffix, rows, shuffled in (
        ("CSV", "csv", MILLION, False),
        ("JSON Lines", "jsonl", MILLION, False),
        ("Parquet", "parquet", MILLION, False),
        ("CSV out of order", "csv", MILLION, True),
        ("CSV", "csv", 10 * MILLION, False),
    ):
        yield from attempt(f"`import`, {kind}", against_duckdb, kind, suffix, rows // scale, shuffled)
    yield from attempt("`import`, other containers", containers, MILLION // scale)
    yield from attempt("`Recorder.record`", recording, 100_000 // scale)
    yield from attempt("`Recorder.veto`", vetoing, 100)
    yield from attempt("`watch`", watching, 5000 // scale)
