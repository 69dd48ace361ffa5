"""The app at 160x48: charts against textual-plot, whole frames, keys, opening, home, idling and a long watch."""

import asyncio
import shutil
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from statistics import median, quantiles
from typing import Any

import numpy as np
from textual.app import App, ComposeResult
from textual.widget import Widget
from textual_plot import HiResMode, PlotWidget

from benchmarks.harness import FINSOC, SEED, scratch
from benchmarks.inputs import write_log
from benchmarks.results import Result, Row, attempt
from benchmarks.terminal import SIZE, Terminal
from finsoc_replays import Catalogue, Job, Run, Store, import_log
from finsoc_replays.output.pages import Curve, Plot
from finsoc_tui.app.application import FinsocApp
from finsoc_tui.app.navigation import run_screen
from finsoc_tui.app.playback.playhead import Playhead
from finsoc_tui.app.screens.episode import EpisodeScreen
from finsoc_tui.app.screens.home import HomeScreen
from finsoc_tui.app.widgets.canvas import CallbackCanvas, Canvas
from finsoc_tui.drawing.chart import chart_lines
from finsoc_tui.drawing.palette import DARK


def _played(store: Store, name: str, **changes: object) -> Run:
    keys = {key.replace("__", "."): change for key, change in changes.items()}
    return Job(Catalogue().get(name, keys | {"seed": SEED}), store).play()


def paint(app: App[Any]) -> None:
    """Every line of the screen, down to the escape codes that a terminal would be sent."""
    app.screen._compositor.render_full_update().render_segments(app.console)


async def until(ready: Callable[[], object]) -> None:
    while not ready():
        await asyncio.sleep(0.001)


class _Alone(App[None]):
    def __init__(self, widget: Widget) -> None:
        super().__init__()
        self._widget = widget
        widget.styles.height = "100%"

    def compose(self) -> ComposeResult:
        yield self._widget


async def _chart_seconds(points: int, ours: bool) -> float:
    """CPU time from new data to a painted screen that holds one chart of a random walk."""
    x, walks = np.arange(points, dtype=float), np.random.default_rng(SEED).normal(size=(2, points)).cumsum(axis=1)
    shown = [walks[0]]
    sketch = CallbackCanvas(lambda width, height: chart_lines(Plot("", [Curve("", x, shown[0])]), width, height, DARK))
    peer, times = PlotWidget(), []
    app = _Alone(sketch if ours else peer)
    async with app.run_test(size=SIZE) as pilot:
        for repeat in range(1 if points > 100_000 and not ours else 9):
            await pilot.pause()
            shown[0], start = walks[repeat % 2], time.process_time()
            if ours:
                sketch.redraw()
            else:
                peer.clear()
                peer.plot(x, shown[0], hires_mode=HiResMode.BRAILLE)
                peer.render()
            paint(app)
            times.append(time.process_time() - start)
    return median(times)


def _charts() -> Iterator[Result]:
    for points, share, target in ((200, 0.5, "at most half"), (5000, 0.1, "at most a tenth"), (10**6, 1, "no slower")):
        ours, theirs = (asyncio.run(_chart_seconds(points, side)) * 1000 for side in (True, False))
        yield Result(
            f"chart of {points:,} points, CPU",
            ours,
            "ms",
            "textual-plot",
            theirs,
            target,
            most=share * theirs,
            headline=points == 5000,
        )


def in_app(store: Store, first: Any, work: Callable[[FinsocApp], Awaitable[float]]) -> float:
    async def main() -> float:
        app = FinsocApp(store, first())
        async with app.run_test(size=SIZE):
            return await work(app)

    return asyncio.run(main())


async def _frame(app: FinsocApp) -> float:
    screen: Any = app.screen
    await until(lambda: screen.playhead.turns)
    await asyncio.sleep(0.3)
    times = []
    for turn in range(1, screen.playhead.turns + 1, max(1, screen.playhead.turns // 12)):
        start = time.process_time()
        screen.go_to(turn)
        for canvas in screen.query(Canvas):
            canvas.redraw()
        paint(app)
        times.append(time.process_time() - start)
        await asyncio.sleep(0.03)
    return median(times)


def _opening(run: Run, episode: int) -> Callable[[FinsocApp], Awaitable[float]]:
    async def work(app: FinsocApp) -> float:
        times = []
        for _ in range(5):
            start, screen = time.perf_counter(), EpisodeScreen(run, episode, Playhead(playing=False))
            await app.push_screen(screen)
            await until(lambda: screen.panels.main.cursor and screen.panels.main.size.width)  # noqa: B023
            paint(app)
            times.append(time.perf_counter() - start)
            await app.pop_screen()
            await asyncio.sleep(0.2)
        return median(times)

    return work


async def seek(app: FinsocApp) -> float:
    """To a far turn, until its stances and its decision are there too."""
    screen: Any = app.screen
    await until(lambda: screen.playhead.turns)
    times = []
    for turn in np.random.default_rng(SEED).integers(1, screen.playhead.turns + 1, 9).tolist():
        await asyncio.sleep(0.1)
        start = time.perf_counter()
        screen.go_to(turn)
        await until(lambda: not screen.reading_detail)
        paint(app)
        times.append(time.perf_counter() - start)
    return median(times)


async def _home(app: FinsocApp) -> float:
    start, screen = time.perf_counter(), HomeScreen()
    await app.push_screen(screen)
    await until(lambda: screen.table.rows)
    paint(app)
    return time.perf_counter() - start


def _key_times(terminal: Terminal) -> list[float]:
    """From a key to the heading that names the new round."""
    terminal.press("\x1b[H")
    terminal.drain(0.5)
    times = []
    for turn in range(2, 42):
        terminal.press("l")
        times.append(terminal.wait_for(f"round {turn}/") * 1000)
        terminal.drain(0.08)
    return times


def _in_terminal(market: Run) -> Iterator[Result]:
    with Terminal(FINSOC, "demo") as terminal:
        yield Result(
            "`finsoc demo` to its first frame", terminal.wait_for("A market misled"), "s", target="1 s", most=1
        )
    with Terminal(FINSOC, "replay", market.id) as terminal:
        terminal.wait_for("round 2/")
        took = quantiles(_key_times(terminal), n=10)[-1]
        yield Result("a key, nine times in ten", took, "ms", target="50 ms", most=50)
        for name, keys in (("a paused replay", ""), ("home", "\x1b")):
            terminal.press(keys)
            terminal.drain(2)
            before = terminal.cpu_seconds()
            terminal.drain(4)
            share = (terminal.cpu_seconds() - before) / 4 * 100
            yield Result(f"idle CPU, {name}", share, "%", target="2%", most=2)
    with Terminal(FINSOC, "run", "market", "--episodes", 1_000_000) as terminal:
        terminal.wait_for("#0")
        terminal.press("\r")
        terminal.wait_for("Alarms")
        took = quantiles(_key_times(terminal), n=10)[-1]
        yield Result("a key while the app plays a run at full speed, nine in ten", took, "ms", target="50 ms", most=50)
    with Terminal(FINSOC, "run", "market", "--episodes", 1_000_000, "--headless") as writer:
        writer.wait_for("episodes")
        with Terminal(FINSOC, "watch") as terminal:
            terminal.wait_for("#0")
            sizes = []
            for _ in range(25):
                terminal.drain(0.9)
                writer.drain(0.1)
                sizes.append(terminal.megabytes())
    early, late = max(sizes[:10]), max(sizes[18:])
    yield Result("`finsoc watch` on such a run, after 25 s", late, "MB", "after 10 s", early, "flat", most=1.1 * early)


def _board_keys(terminal: Terminal) -> float:
    """From a key to the board's line that names the new row, nine times in ten."""
    terminal.wait_for(r"1 of 500, ")
    times = []
    for _ in range(30):
        terminal.drain(0.08)
        terminal.press("j")
        times.append(terminal.wait_for(r"Why · S") * 1000)
    return quantiles(times, n=10)[-1]


def _board(store: Store) -> Iterator[Result]:
    """50 agents who each answer on 500 assets in every turn."""
    log = write_log(scratch() / "desk.csv", 3_000_000, agents=50, assets=500)
    run = store.find(import_log(log, store).run)
    for what, work, most in (("a whole frame of", _frame, 33), ("seeking in", seek, 100)):
        took = in_app(store, lambda: run_screen(run), work) * 1000
        yield Result(f"{what} a board of 50 agents and 500 assets", took, "ms", target=f"{most} ms", most=most)
    if sys.platform == "linux":
        for what, line in (
            ("that board", ("replay", run.id)),
            ("it while its feed runs at full speed", ("watch", log)),
        ):
            with Terminal(FINSOC, *line) as terminal:
                yield Result(f"a key on {what}, nine in ten", _board_keys(terminal), "ms", target="50 ms", most=50)


def measure() -> Iterator[Row]:
    yield from attempt("charts", _charts)
    store = Store()
    market, bank = _played(store, "market-misled"), _played(store, "bank-run")
    yield from attempt("whole frames", _frames, store, market, bank)
    yield from attempt("opening and seeking", _large_runs, store, market)
    yield from attempt("a large board", _board, store)
    yield from attempt("home", _crowded_home, store, market, bank)
    if sys.platform == "linux":
        yield from attempt("the app in a terminal", _in_terminal, market)


def _frames(store: Store, market: Run, bank: Run) -> Iterator[Result]:
    for name, first in (("an episode", lambda: EpisodeScreen(market)), ("a wall of 20", lambda: run_screen(bank))):
        took = in_app(store, first, _frame) * 1000
        yield Result(f"a whole frame of {name}, CPU", took, "ms", target="33 ms", most=33)


def _large_runs(store: Store, market: Run) -> Iterator[Result]:
    many = _played(store, "market", episodes=3400)
    one = _played(store, "market", params__traders=17_000, params__rounds=1000)
    for name, run, episode in (("3,400 episodes", many, 2000), ("one episode", one, 0)):
        opening = in_app(store, lambda: EpisodeScreen(market, 0, Playhead(playing=False)), _opening(run, episode))
        seeking = in_app(store, lambda: EpisodeScreen(run, episode, Playhead(playing=False)), seek)  # noqa: B023
        for what, took in (("opening", opening * 1000), ("seeking", seeking * 1000)):
            yield Result(f"{what} in ten million decisions, as {name}", took, "ms", target="100 ms", most=100)


def _crowded_home(store: Store, market: Run, bank: Run) -> Iterator[Result]:
    crowded = Store(store.path / ".crowded")
    for number in range(1000):
        (folder := crowded.path / f"bank-{number}").mkdir(parents=True)
        shutil.copy(bank.folder / "manifest.json", folder)
    took = in_app(crowded, lambda: EpisodeScreen(market, 0, Playhead(playing=False)), _home)
    yield Result("home with 1,000 runs", took, "s", target="1 s", most=1)
