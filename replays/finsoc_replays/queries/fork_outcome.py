"""What `finsoc fork` reports: a fork's changes, and its episode beside the original."""

from dataclasses import dataclass
from typing import Any, cast, get_args

from finsoc_engine.errors import InputError
from finsoc_engine.schema import DecisionStatus
from finsoc_replays.forks.spec import AnsweredBy, ForkChange, ForkSpec
from finsoc_replays.output.pages import Note, Page, PageBlock, counted
from finsoc_replays.queries.comparison import side_by_side
from finsoc_replays.queries.episode import Episode
from finsoc_replays.store import KNOWN, Reader, Run, select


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


@dataclass(frozen=True, kw_only=True)
class AnswerSources:
    """Who answered in a fork's new turns, and the calls that its run made and reused."""

    answered_by: AnsweredBy
    agents: str
    calls: int
    reused: int

    def note(self) -> Note:
        """Return it as a sentence."""
        who = {
            "agents": "Answered by the agents themselves",
            "emulator": "Answered by an emulator, and no model was asked",
            "both": "Answered by an emulator wherever a model saw something new, and otherwise by the agents",
        }[self.answered_by]
        calls = f" {counted(self.calls, 'call')} made, and {self.reused:,} reused." if self.calls or self.reused else ""
        return Note(f"{who}: {self.agents}.{calls}", "plain" if self.answered_by == "agents" else "caution")


def answers_of(run: Run, cell: int = 0) -> AnswerSources:
    """Return who answered in one branch of a fork run."""
    description = run.manifest.cells[cell].description
    emulated = any(seats.kind in ("emulator", "surrogate") for seats in description.seats)
    stored, otherwise = run.manifest.details.get("answered_by"), "emulator" if emulated else "agents"
    answered_by = cast(AnsweredBy, stored if stored in get_args(AnsweredBy) else otherwise)
    with Reader([run]) as reader:
        calls, reused = (select(reader, "calls", reused_from=payer).count() for payer in (None, KNOWN))
    return AnswerSources(answered_by=answered_by, agents=description.policy_label, calls=calls, reused=reused)


@dataclass(frozen=True)
class ForkOutcome(AnswerSources):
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
        skipped, answers = not_applied(branch, second), answers_of(branch)
    word = b.description.turn_word
    blocks: list[PageBlock] = [
        Note(f"From {word} {change.at}: {change}".removesuffix(".") + ".", "strong") for change in changes
    ]
    blocks += [
        Note(f"Not applied: {text}. After the earlier phases of that {word}, the agent was not asked.", "caution")
        for text in skipped
    ]
    footer = (
        f"Both share their random draws, so this is one outcome; --repeats gives a rate. See: finsoc replay {branch.id}"
    )
    blocks += [answers.note(), *side_by_side(a, b, ("original", "branch")), Note(footer, "faint")]
    page = Page(f"Fork of {original.id}, episode {a.number} · {branch.id}", blocks)
    outcome = ForkOutcome(branch.id, changes, _side(a), _side(b), skipped, **vars(answers))
    return outcome, page


def not_applied(run: Run, reader: Reader, cell: int = 0) -> list[str]:
    """Return the forced answers of a branch that were not asked for, as a model may commit earlier in the turn."""
    spec, phases, unasked = ForkSpec.of(run), [phase.name for phase in run.manifest.cells[cell].description.phases], []
    assert spec
    for change in spec.branches[cell].changes:
        for forced in (forced for forced in change.forced if not forced.as_recorded):
            played = select(reader, "turns", turn=change.at, asset=None).in_cell(cell).count()
            rows = select(reader, "decisions", turn=change.at, phase=phases.index(forced.phase), agent=forced.agent)
            if (missed := played - rows.where(status=DecisionStatus.FORCED).in_cell(cell).count()) > 0:
                unasked.append(forced.text + (f", in {missed:,} of {played:,} replicates" if played > 1 else ""))
    return unasked


def _side(episode: Episode) -> ForkSide:
    description, end = episode.description, episode.outcome or {}
    outcomes = {outcome.name: end.get(outcome.name) for outcome in description.outcomes}
    series = {measure.name: episode.series[measure.name].tolist() for measure in description.series}
    ending = episode.valid, end.get("success")
    return ForkSide(episode.run.id, episode.number, description.policy_label, episode.turns, *ending, outcomes, series)
