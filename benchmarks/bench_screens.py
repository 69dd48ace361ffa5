"""Every screen and dialog in a pseudo-terminal of 160×48, from a command or a key until its content shows.

Each is timed on the larger input alone. The peer is a Textual app of a single widget, filled from DuckDB.
"""

import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from benchmarks import inputs as on
from benchmarks.harness import FINSOC, Cost
from benchmarks.inputs import Sample, Shape
from benchmarks.results import Row, Timing, attempt
from benchmarks.terminal import Terminal

BARE_APP = Path(__file__).with_name("peers") / "textual_app.py"
THINKING_SECONDS = 0.4  # before each key

# A way through the app: a command and what then shows, and after it keys and what then shows. The last is timed.
Way = tuple[str, ...]
HOME = "", r"▸ \w"
WALL = "watch {run}", r"#\d"
EPISODE = "replay {run}", r"● \w"
BOARD = "replay {run}", r"▸ S\d"
COMPARE = "compare {run} {run}", "They never part"
DEMO = "demo", "Price against"
DEMO_BLAME = *DEMO, "N", "By round", "N", r"round 1/"
FORK = *EPISODE, "f", "same luck"
EXPLORER = *EPISODE, "t", r"By when +[^… ]"
ENTER, SUBMIT = "\r", "\x13"


class Bare(NamedTuple):
    """The peer. See peers/textual_app.py."""

    kind: str
    query: str = ""

    @property
    def name(self) -> str:
        return {"table": "Textual's DataTable", "plot": "textual-plot, one chart"}.get(self.kind, "bare Textual")

    def seconds(self, sample: Sample, by_key: bool) -> float:
        return _bare_seconds(self, sample.database if self.query else None, by_key)


@cache
def _bare_seconds(bare: Bare, database: Path | None, by_key: bool) -> float:
    line = sys.executable, BARE_APP, bare.kind, database, bare.query, "key" if by_key else "start"
    return _walk(line, ("ready", "o", "shown") if by_key else ("shown",)).wall


class Screen(NamedTuple):
    what: str
    classes: str
    way: Way
    shape: Shape
    peer: Bare | None = None

    def timing(self) -> Timing:
        (line, *steps), sample = self.way, self.shape.samples()[-1]
        store = sample.copy() if SUBMIT in steps or line == "demo" else sample.store
        ours = _walk((FINSOC, "--store", store.path, *sample.words(line)), steps)
        theirs = [self.peer.seconds(sample, by_key=len(steps) > 1)] if self.peer else []
        return Timing(self.what, self.shape.title([sample]), [ours], self.peer and self.peer.name, theirs)


def _walk(line: tuple[object, ...], steps: Way | list[str]) -> Cost:
    with Terminal(*line) as terminal:
        took = terminal.wait_for(steps[0])
        for keys, shown in zip(steps[1::2], steps[2::2], strict=True):
            terminal.drain(THINKING_SECONDS)
            terminal.press(keys)
            took = terminal.wait_for(shown)
        return Cost(took, megabytes=terminal.megabytes("VmHWM"))


RUN_TABLE, DIALOG, FORM = Bare("table", "FROM runs"), Bare("dialog"), Bare("form")
CHART = Bare("plot", "SELECT turn, coalesce(stress, 0) FROM turns WHERE episode = 0 AND asset IS NULL")
EPISODE_TABLE = Bare("table", "SELECT episode, success, turns, welfare FROM episodes ORDER BY success LIMIT 2000")
ASSET_TABLE = Bare("table", "SELECT asset, count(*), avg(stress) FROM turns GROUP BY asset")

SCREENS = [
    Screen("`finsoc`: home", "HomeScreen", HOME, on.RUNS, RUN_TABLE),
    Screen("`finsoc demo`: its first act", "DemoLoadingScreen DemoEpisodeScreen", DEMO, on.NOTHING),
    Screen("the demo's board", "DemoBoardScreen", (*DEMO, "n", "ORBIT"), on.NOTHING),
    Screen("the demo's results", "DemoResultScreen", (*DEMO, "n", "ORBIT", "n", "coalition"), on.NOTHING),
    Screen("the demo's real model", "DemoRecordingScreen", (*DEMO_BLAME, "N", "SmolLM2"), on.NOTHING),
    Screen("the demo's last act", "DemoThresholdScreen", (*DEMO, "N", "By round"), on.NOTHING),
    Screen("the demo's bank run", "DemoBlameScreen", DEMO_BLAME, on.NOTHING),
    *(Screen("`finsoc watch`: the wall", "WallScreen", WALL, shape) for shape in (on.BANKS, on.CELLS)),
    Screen("`finsoc watch` on a log", "LiveBoardScreen", ("watch {log} --store {out}", r"(\d[\d,]+)/\1\b"), on.LOG),
    *(
        Screen("`finsoc replay`: an episode", "EpisodeScreen", EPISODE, shape, CHART)
        for shape in (on.TURNS, on.TRADERS)
    ),
    Screen("`finsoc replay`: a team's board", "BoardScreen", BOARD, on.ASSETS, ASSET_TABLE),
    Screen("an asset's reasons", "PageScreen", (*BOARD, "w", "last trade"), on.ASSETS),
    Screen("an episode, from the wall", "EpisodeScreen", (*WALL, ENTER, r"● \w"), on.CROWD, CHART),
    Screen("`finsoc compare`", "CompareScreen", COMPARE, on.TURNS, CHART),
    Screen("the differences", "PageScreen", (*COMPARE, "w", "Comparison"), on.BANKS),
    *(
        Screen("the episode list", "EpisodeList", (*WALL, "e", r"▸ +\d"), one, EPISODE_TABLE)
        for one in (on.BANKS, on.CELLS)
    ),
    *(Screen("results", "ResultScreen", (*WALL, "r", r"\d%"), shape) for shape in (on.BANKS, on.CELLS)),
    Screen("an audit", "ResultScreen", (*EPISODE, "u", "Findings"), on.AGENTS),
    Screen("an episode's threshold, the whole map", "ThresholdScreen", EXPLORER, on.CROWD),
    Screen(
        "the futures of another cell",
        "ThresholdScreen",
        (*EXPLORER, "l", r"(?s)futures ─.*% from round 2 ─"),
        on.CROWD,
    ),
    Screen("who started it", "EpisodeScreen", (*EPISODE, "o", r"Who started it: (?!Playing)\S"), on.TRADERS),
    Screen("an account", "NarrativeScreen", (*EPISODE, "w", "no model wrote"), on.TRADERS),
    Screen("a decision", "DecisionScreen", (*EPISODE, ENTER, "Prompt ·"), on.MODELS),
    Screen("search", "Picker", (*EPISODE, "/", "Search this run", "4217", r"▸"), on.ESSAYS),
    Screen("the choice of an asset", "Picker", (*BOARD, "s", r"(?s)Type to filter.*▸ S\d"), on.ASSETS, ASSET_TABLE),
    Screen("the choice of a run", "Picker", (*HOME, "c", r"(?s)Type to filter.*▸ \w"), on.RUNS, RUN_TABLE),
    Screen("the form for a new run", "NewRun", (*HOME, "n", r"\$ finsoc run"), on.RUNS, FORM),
    Screen("the form for a fork", "ForkForm", FORK, on.CROWD, FORM),
    Screen("a fork beside its original", "CompareScreen", (*FORK, SUBMIT, "Set-up:"), on.CROWD),
    Screen("a bookmark's note", "InputModal", (*EPISODE, "b", "Note for"), on.TURNS, DIALOG),
    Screen("confirming a deletion", "ConfirmModal", (*HOME, "D", "gone for good"), on.RUNS, DIALOG),
    Screen("help", "HelpModal", (*EPISODE, "?", "Signals"), on.TURNS, DIALOG),
]


def measure() -> Iterator[Row]:
    for screen in SCREENS:
        yield from attempt(screen.what, screen.timing)
