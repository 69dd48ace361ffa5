"""The entry points that measure the threshold of some runs, and `Threshold`, their result."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from finsoc_engine.errors import InputError
from finsoc_engine.progress import task, tracked
from finsoc_engine.simulation import Simulation
from finsoc_replays.forks.emulator.fitting import TALK_OR_MEMORY
from finsoc_replays.forks.episode_groups import EpisodeGroup
from finsoc_replays.output.pages import Page
from finsoc_replays.output.result import Result
from finsoc_replays.store import Reader, Run
from finsoc_replays.threshold.causal import ExperimentRunner
from finsoc_replays.threshold.experiment import Experiment, Question, RoundThreshold
from finsoc_replays.threshold.fork_search import stored_forks
from finsoc_replays.threshold.live import subject_of
from finsoc_replays.threshold.observed import Observed, observe
from finsoc_replays.threshold.page import threshold_blocks

QUICK_FORKS = 100


@dataclass(frozen=True, repr=False)
class Threshold(Result):
    """`observed` and `experiments` have one entry for each group; `causal` lists every group's rounds."""

    observed: list[Observed]
    causal: list[RoundThreshold]
    experiments: list[Experiment]

    def page(self) -> Page:
        return Page("Early commitment and success", threshold_blocks(self.observed, self.experiments))


def threshold(runs: Run | Sequence[Run], question: Question | None = None, pool: bool = False) -> Threshold:
    """Return the share of funding that must be locked, from each round, for the target chance of success.

    Each set-up is measured apart, unless `pool`. No model is called.
    """
    runs = [runs] if isinstance(runs, Run) else runs
    question = question or Question()
    by_emulator = pool or question.surrogate or question.brief or any(run.manifest.kind == "probe" for run in runs)
    if len(runs) == 1:
        run, question = subject_of(runs[0], question)
        runs, by_emulator = [run], by_emulator and not question.memory
    groups = question.groups(runs, pool)
    observed, experiments = [observe(group) for group in groups], list[Experiment]()
    with Reader(runs[:1]) as reader:  # opening one for each cell of a sweep takes a sixth of the time
        for group in tracked(groups, "Measuring set-ups"):
            how_to_ask = _how_to_ask(group, question, len(runs))
            experiment, rounds = _experiment(group, question, reader, how_to_ask, by_emulator)
            experiments.append(experiment)
            with task("Rolling out rounds", len(experiment.rounds), is_minor=len(groups) > 1) as progress:
                for _ in rounds:
                    progress.done, progress.total = progress.done + 1, len(experiment.rounds)  # it may add rounds
    return Threshold(observed, [needed for done in experiments for needed in done.needed], experiments)


def _experiment(
    group: EpisodeGroup, question: Question, reader: Reader, how_to_ask: str, by_emulator: bool
) -> tuple[Experiment, Iterable[None]]:
    """Return a group's experiment, and the steps that fill in the rounds which it lacks."""
    if not len(group.column("episode")):
        return Experiment.declined(group, question, "Every episode of this set-up is invalid."), ()
    simulations = [Simulation.of(part.scenario) for part in {part.setup_key: part for part in group.parts}.values()]
    if not (by_emulator or all(played.batched for played in simulations)) and (real := stored_forks(group, question)):
        result = replace(real.finish().result, settings=group.settings)
        if result.rounds == [1]:
            result.caveats.append(f"Only round 1 was forked. For another, {how_to_ask} --at ROUND.")
    elif any(played.talks_or_remembers and (question.surrogate or not played.batched) for played in simulations):
        result = Experiment.declined(group, question, f"{TALK_OR_MEMORY} For real forks, {how_to_ask}.")
    else:
        runner = ExperimentRunner(group, question, reader)
        runner.seat_emulators(how_to_ask)
        return runner.result, runner.fill()
    if question.episode is not None and not question.brief:
        result.guarantees = ExperimentRunner(group, Question(question.episode, shares=question.shares)).guarantees()
    return result, ()


def _how_to_ask(group: EpisodeGroup, question: Question, runs: int) -> str:
    """Return the advice that makes the command ask a group's agents. `--live` takes one cell of one run."""
    part = next((part for part in group.parts if not Simulation.of(part.scenario).batched), group.parts[0])
    chosen = question.episode is not None or question.cell is not None or len(part.run.manifest.cells) == 1
    alone = f"give run {part.run.id} alone and " if runs > 1 else ""
    return f"{alone}add --live" + ("" if chosen else f" --cell {part.cell_number}")


def point_of_no_return(run: Run, episode: int) -> int | None:
    """Return the last round from which a commitment would have saved a failed episode, or None if there is none."""
    try:
        [found] = threshold(run, Question(episode, forks=QUICK_FORKS, brief=True)).experiments
    except InputError:
        return None
    return found.point_of_no_return or None
