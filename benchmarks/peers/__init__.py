"""What a user would do without finsoc. Each peer imports its library when it is used."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from statistics import median

from benchmarks.harness import PLAIN_PYTHON, cost, seconds
from benchmarks.inputs import Sample
from benchmarks.loopback import served
from benchmarks.peers import frames


@dataclass(frozen=True)
class Peer:
    """`prepare` is not timed, and gives the work that is."""

    name: str
    libraries: str
    prepare: Callable[[Sample], Callable[[], object]]

    def warm_seconds(self, sample: Sample) -> float:
        return _warm_seconds(self, sample)

    def cold_seconds(self, sample: Sample) -> float:
        """As a script: Python's start and the imports too."""
        return _start_seconds(self.libraries) + self.warm_seconds(sample)


@cache
def _warm_seconds(peer: Peer, sample: Sample) -> float:
    return seconds(peer.prepare(sample))


@cache
def _start_seconds(libraries: str) -> float:
    python = PLAIN_PYTHON if libraries == "duckdb" else sys.executable
    return median(cost(python, "-c", f"import {libraries}").wall for _ in range(3))


@cache
def duckdb(query: str) -> Peer:
    """On the sample's rows as plain tables. The query takes {run} and {out}."""
    return Peer("DuckDB", "duckdb", lambda sample: partial(frames.query, sample.database, sample.filled(query)))


def mesa_banks(episodes: Callable[[int], int]) -> Peer:
    def prepare(sample: Sample) -> Callable[[], object]:
        from benchmarks.peers.mesa_bank import survival_rate

        return partial(survival_rate, episodes(sample.n), collect=True)

    return Peer("Mesa", "mesa", prepare)


def mesa_markets(sizes: Callable[[int], dict[str, int]]) -> Peer:
    def prepare(sample: Sample) -> Callable[[], object]:
        from benchmarks.peers.mesa_market import tracking_error

        return partial(tracking_error, episodes=1, collect=True, **sizes(sample.n))

    return Peer("Mesa", "mesa", prepare)


def _same_calls(sample: Sample) -> Callable[[], object]:
    from benchmarks.peers.sdk_loop import bare_loop

    return bare_loop("openai", served("wordy"), sample.store.sql("SELECT count(*) FROM calls")[0][0].as_py())


SAME_CALLS = Peer("bare SDK loop", "openai", _same_calls)
SAME_BANKS, SAME_CELLS = mesa_banks(lambda n: n), mesa_banks(lambda n: 5 * n)
SAME_TRADERS, SAME_TURNS = mesa_markets(lambda n: {"traders": n}), mesa_markets(lambda n: {"traders": 10, "rounds": n})
LOAD = Peer(
    "DuckDB, load only",
    "duckdb",
    lambda one: partial(frames.query, ":memory:", f"CREATE TABLE log AS FROM '{one.log}'"),
)
REPORT = Peer(
    "pandas, matplotlib", "duckdb, pandas, matplotlib.figure", lambda one: partial(frames.report, one.database)
)
AGREEMENT = Peer("pandas", "duckdb, pandas", lambda one: partial(frames.agreement, one.database))
