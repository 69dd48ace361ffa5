"""Builds the screen that shows a run, an episode, a page or a form. Screens call it as `self.navigation`."""

from finsoc_replays import Run
from finsoc_replays.demo.acts import DemoRuns
from finsoc_replays.output.pages import EpisodeLink
from finsoc_replays.queries.result_page import is_survey
from finsoc_tui.app.base_app import EpisodeRef
from finsoc_tui.app.playback.playhead import Playhead
from finsoc_tui.app.playback.reader_thread import RunReaderThread
from finsoc_tui.app.screens.base import BaseScreen
from finsoc_tui.app.screens.compare import CompareScreen
from finsoc_tui.app.screens.demo import DemoLoadingScreen
from finsoc_tui.app.screens.episode import EpisodeScreen
from finsoc_tui.app.screens.episode_list import EpisodeList
from finsoc_tui.app.screens.page import PageScreen
from finsoc_tui.app.screens.results import ResultScreen
from finsoc_tui.app.screens.spending import is_calling_models
from finsoc_tui.app.screens.wall import WallScreen

episode_list, page_screen, result_screen, demo_screen = EpisodeList, PageScreen, ResultScreen, DemoLoadingScreen


def run_screen(run: Run, paced: bool = False) -> BaseScreen:
    """Return the screen that suits a run. With `paced`, a run of rule agents plays from its start, not its end."""
    live = run.manifest.status == "running" and (is_calling_models(run) or not paced)
    if run.manifest.kind == "fork" and run.manifest.episodes == 1:
        from finsoc_replays.queries.fork_outcome import origin_of

        if origin := origin_of(run):
            return CompareScreen(origin, (run, 0))
    if run.manifest.kind == "label":
        return ResultScreen(run, "Labels")
    if run.manifest.kind == "probe":
        return threshold_screen(run, None)
    if run.manifest.episodes == 1:
        return episode_screen(run, 0, Playhead(following=True) if live else None)
    if is_survey(run) and run.manifest.status == "complete":
        return ResultScreen(run)
    return WallScreen(run, Playhead(following=live or not paced))


def episode_screen(
    run: Run | RunReaderThread, episode: int, playhead: Playhead | None = None, asset: int | None = None
) -> BaseScreen:
    """Return an episode's screen, which plays from the start by default, or a log's board, which opens at the end."""
    manifest = run.manifest if isinstance(run, Run) else run.run.manifest
    if manifest.world is None:
        from finsoc_tui.app.screens.board import BoardScreen  # these import the readers of logs
        from finsoc_tui.app.screens.live_board import LiveBoardScreen

        return (BoardScreen if manifest.kind == "import" else LiveBoardScreen)(run, playhead, asset=asset)
    return EpisodeScreen(run, episode, playhead)


def compare_screen(a: EpisodeRef, b: EpisodeRef, turn: int = 1) -> BaseScreen:
    return CompareScreen(a, b, Playhead(turn))


def linked_screen(run: Run, link: EpisodeLink) -> BaseScreen:
    """Return the list of a link's cells, or its episode, paused at its turn and on its asset."""
    if link.episode is None:
        return EpisodeList(run, link.cells)
    assets = run.manifest.cell_of(link.episode).description.assets
    asset = assets.index(link.asset) if link.asset in assets else None
    return episode_screen(run, link.episode, Playhead(link.turn, playing=False) if link.turn else None, asset)


def threshold_screen(run: Run, episode: int | None) -> BaseScreen:
    from finsoc_tui.app.screens.threshold import ThresholdScreen

    return ThresholdScreen(run, episode)


def demo_act(place: int, runs: DemoRuns) -> BaseScreen:
    from finsoc_tui.app.screens.demo_acts import act_screen

    return act_screen(place, runs)


# The forms import the runner and the worlds, which a replay starts faster without.
def new_run_form() -> BaseScreen:
    from finsoc_tui.app.forms.new_run import NewRun

    return NewRun()


def fork_form(run: Run, episode: int, turn: int, agent: int, commit: float = 0) -> BaseScreen:
    from finsoc_tui.app.forms.fork import ForkForm

    return ForkForm(run, episode, turn, agent, commit)
