"""The Textual app. These functions are its doors, and each returns when the user quits."""

from pathlib import Path

from finsoc_replays import Job, Run, Store
from finsoc_tui.app.application import FinsocApp
from finsoc_tui.app.demo_screen import Curtain
from finsoc_tui.app.episode_screen import EpisodeScreen
from finsoc_tui.app.page_screen import Pages, PageScreen
from finsoc_tui.app.playhead import Playhead


def _run(app: FinsocApp) -> None:
    try:
        app.run()
    finally:
        app.running.stop_all()


def _store_of(run: Run) -> Store:
    return Store(run.folder.parent)


def show_run(run: Run, episode: int = 0, live: bool = False) -> None:
    _run(FinsocApp(_store_of(run), EpisodeScreen(run, episode, Playhead(following=live))))


def watch_job(job: Job) -> None:
    """Play a job while showing it. Quitting early stops it; its error, if any, is raised here."""
    app = FinsocApp(_store_of(job.run), EpisodeScreen(job.run))
    playing = app.running.start(job)
    _run(app)
    playing.result()


def show_page(store: Store, name: str, make: Pages) -> None:
    _run(FinsocApp(store, PageScreen(name, make)))


def show_demo(store: Store) -> None:
    _run(FinsocApp(store, Curtain()))


def show_home(store: Store, scenarios: Path | None = None) -> None:
    runs = store.runs()
    show_run(runs[0]) if runs else show_demo(store)
