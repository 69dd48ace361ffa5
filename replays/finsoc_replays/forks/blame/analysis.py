"""Blame without calling a model: by the agents themselves, a stored live experiment, or an emulator."""

from finsoc_engine.errors import FinsocError
from finsoc_engine.progress import task
from finsoc_replays.forks.blame.branches import Rollouts
from finsoc_replays.forks.blame.emulated import emulated_blame
from finsoc_replays.forks.blame.live import BlameSpec, find_experiment, read_experiment
from finsoc_replays.forks.blame.record import Record
from finsoc_replays.forks.blame.result import WHO_ANSWERED, Blame
from finsoc_replays.forks.blame.search import CauseSearch
from finsoc_replays.forks.blame.voices import all_suspects
from finsoc_replays.forks.emulator import NeedsModelsError
from finsoc_replays.forks.resimulate import playable_world
from finsoc_replays.store import Run

BRIEF_CELLS = 6_000  # array cells × turns of an episode, up to which its forks take about a second


def record_of(run: Run, episode: int | None = None, outcome: str | None = None) -> Record:
    """Return the episode to explain, by default episode 0. A live experiment stands for the run that it explains."""
    if not (spec := BlameSpec.of(run)):
        return Record(run, episode or 0, outcome)
    return Record(spec.require_origin(run), spec.episode if episode is None else episode, outcome or spec.outcome)


@task("Finding who started it")
def blame(record: Record, unfinished: bool = False) -> Blame:
    """Return who brought an episode's outcome about. Nothing is stored, and no model is called.

    A finished live experiment gives the answer where there is one, and with `unfinished` any other does too.
    """
    if not (suspects := all_suspects(record)):
        return Blame.of(record)
    if record.agents.batched:
        rollouts = Rollouts(record, record.agents, record.episode)
        search = CauseSearch(record, suspects[: rollouts.most_suspects], rollouts)
        search.run()
        return Blame.of(record, search)
    if (stored := find_experiment(record)) and (unfinished or stored.status() == "complete"):
        return read_experiment(stored, record)
    return emulated_blame(record, suspects)


def is_quick(run: Run, episode: int) -> bool:
    """Return whether an episode is small enough for blame to take about a second."""
    horizon = run.manifest.cell_of(episode).description.horizon or 1
    return playable_world(run, episode)[0].width() * horizon <= BRIEF_CELLS


def brief_account(run: Run, episode: int) -> list[str]:
    """Return the finding and who answered, in a few sentences, or why there is none. It calls no model."""
    command = f"finsoc blame {run.id} --episode {episode}"
    try:
        if not is_quick(run, episode):
            return [f"To find who brought it about: {command}"]
        found = blame(Record(run, episode))
    except NeedsModelsError as error:
        return [f"Who brought it about is unknown. {error.reason} To ask the models themselves, run: {command} --live"]
    except FinsocError as error:
        return [f"Who brought it about is unknown. {error}"]
    return [*found.sentences(), *found.caveats, *([WHO_ANSWERED[found.answered_by]] if found.tested else [])]
