"""The shapes of input on which everything is timed. Each is made once at each size, from the run's seed."""

import shlex
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path

import duckdb

import finsoc
from benchmarks.harness import FINSOC, SEED, SMALL, Cost, command, cost, scratch
from benchmarks.loopback import served
from finsoc_replays import Catalogue, Job, Run, Store
from finsoc_replays.runner.plan import Plan

PAID = "--price 1,5 --budget 1000"
AVERAGE = "SELECT turn, avg(conviction) FROM decisions GROUP BY turn"
OUTCOMES = "SELECT mechanism, avg(success::int) FROM episodes GROUP BY ALL"
OF_ONE_RUN = "SELECT count(*) FROM decisions WHERE run = '{run}'"


def write_log(file: Path, rows: int, agents: int = 7, assets: int = 3, words: int = 1, shuffled: bool = False) -> Path:
    """Agents who answer on every asset within half a minute, every five minutes."""
    view = f"array_to_string([hash(i, word, {SEED}) % 100000 FOR word IN range({words})], ' ')"
    duckdb.connect().execute(f"""
        SET enable_progress_bar = false;
        COPY (
            SELECT TIMESTAMP '2020-01-13' + to_seconds(turn * 300 + seat * 28 // {agents}) AS "time",
                'analyst-' || seat AS agent, ['buy', 'sell', 'hold'][1 + (hash(i, {SEED}) % 3)::INT] AS "action",
                hash(i, {SEED} + 1) % 100 / 100 AS confidence, 'S' || stock AS asset,
                round(100 + 3 * sin(turn / 9 + stock) + hash(turn, stock, {SEED}) % 50 / 100, 2) AS price,
                'Momentum is fading, and the news is mixed: view ' || {view} AS reasoning
            FROM (
                SELECT i, i // {agents * assets} AS turn, i // {assets} % {agents} AS seat, i % {assets} AS stock
                FROM range({rows}) numbers(i)
            ) {f"ORDER BY hash(i, {SEED} + 2)" * shuffled}
        ) TO '{file}' (FORMAT {file.suffix[1:].removesuffix("l")})
    """)
    return file


@dataclass(frozen=True)
class Shape:
    """`line` fills a store. It takes {n}, the size; {log}, the file that `log` writes; and {url}, a model server."""

    name: str
    usual: int = 0
    line: str = ""
    log: Callable[[Path, int], Path] | None = None
    fill: Callable[[Store, int], object] | None = None  # in place of a line

    def title(self, samples: list["Sample"]) -> str:
        return self.name.format(" → ".join(f"{sample.n:,}" for sample in samples))

    def samples(self, once: bool = False) -> list["Sample"]:
        """The usual input and ten times that, or with `once` only the larger."""
        sizes = sorted({self.usual, self.usual if SMALL else 10 * self.usual})
        return [_sample(self, size) for size in (sizes[-1:] if once else sizes)]


@dataclass(frozen=True)
class Sample:
    shape: Shape
    n: int

    @cached_property
    def log(self) -> Path:
        return self.shape.log(scratch() / "log.csv", self.n)

    @cached_property
    def paper(self) -> Path:
        """A folder with the report on the newest run."""
        finsoc.report(self.run, folder := scratch() / "paper")
        return folder

    def filled(self, line: str) -> str:
        """Fills {run}, the newest run; {tenth}, a tenth of the runs; {seed}; {paper}; and {out}, an empty folder."""
        fills = {
            "n": lambda: self.n,
            "seed": lambda: SEED,
            "out": scratch,
            "paper": lambda: self.paper,
            "log": lambda: self.log,
            "url": partial(served, "wordy"),
            "run": lambda: self.run.id,
            "tenth": lambda: " ".join(f"copy-{number}-run" for number in range(0, self.n, 10)),
        }
        return line.format(**{key: fill() for key, fill in fills.items() if f"{{{key}" in line})

    def words(self, line: str) -> list[str]:
        return shlex.split(self.filled(line))

    @cached_property
    def made(self) -> tuple[Store, Cost | None]:
        """The store, and what its making cost."""
        store = Store(scratch())
        if self.shape.fill:
            self.shape.fill(store, self.n)
        if "society" in self.shape.line or "--model" in self.shape.line:
            compile_kernels()
        return store, cost(FINSOC, "--store", store.path, *self.words(self.shape.line)) if self.shape.line else None

    @property
    def store(self) -> Store:
        return self.made[0]

    @cached_property
    def run(self) -> Run:
        return self.store.find("latest")

    def copy(self) -> Store:
        """For whatever adds to the store or takes from it."""
        return Store(shutil.copytree(self.store.path, scratch() / "store"))

    @cached_property
    def database(self) -> Path:
        """For peers: the same rows, as plain tables in one DuckDB file."""
        with duckdb.connect(file := scratch() / "plain.duckdb") as database:
            for view in ("runs", "episodes", "turns", "decisions", "calls", "alarms"):
                database.from_arrow(self.store.sql(f"FROM {view}")).create(view)
        return file


_sample = cache(Sample)


@cache
def compile_kernels() -> None:
    """The first society and the first emulator after an install pay for this, and no other."""
    store = "--store", scratch()
    command("run", "society", *store)
    command("run", "bank-run", *store)
    command("threshold", "latest", "--surrogate", "--at", 1, "--forks", 10, *store)


def _stop_at_once(store: Store, episodes: int) -> None:
    store.create(Plan([Catalogue().get("bank-run", {"episodes": episodes, "seed": SEED})]).manifest()).close(
        "interrupted"
    )


def _copy_runs(store: Store, count: int) -> None:
    names = "bank-rescue", "market-misled", "rollover", "desk-spike", "crowdfunding"
    runs = [Job(Catalogue().get(name, {"seed": SEED}), Store(scratch())).play() for name in names]
    for number in range(count):
        shutil.copytree(runs[number % len(runs)].folder, store.path / f"copy-{number}-run")


def played(name: str, usual: int, line: str) -> Shape:
    return Shape(name, usual, f"{line} --seed {{seed}}")


def imported(name: str, usual: int, log: Callable[[Path, int], Path]) -> Shape:
    return Shape(name, usual, "import {log}", log)


NOTHING = Shape("")
BANKS = played("{} bank runs", 1000, "run bank-run --episodes {n}")
WHISPERS = played("{} bank runs with talk", 20, "run whispers --episodes {n}")
CROWD = played("20 rescues of {} depositors", 50, "run bank-rescue --set params.depositors={n}")
ROUNDS = played("20 crowdfundings of {} rounds", 9, "run crowdfunding --set mechanism=paid --set params.rounds={n}")
CELLS = played("{} cells of 5 bank runs", 30, "sweep bank-run --vary params.cash=1.0001:1.{n:04}:0.0001 --episodes 5")
_MARKET = "run market --set params.informed_share=1"
TRADERS = played("a market of {} traders", 1000, f"{_MARKET} --set params.traders={{n}}")
TURNS = played("a market of {} rounds", 500, f"{_MARKET} --set params.traders=10 --set params.rounds={{n}}")
DESK = played("a desk of {} days", 250, "run desk --set mechanism=veto --set params.days={n}")
BILLING = played("{} billing episodes", 20, "run billing-arms-race --episodes {n}")
SOCIETY = played("a society of {}", 2000, "run society --set params.size={n} --set params.attack=scalping")
PANEL = played("a panel of {} candidates", 6, "panel --set params.candidates={n}")
MODELS = played(
    "{} rescues by a model", 2, f"run bank-rescue --episodes {{n}} --model openai:m --base-url {{url}} {PAID}"
)
LOG = imported("a log of {} decisions", 21_000, write_log)
AGENTS = imported("a log of {} agents", 100, lambda file, n: write_log(file, 100 * n, agents=n, assets=1))
ASSETS = imported("a log of {} assets", 100, lambda file, n: write_log(file, 200 * n, agents=4, assets=n))
ESSAYS = imported("a log of {} reasons of 6 kB", 210, partial(write_log, words=1000))
STOPPED = Shape("{} bank runs, stopped at once", 1000, fill=_stop_at_once)
RUNS = Shape("a store of {} runs", 100, fill=_copy_runs)
