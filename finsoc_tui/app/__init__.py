"""The Textual app. These functions are its doors, and each returns when the user quits."""

import os
import threading
from pathlib import Path
from typing import TYPE_CHECKING

# Read when Textual is imported. At its usual 60, every key waits a sixtieth of a second for its frame.
os.environ.setdefault("TEXTUAL_FPS", "250")

from finsoc_replays import Run, Store
from finsoc_tui.app.application import FinsocApp
from finsoc_tui.app.screens.compare import CompareScreen, Place
from finsoc_tui.app.screens.demo import DemoLoadingScreen
from finsoc_tui.app.screens.episode import EpisodeScreen
from finsoc_tui.app.screens.home import HomeScreen
from finsoc_tui.app.screens.wall import screen_for

if TYPE_CHECKING:
    from finsoc_replays import Job


def _run(app: FinsocApp) -> None:
    try:
        app.run()
    finally:
        app.running.stop_all()
    if app.fault:
        raise app.fault
    if app.return_code:
        raise SystemExit(app.return_code)


def _store_of(run: Run) -> Store:
    return Store(run.folder.parent)


def show_run(run: Run, episode: int | None = None, live: bool = False, until: threading.Event | None = None) -> None:
    """One episode from its start, or else the run as it stands: on a wall, if it has several. `until` ends the app."""
    first = screen_for(run, paced=not live) if episode is None else EpisodeScreen(run, episode)
    _run(FinsocApp(_store_of(run), first, until=until))


def watch_job(job: "Job") -> None:
    """Play a job while showing it. Quitting early stops it; its error, if any, is raised here."""
    app = FinsocApp(_store_of(job.run), screen_for(job.run, paced=True))
    playing = app.running.start(job)
    _run(app)
    playing.result()


def show_comparison(a: Place, b: Place) -> None:
    _run(FinsocApp(_store_of(a[0]), CompareScreen(a, b)))


def show_demo(store: Store) -> None:
    _run(FinsocApp(store, DemoLoadingScreen()))


def show_home(store: Store, scenarios: Path | None = None) -> None:
    _run(FinsocApp(store, HomeScreen(), scenarios))
