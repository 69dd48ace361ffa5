"""The Textual app. These functions are its doors, and each returns when the user quits."""

from finsoc_replays import Job, Run, Store
from finsoc_replays.demo import ACTS, play_act
from finsoc_tui.app.application import FinsocApp
from finsoc_tui.app.episode_screen import EpisodeScreen


def show_run(run: Run, episode: int = 0, live: bool = False) -> None:
    FinsocApp(EpisodeScreen(run, episode, live=live)).run()


def watch_job(job: Job) -> None:
    """Play a job while showing it. Quitting early stops it; its error, if any, is raised here."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as pool:
        playing = pool.submit(job.play)
        try:
            show_run(job.run)
        finally:
            job.stop()
        playing.result()


def show_demo(store: Store) -> None:
    FinsocApp(EpisodeScreen(play_act(ACTS[0], store))).run()


def show_home(store: Store) -> None:
    runs = store.runs()
    show_run(runs[0]) if runs else show_demo(store)
