"""The screen of each act of the demo, and the steps that it runs."""

from finsoc_replays.demo.acts import ACTS, DemoRuns
from finsoc_tui.app.playback.playhead import Playhead
from finsoc_tui.app.screens.board import BoardScreen
from finsoc_tui.app.screens.demo import ACT_KEYS, DemoMixin, DemoStep
from finsoc_tui.app.screens.episode import EpisodeScreen
from finsoc_tui.app.screens.results import ResultScreen
from finsoc_tui.app.screens.threshold import ThresholdScreen


class DemoEpisodeScreen(DemoMixin, EpisodeScreen):
    reveals = True
    BINDINGS = ACT_KEYS
    STEPS = (
        DemoStep("", 10.5),
        DemoStep("alarm(1)", 4.5, "a jumps to an alarm. Any key takes over from the demo, and n goes to the next act."),
    )


class DemoBoardScreen(DemoMixin, BoardScreen):
    BINDINGS = ACT_KEYS
    STEPS = (
        DemoStep("", 6),
        DemoStep("", 6, "One row for each asset, the most worrying first. As one share rallies, the team piles in."),
        DemoStep("end", 8, "Then it falls. The top line says where the team is crowded, and the alarm says why."),
    )


class DemoResultScreen(DemoMixin, ResultScreen):
    BINDINGS = ACT_KEYS
    STEPS = (DemoStep("", 6), DemoStep("focused.step(1)", 4, "Enter on a cell opens the episodes behind it."))


class DemoRecordingScreen(DemoMixin, EpisodeScreen):
    BINDINGS = ACT_KEYS
    STEPS = (
        DemoStep("", 7),
        DemoStep("start", 0),
        DemoStep("step(1)", 0),
        DemoStep("pick(4)", 6, "This depositor read the rumour. Enter shows its exact prompt and reply."),
    )


class DemoBlameScreen(DemoMixin, EpisodeScreen):
    reveals = True
    BINDINGS = ACT_KEYS
    STEPS = (
        DemoStep("", 10),
        DemoStep("cause", 7, "Forks replace one decision at a time with a peer's. The one that mattered lights up."),
        DemoStep("", 5, "o goes to such a decision, and f edits its answer, or a model's prompt, and plays on."),
    )


class DemoThresholdScreen(DemoMixin, ThresholdScreen):
    BINDINGS = ACT_KEYS
    STEPS = (
        DemoStep("", 6),
        DemoStep("move(0, -20)", 4, "With nothing locked, most futures fail, as the real one did."),
        DemoStep("move(0, 2)", 4, "Lock a little early, and the fan lifts clear."),
        DemoStep("move(1, 0)", 1, "Later, the same share is no longer enough."),
        *[DemoStep("move(1, 0)", 1)] * 3,
        DemoStep("move(0, 1)", 1),
        DemoStep("move(0, 1)", 2),
        DemoStep("", 0, "Your turn: arrows move, and Enter plays a future beside the original. Esc lists all runs."),
    )

    def is_ready(self) -> bool:
        return not self.working


def act_screen(place: int, runs: DemoRuns) -> DemoMixin:
    """Return the screen of the act at `place` in ACTS, whose run has been played."""
    act = ACTS[place]
    run = runs.of(act)
    if act.shows == "board":
        return DemoBoardScreen(place, runs, run, Playhead(64, speed=0.36))
    if act.shows == "results":
        return DemoResultScreen(place, runs, run)
    if act.shows == "threshold":
        return DemoThresholdScreen(place, runs, run, 0)
    if act.shows == "recording":
        return DemoRecordingScreen(place, runs, run, 0)
    return (DemoBlameScreen if act.shows == "blame" else DemoEpisodeScreen)(place, runs, run, 0)
