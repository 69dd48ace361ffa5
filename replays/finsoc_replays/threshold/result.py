"""The entry points that measure the threshold of some runs, and `Threshold`, their result."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from finsoc_engine.errors import InputError
from finsoc_replays.forks.episode_groups import group_with, groups_of
from finsoc_replays.output.pages import Page
from finsoc_replays.output.result import Result
from finsoc_replays.store import Run
from finsoc_replays.threshold.causal import ExperimentRunner
from finsoc_replays.threshold.experiment import TARGET, Experiment, Question, RoundThreshold
from finsoc_replays.threshold.fork_search import RealForks, is_search
from finsoc_replays.threshold.live import probed_run
from finsoc_replays.threshold.observed import Observed, observe
from finsoc_replays.threshold.page import threshold_blocks

QUICK_FORKS = 100


@dataclass(frozen=True, repr=False)
class Threshold(Result):
    """`observed` and `experiments` have one entry for each group; `causal` lists every group's rounds."""

    observed: list[Observed]
    causal: list[RoundThreshold]
    experiments: list[Experiment]

    @property
    def progress(self) -> tuple[int, int]:
        return len(self.causal), sum(len(experiment.rounds) for experiment in self.experiments)

    def page(self) -> Page:
        return Page("Early commitment and success", threshold_blocks(self.observed, self.experiments))


def partial_thresholds(
    runs: Sequence[Run], question: Question | None = None, pool: bool = False
) -> Iterator[Threshold]:
    """Yield the result of `threshold` after each round that is added to it. The last is complete."""
    question = question or Question()
    if len(runs) > 1 and question.episode is not None:
        raise InputError("--episode takes one run.")
    if len(runs) == 1 and is_search(runs[0]):
        stored = runs[0].manifest.details["threshold"].get("target", TARGET)
        forks = RealForks(runs[0], stored if question.target == TARGET else question.target)
        forks.read()
        found = forks.finish().result
        yield Threshold([observe(forks.group)], found.needed, [found])
        return
    if len(runs) == 1:
        run, question = probed_run(runs[0], question)
        runs = [run]
    groups = groups_of(runs, pool) if question.episode is None else [group_with(runs[0], question.episode)[0]]
    observed, experiments = [observe(group) for group in groups], list[Experiment]()

    def so_far() -> Threshold:
        return Threshold(
            observed, [needed for experiment in experiments for needed in experiment.needed], list(experiments)
        )

    for group in groups:
        if not len(group.column("episode")):
            experiments.append(Experiment.declined(group, question, "Every episode of this set-up is invalid."))
            yield so_far()
            continue
        runner = ExperimentRunner(group, question)
        runner.seat_emulators()
        experiments.append(runner.result)
        yield so_far()
        for _ in runner.fill():
            yield so_far()


def threshold(runs: Run | Sequence[Run], question: Question | None = None, pool: bool = False) -> Threshold:
    """Return the share of funding that must be locked, from each round, for the target chance of success.

    Each model and mechanism is measured apart, unless `pool`. No model is called.
    """
    *_, result = partial_thresholds([runs] if isinstance(runs, Run) else runs, question, pool)
    return result


def point_of_no_return(run: Run, episode: int) -> int | None:
    """Return the last round from which a commitment would have saved a failed episode, or None if there is none."""
    try:
        [found] = threshold(run, Question(episode, forks=QUICK_FORKS, brief=True)).experiments
    except InputError:
        return None
    return found.point_of_no_return or None
