"""What `finsoc fork` reports: a fork's changes, and its episode beside the original."""

from dataclasses import dataclass
from typing import Any

from finsoc_engine.errors import InputError
from finsoc_engine.schema import DecisionStatus
from finsoc_replays.forks.spec import ForkChange, ForkSpec
from finsoc_replays.output.pages import Note, Page, PageBlock
from finsoc_replays.queries.comparison import side_by_side
from finsoc_replays.queries.episode import Episode
from finsoc_replays.store import Reader, Run


@dataclass(frozen=True)
class ForkSide:
    """The original or the branch. `valid` is None if it is unfinished."""

    run: str
    episode: int
    agents: str
    turns: int
    valid: bool | None
    success: bool | None
    outcomes: dict[str, Any]
    series: dict[str, list[float]]


@dataclass(frozen=True)
class ForkOutcome:
    """What `finsoc fork --json` prints."""

    run: str
    changes: tuple[ForkChange, ...]
    original: ForkSide
    branch: ForkSide
    not_applied: list[str]  # forced answers that their agents were never asked for


def origin_of(run: Run, episode: int = 0) -> tuple[Run, int] | None:
    """Return the run and episode that a fork branched from, or None if it is no fork or that run is gone."""
    spec = ForkSpec.of(run)
    origin = spec.origin(run) if spec else None
    return (origin, spec.source_of(episode).episode) if spec and origin else None


def fork_outcome(original: Run, branch: Run) -> tuple[ForkOutcome, Page]:
    """Return how a fork of one episode and its original ended, and a page that shows both."""
    spec = ForkSpec.of(branch)
    if spec is None:
        raise InputError(f"Run {branch.id} is not a fork.")
    changes = spec.branches[0].changes
    with Reader([original]) as first, Reader([branch]) as second:
        a, b = Episode(original, first, spec.sources[0].episode), Episode(branch, second, 0)
        not_applied = _not_applied(b, second, changes)
    word = b.description.turn_word
    blocks: list[PageBlock] = [Note(f"From {word} {change.at}: {change}.", "strong") for change in changes]
    blocks += [
        Note(f"Not applied: {text}. After the earlier phases of that {word}, the agent was not asked.", "caution")
        for text in not_applied
    ]
    footer = f"Both share their random draws, so this is one outcome and no rate. See: finsoc replay {branch.id}"
    blocks += [*side_by_side(a, b, ("original", "branch")), Note(footer, "faint")]
    page = Page(f"Fork of {original.id}, episode {a.number} · {branch.id}", blocks)
    return ForkOutcome(branch.id, changes, _side(a), _side(b), not_applied), page


def _not_applied(branch: Episode, reader: Reader, changes: tuple[ForkChange, ...]) -> list[str]:
    """A model may commit in an earlier phase of the turn, and is then not asked for the forced answer."""
    wanted = [(change.at, forced) for change in changes if change.at <= branch.turns for forced in change.forced]
    if not wanted:
        return []
    rows = branch.decisions(reader).where(status=DecisionStatus.FORCED).read("turn", "phase", "agent")
    applied = {(row["turn"], branch.description.phases[row["phase"]].name, row["agent"]) for row in rows.to_pylist()}
    return [forced.text for at, forced in wanted if (at, forced.phase, forced.agent) not in applied]


def _side(episode: Episode) -> ForkSide:
    description, end = episode.description, episode.outcome or {}
    outcomes = {outcome.name: end.get(outcome.name) for outcome in description.outcomes}
    series = {measure.name: episode.series[measure.name].tolist() for measure in description.series}
    ending = episode.valid, end.get("success")
    return ForkSide(episode.run.id, episode.number, description.policy_label, episode.turns, *ending, outcomes, series)
