"""Every public Python call, in a process that has already imported it: the median of up to three calls.

The peers are those of the commands, without their start.
"""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from datetime import datetime, timedelta
from functools import partial
from itertools import count, product
from pathlib import Path
from random import Random
from statistics import median
from threading import Thread
from typing import NamedTuple
from urllib.request import Request, urlopen

import finsoc
from benchmarks import inputs as on
from benchmarks import peers
from benchmarks.harness import SEED, Cost, scratch, seconds
from benchmarks.inputs import AVERAGE, OF_ONE_RUN, OUTCOMES, Sample, Shape
from benchmarks.peers import Peer, duckdb
from benchmarks.results import Row, Timing, attempt
from finsoc_engine import Scenario
from finsoc_replays import Catalogue, Job, Listener, Recorder, Store, Terms, import_log, sweep_plan, veto

Work = Callable[[], object]
REPEATS, ENOUGH_SECONDS = 3, 0.5
SCENARIOS, DECISIONS, SEATS = Shape("{} scenarios", 20), Shape("{} decisions", 10_000), Shape("{} seats", 15)
CELLS, EPISODES_A_SETUP = Shape("{} cells", 15), Shape("{} episodes a set-up", 100)
_OPENED = ExitStack()  # closed after each row
OVER_ALL = " over all decisions"


class Call(NamedTuple):
    """`prepare` is not timed, and gives the work that is."""

    names: str
    shape: Shape
    prepare: Callable[[Sample], Work]
    peer: Peer | None = None
    note: str = ""
    once: bool = False  # only on the larger input
    headline: bool = False

    @property
    def what(self) -> str:
        return ", ".join(f"`{name}`" for name in self.names.split()) + self.note

    def timing(self) -> Timing:
        samples = self.shape.samples(self.once)
        with _OPENED:
            if not self.once:
                self.prepare(samples[0])()  # pays for lazy imports, which long work can bear
            ours = [self.cost(sample) for sample in samples]
        theirs = [self.peer.warm_seconds(sample) for sample in samples if self.peer]
        return Timing(self.what, self.shape.title(samples), ours, self.peer and self.peer.name, theirs, self.headline)

    def cost(self, sample: Sample) -> Cost:
        times: list[float] = []
        while len(times) < REPEATS and sum(times) < ENOUGH_SECONDS:
            times.append(seconds(self.prepare(sample), 1))
        return Cost(median(times))


def _banks(episodes: int) -> Scenario:
    return Catalogue().get("bank-run", {"episodes": episodes, "seed": SEED})


def _grid(sample: Sample) -> dict[str, list[object]]:
    return {"mechanism": ["none", "paid", "coalition"], "params.cash": [1 + k / 1000 for k in range(sample.n // 3)]}


def _stay(situation: object) -> dict[str, int]:
    return {"probability": 0}


def _scenario_file(sample: Sample) -> Path:
    entries = (
        f'[s{k}]\nextends = "{f"s{k - 1}" if k % 10 else "market"}"\nseed = {SEED + k}\n' for k in range(sample.n)
    )
    (file := scratch() / "scenarios.toml").write_text("".join(entries))
    return file


def _status(store: Store, name: str) -> str:
    return store.find(name).status()


def _deleting(sample: Sample) -> Work:
    store = sample.copy()
    return partial(store.delete, store.find("latest"))


def _stopping(sample: Sample) -> Work:
    """Until `play` has returned, a quarter of a second into the run."""
    job = Job(_banks(sample.n), Store(scratch()))
    playing = Thread(target=job.play)
    playing.start()
    time.sleep(0.25)
    return lambda: (job.stop(), playing.join())


def _decisions(count: int) -> list[dict[str, object]]:
    draw = Random(SEED)
    return [
        {
            "agent": f"a{agent}",
            "action": draw.choice(("buy", "sell", "hold")),
            "confidence": draw.random(),
            "turn": turn,
        }
        for turn, agent in product(range(count // 5), range(5))
    ]


def _recording(sample: Sample) -> Work:
    def work() -> None:
        with Recorder(store=scratch()) as recorder:
            for decision in decisions:
                recorder.record(**decision)

    decisions = _decisions(sample.n)
    return work


def _listening(sample: Sample) -> Work:
    def work() -> None:
        with Listener("desk", "127.0.0.1:0", scratch()) as listener:
            urlopen(Request(f"{listener.url}/v1/decisions", body, {"Content-Type": "application/x-ndjson"})).read()

    body = "\n".join(map(json.dumps, _decisions(sample.n))).encode()
    return work


def _json_lines(sample: Sample) -> Work:
    decisions = _decisions(sample.n)
    return lambda: (scratch() / "log.jsonl").write_text("\n".join(map(json.dumps, decisions)))


def _guarding(sample: Sample) -> Work:
    recorder, turns = _OPENED.enter_context(Recorder(store=scratch())), count(1)
    agents = [f"analyst-{number}" for number in range(5)]

    def rule(verdicts: dict[str, str]) -> object:
        turn = next(turns)
        return recorder.veto(verdicts, turn=turn, time=datetime(2000, 1, 1) + timedelta(turn), price=100 + turn % 2)

    for day in range(sample.n // len(agents)):
        rule({agent: ("buy", "hold", "sell")[(place + day) % 3] for place, agent in enumerate(agents)})
    rule(dict.fromkeys(agents, "buy"))
    recorder.flush()
    return partial(rule, dict.fromkeys(agents, "buy"))


def _flushing(sample: Sample) -> Work:
    recorder, decisions = _OPENED.enter_context(Recorder(store=scratch())), _decisions(sample.n)
    for decision in decisions[:-5]:
        recorder.record(**decision)
    recorder.flush()
    for decision in decisions[-5:]:
        recorder.record(**decision)
    return recorder.flush


def _long_market(sample: Sample) -> Work:
    params = {"informed_share": 1, "traders": 10, "rounds": sample.n}
    return partial(finsoc.run, "market", params=params, store=scratch())


CALLS = [
    Call(
        "run Job Job.play",
        on.BANKS,
        lambda sample: partial(finsoc.run, _banks(sample.n), store=scratch()),
        peers.SAME_BANKS,
    ),
    Call("run", on.TURNS, _long_market, peers.SAME_TURNS, " in Python", headline=True),
    Call("sweep", CELLS, lambda sample: partial(finsoc.sweep, _banks(5), _grid(sample), store=scratch())),
    Call("estimate", CELLS, lambda sample: partial(finsoc.estimate, _banks(5), _grid(sample), model=_stay)),
    Call(
        "resume Job.resume",
        on.STOPPED,
        lambda sample: partial(finsoc.resume, sample.copy().find("latest")),
        peers.SAME_BANKS,
    ),
    Call("fork", on.BANKS, lambda sample: partial(finsoc.fork, sample.copy().find("latest"), at=1, commit=0.4)),
    Call("blame", on.BANKS, lambda sample: partial(finsoc.blame, sample.run, outcome="exit_rate")),
    Call("threshold", on.BANKS, lambda sample: partial(finsoc.threshold, sample.run), once=True),
    Call("board", on.ASSETS, lambda sample: partial(finsoc.board, sample.run)),
    Call("alarms", on.LOG, lambda sample: partial(finsoc.alarms, sample.run)),
    Call(
        "report", on.BILLING, lambda sample: partial(finsoc.report, sample.run, sample.filled("{out}/paper")), once=True
    ),
    Call("redraw", on.BILLING, lambda sample: partial(finsoc.redraw, sample.paper), once=True),
    Call(
        "label",
        on.ESSAYS,
        lambda sample: partial(finsoc.label, sample.copy().find("latest"), "Why?", model=lambda _: "no"),
    ),
    Call("search", on.ESSAYS, lambda sample: partial(finsoc.search, sample.run, "wise|sell")),
    Call("talk", on.WHISPERS, lambda sample: partial(finsoc.talk, sample.run)),
    Call("audit", on.LOG, lambda sample: partial(finsoc.audit, sample.run)),
    Call(
        "reproduce",
        EPISODES_A_SETUP,
        lambda sample: partial(finsoc.reproduce, "desk", episodes=sample.n, seed=SEED),
        note=", the desk study",
    ),
    Call("load", on.BANKS, lambda sample: lambda: finsoc.load(sample.run)._repr_html_(), note=", shown in a notebook"),
    Call("Run.sql", on.BANKS, lambda sample: partial(sample.run.sql, AVERAGE), duckdb(AVERAGE)),
    Call("Run", on.BANKS, lambda sample: lambda: sample.run.decisions, duckdb("FROM decisions"), ", its `decisions`"),
    Call("check_world", on.NOTHING, lambda _: partial(finsoc.check_world, "bank-run")),
    Call("Store Store.runs", on.RUNS, lambda sample: Store(sample.store.path).runs, duckdb("FROM runs")),
    Call("Store.find", on.RUNS, lambda sample: partial(sample.store.find, "latest"), note=", `latest`"),
    Call("Store.find", on.RUNS, lambda sample: partial(sample.store.find, "copy-17-"), note=", a prefix"),
    *(
        Call("Store.sql", shape, lambda sample: partial(sample.store.sql, AVERAGE), duckdb(AVERAGE), OVER_ALL)
        for shape in (on.TRADERS, on.RUNS)
    ),
    Call("Store.sql", on.RUNS, lambda sample: partial(sample.store.sql, OUTCOMES), duckdb(OUTCOMES), " over episodes"),
    Call(
        "Store.sql",
        on.RUNS,
        lambda sample: partial(sample.store.sql, sample.filled(OF_ONE_RUN)),
        duckdb(OF_ONE_RUN),
        " with `WHERE run = …`",
    ),
    Call(
        "Store.sql",
        on.RUNS,
        lambda sample: partial(sample.store.sql, sample.filled(OF_ONE_RUN), runs=[sample.run]),
        duckdb(OF_ONE_RUN),
        " with `runs`",
    ),
    Call("Store.delete", on.BANKS, _deleting),
    Call(
        "Run Run.status", on.CELLS, lambda sample: partial(_status, sample.store, sample.run.id), note=" after `find`"
    ),
    Call("Catalogue", SCENARIOS, lambda sample: partial(Catalogue, _scenario_file(sample))),
    Call(
        "Catalogue.get",
        SCENARIOS,
        lambda sample: partial(Catalogue(_scenario_file(sample)).get, "s19", {"episodes": 2}),
    ),
    Call("Scenario", SEATS, lambda sample: partial(Scenario, world="market", agents=[{"kind": "rule"}] * sample.n)),
    Call("Terms", on.NOTHING, lambda _: partial(Terms, budget=5, prices={"*": (1, 5)})),
    Call("sweep_plan", CELLS, lambda sample: partial(sweep_plan, _banks(5), _grid(sample))),
    Call("Job.stop", Shape("{} bank runs", 100_000), _stopping),
    *(
        Call("import_log", shape, lambda sample: partial(import_log, sample.log, Store(scratch())), peers.LOAD)
        for shape in (on.LOG, on.ASSETS)
    ),
    Call(
        "Recorder Recorder.record Recorder.close",
        DECISIONS,
        _recording,
        Peer("JSON Lines, unscored", "json", _json_lines),
    ),
    Call("Listener Listener.close", DECISIONS, _listening, Peer("JSON Lines, unscored", "json", _json_lines)),
    Call("Recorder.flush", DECISIONS, _flushing, note=" of one more turn"),
    Call("Recorder.veto", DECISIONS, _guarding, note=" of five buys in a calm market"),
    Call("veto", Shape("{} verdicts", 3), lambda sample: partial(veto, {f"a{k}": "Buy now." for k in range(sample.n)})),
]


def measure() -> Iterator[Row]:
    for call in CALLS:
        yield from attempt(call.what, call.timing)
