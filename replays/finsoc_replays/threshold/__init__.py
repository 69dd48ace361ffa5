"""How much commitment, by which round, brings success: as observed, and by experiment."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from finsoc_engine.errors import InputError
from finsoc_replays.forks.episode_groups import group_with, groups_of, label_of
from finsoc_replays.output.pages import Note, Page, PageBlock
from finsoc_replays.store import Run
from finsoc_replays.threshold.causal import Experiment, ExperimentRunner, Question, RoundThreshold
from finsoc_replays.threshold.live import is_live, live_study
from finsoc_replays.threshold.observed import Observed, observe, observed_blocks
from finsoc_replays.threshold.page import causal_blocks

__all__ = ["Question", "Threshold", "measuring", "point_of_no_return", "threshold", "threshold_page", "threshold_pages"]

GLANCE_FORKS = 100


@dataclass(frozen=True)
class Threshold:
    """`observed` and `experiments` have one entry for each group; `causal` lists every group's rounds."""

    observed: list[Observed]
    causal: list[RoundThreshold]
    experiments: list[Experiment]

    @property
    def progress(self) -> tuple[int, int]:
        return len(self.causal), sum(len(experiment.rounds) for experiment in self.experiments)


def measuring(runs: Sequence[Run], question: Question | None = None, pool: bool = False) -> Iterator[Threshold]:
    """The result as it fills, a round at a time. The last is complete."""
    question = question or Question()
    if len(runs) > 1 and question.episode is not None:
        raise InputError("--episode takes one run.")
    if len(runs) == 1 and is_live(runs[0]):
        group, study = live_study(runs[0], question.target)
        yield Threshold([observe(group)], study.result.needed, [study.result])
        return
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
        study = ExperimentRunner(group, question)
        experiments.append(study.result)
        yield so_far()
        for _ in study.fill():
            yield so_far()


def threshold(runs: Run | Sequence[Run], question: Question | None = None, pool: bool = False) -> Threshold:
    """Observed bins and the causal threshold, for each model and mechanism unless `pool`. It calls no model."""
    *_, result = measuring([runs] if isinstance(runs, Run) else runs, question, pool)
    return result


def threshold_page(result: Threshold) -> Page:
    blocks: list[PageBlock] = []
    for place, seen in enumerate(result.observed):
        blocks.append(Note(label_of(seen.world, seen.mechanism, seen.agents, seen.settings), "strong"))
        for experiment in result.experiments[place : place + 1]:
            blocks += causal_blocks(experiment)
        blocks += observed_blocks(seen)
    return Page("Early commitment and success", blocks)


def threshold_pages(run: Run, episode: int | None = None) -> Iterator[Page]:
    """Ever fuller pages, for a screen to draw as they come."""
    return map(threshold_page, measuring([run], Question(episode)))


def point_of_no_return(run: Run, episode: int) -> int | None:
    """The last round from which a commitment would have saved a failed episode. None if there is no such round."""
    try:
        [found] = threshold(run, Question(episode, forks=GLANCE_FORKS, brief=True)).experiments
    except InputError:
        return None
    return found.point_of_no_return or None
