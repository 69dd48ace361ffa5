"""Every command, from the start of its process to its end, once on a usual input and once on ten times that.

Where the size hardly matters, only the larger is timed.
A peer's time is its work plus the start of a Python that imports its libraries. Most do less than finsoc:
- Mesa plays the same bank or market into a DataCollector, with no monitor, disk, commitment or changed value.
- DuckDB runs the same query or export on plain tables in one file, and derives no names or stances.
- "DuckDB, load only" reads the log into memory, and neither parses times and actions nor scores.
- pandas correlates each pair of agents, with no test against chance.
- "pandas, matplotlib" makes a table and three plots, with no audit or threshold map.
- The bare SDK loop makes as many calls to the same server, with no world, budget or record.
The studies run at their default size, society's aside. The target for capability, desk and billing is 30 s each.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from benchmarks import inputs as on
from benchmarks import peers
from benchmarks.harness import FINSOC, Cost, cost
from benchmarks.inputs import AVERAGE, OF_ONE_RUN, OUTCOMES, PAID, Sample, Shape
from benchmarks.peers import Peer, duckdb, mesa_banks
from benchmarks.results import Row, Timing, attempt

WRITERS = "run", "sweep", "resume", "fork", "label", "demo", "reproduce"
BY_MECHANISM = "SELECT mechanism, avg(success::INT), avg(welfare), stddev(welfare) FROM episodes GROUP BY ALL"
COPY = "COPY decisions TO '{out}/rows.%s'"


class Command(NamedTuple):
    """An empty `line` stands for the one that makes the input. `note` tells apart the rows of one command."""

    line: str
    shape: Shape
    peer: Peer | None = None
    note: str = ""
    headline: bool = False
    once: bool = False

    @property
    def name(self) -> str:
        words = (self.line or self.shape.line).split()
        return " ".join(words[: 1 + (words[0] == "reproduce")])

    @property
    def what(self) -> str:
        return f"`finsoc {self.name}`{self.note}"

    def timing(self) -> Timing:
        samples = self.shape.samples(self.once)
        ours = [self.cost(sample) for sample in samples]
        theirs = [self.peer.cold_seconds(sample) for sample in samples if self.peer]
        return Timing(self.what, self.shape.title(samples), ours, self.peer and self.peer.name, theirs, self.headline)

    def cost(self, sample: Sample) -> Cost:
        if not self.line:
            return sample.made[1]
        store = sample.copy() if self.line.split()[0] in WRITERS else sample.store
        return cost(FINSOC, "--store", store.path, *sample.words(self.line))


def _each(line: str, *shapes: Shape, peer: Peer | None = None, note: str = "") -> list[Command]:
    return [Command(line, shape, peer, note) for shape in shapes]


def _once(line: str, *shapes: Shape, peer: Peer | None = None, note: str = "") -> list[Command]:
    return [Command(line, shape, peer, note, once=True) for shape in shapes]


COMMANDS = [
    Command("scenarios", on.NOTHING),
    Command("demo", on.NOTHING),
    Command("", on.BANKS, peers.SAME_BANKS),
    Command("", on.TRADERS, peers.SAME_TRADERS),
    Command("", on.TURNS, peers.SAME_TURNS, headline=True),
    *_each("", on.CROWD, on.ROUNDS, on.WHISPERS, on.DESK, on.BILLING, on.SOCIETY),
    Command("", on.MODELS, peers.SAME_CALLS),
    Command("", on.CELLS, peers.SAME_CELLS, headline=True),
    Command(
        f"sweep rollover --vary seed=1:{{n}}:1 --model openai:m --base-url {{url}} {PAID} --dry-run",
        Shape("{} cells", 30),
        note=" `--dry-run`",
    ),
    Command(
        "sweep bank-run --vary mechanism=none,paid,coalition --precision 0.01 --episodes {n} --seed {seed}",
        Shape("3 cells of up to {} episodes", 500),
        note=" `--precision`",
    ),
    Command("resume {run}", on.STOPPED, peers.SAME_BANKS),
    Command("", on.PANEL),
    *_each("", on.LOG, on.AGENTS, on.ASSETS, on.ESSAYS, peer=peers.LOAD),
    Command("runs", on.RUNS, duckdb("FROM runs"), ", which first builds the index"),
    Command("runs", on.RUNS, duckdb("FROM runs")),
    Command(f'sql "{AVERAGE}"', on.RUNS, duckdb(AVERAGE), " over all decisions", headline=True),
    Command(f'sql "{OUTCOMES}"', on.RUNS, duckdb(OUTCOMES), " over episodes", headline=True),
    Command(f'sql "{OF_ONE_RUN}"', on.RUNS, duckdb(OF_ONE_RUN), " with `WHERE run = …`"),
    Command(f'sql --run {{run}} "{OF_ONE_RUN}"', on.RUNS, duckdb(OF_ONE_RUN), " `--run`"),
    Command('sql "FROM decisions" --json', on.BANKS, duckdb(COPY % "json"), " `--json`, every row"),
    Command("export {run} -o {out}/rows.parquet --overwrite", on.BANKS, duckdb(COPY % "parquet"), ", Parquet"),
    Command("export {run} -o {out}/rows.csv --overwrite", on.ESSAYS, duckdb(COPY % "csv"), ", CSV"),
    Command("verify {run}", on.BANKS, peers.SAME_BANKS),
    Command("verify {run}", on.TURNS, peers.SAME_TURNS),
    *_once("verify {run}", on.MODELS),
    *_once("replay {run}", on.TRADERS, on.LOG),
    *_once("compare {run} {run}", on.BANKS),
    *_once("alarms {run}", on.BANKS, on.ASSETS, peer=duckdb("FROM alarms")),
    Command("watch {run}", on.BANKS, duckdb("FROM alarms"), ", headless"),
    *_each("audit {run}", on.LOG, on.AGENTS, peer=peers.AGREEMENT),
    *_once("report {run} -o {out}/report.html --overwrite", on.BANKS, on.MODELS, on.LOG, peer=peers.REPORT),
    *_once("report {run} -o {out}/paper", on.BANKS, note=" to a folder"),
    *_once("redraw {paper} -o {out}", on.BANKS),
    *_once("scorecard {run}", on.CELLS, peer=duckdb(BY_MECHANISM)),
    Command("scorecard {tenth}", on.RUNS, note=" of a tenth of them"),
    *_each("threshold {run}", on.CROWD, on.ROUNDS, replace(on.CELLS, usual=3)),
    *_once("threshold {run}", on.MODELS),
    *_once("blame {run} --outcome exit_rate", on.BANKS, on.CROWD, on.ROUNDS),
    Command(f"label {{run}} --question Why? --model openai:m --base-url {{url}} {PAID}", on.ESSAYS),
    *_once("search {run} 'wise|sell'", on.MODELS, on.ESSAYS),
    Command("talk {run}", on.WHISPERS),
    *_once("blame {run}", on.WHISPERS),
    *_once("fork {run} --at 1 --commit 0.4", on.BANKS, peer=mesa_banks(lambda _: 2)),
    Command("fork {run} --at 1 --commit 0.4 --repeats {n}", on.played("{} pairs", 100, "run bank-run")),
    Command("fork {run} --at 50 --set params.impact=0.1", on.TURNS, peers.SAME_TURNS),
    Command("history {run} --member 7", on.SOCIETY),
    *(
        Command(f"reproduce {name} --seed {{seed}}", on.NOTHING)
        for name in ("fragility", "capability", "desk", "billing")
    ),
    Command("reproduce society --part boundary --seeds 3 --seed {seed}", on.NOTHING, note=", its main part, 3 seeds"),
]


def measure() -> Iterator[Row]:
    for command in COMMANDS:
        yield from attempt(f"{command.what} {command.shape.title(command.shape.samples())}", command.timing)
