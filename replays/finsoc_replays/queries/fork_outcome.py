"""A fork beside its original."""

from dataclasses import dataclass
from typing import Any

from finsoc_engine.description import Measure
from finsoc_engine.errors import InputError
from finsoc_engine.schema import DecisionStatus
from finsoc_replays.forks.spec import ForkChange, ForkSpec
from finsoc_replays.output.pages import Curve, Note, Page, PageBlock, Plot, Table, number
from finsoc_replays.store import Reader, Run, Store, select
from finsoc_replays.store.columns import to_numpy


@dataclass(frozen=True)
class ForkSide:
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
    run: str
    changes: tuple[ForkChange, ...]
    original: ForkSide
    branch: ForkSide
    not_applied: list[str]  # forced answers that their agents were never asked for


def origin_of(run: Run, episode: int = 0) -> tuple[Run, int] | None:
    """The run and episode that a fork branched from, if it is a fork and that run is still in its store."""
    spec = ForkSpec.of(run)
    if spec is None:
        return None
    try:
        return Store(run.folder.parent).find(spec.run), spec.source_of(episode).episode
    except InputError:
        return None


def fork_outcome(original: Run, branch: Run) -> ForkOutcome:
    spec = ForkSpec.of(branch)
    if spec is None:
        raise InputError(f"Run {branch.id} is not a fork.")
    changes = spec.branches[0].changes
    sides = _side(original, spec.sources[0].episode), _side(branch, 0)
    return ForkOutcome(branch.id, changes, *sides, _not_applied(branch, changes, sides[1].turns))


def _not_applied(branch: Run, changes: tuple[ForkChange, ...], played: int) -> list[str]:
    """A model may commit in an earlier phase of the turn, and is then not asked for the forced answer."""
    wanted = [(change.at, forced) for change in changes if change.at <= played for forced in change.forced]
    if not wanted:
        return []
    with Reader([branch]) as reader:
        rows = select(reader, "decisions", status=DecisionStatus.FORCED).read("turn", "phase", "agent")
    phases = branch.manifest.cells[0].description.phases
    applied = {(row["turn"], phases[row["phase"]].name, row["agent"]) for row in rows.to_pylist()}
    return [forced.text for at, forced in wanted if (at, forced.phase, forced.agent) not in applied]


def _side(run: Run, episode: int) -> ForkSide:
    description = run.manifest.cell_of(episode).description
    with Reader([run]) as reader:
        turns = to_numpy(select(reader, "turns", episode=episode, asset=None).read(order=["turn"]))
        [end] = select(reader, "episodes", episode=episode).read().to_pylist() or [{}]
    outcomes = {outcome.name: end.get(outcome.name) for outcome in description.outcomes}
    series = {measure.name: turns[measure.name].tolist() for measure in description.series}
    played = len(turns["turn"])
    return ForkSide(
        run.id, episode, description.players, played, end.get("valid"), end.get("success"), outcomes, series
    )


def _measured(side: ForkSide, measure: Measure) -> str:
    """A finished episode lacks an outcome only where there was no such thing, as with the day of a collapse."""
    value = side.outcomes.get(measure.name)
    return "none" if value is None and side.valid is not None else number(value, measure.unit)


def fork_page(branch: Run, outcome: ForkOutcome) -> Page:
    description = branch.manifest.cells[0].description
    sides, word = {"original": outcome.original, "branch": outcome.branch}, description.turn_word

    def verdict(side: ForkSide) -> str:
        if side.valid is None or not side.valid:
            return "unfinished" if side.valid is None else "invalid"
        return description.verdicts[bool(side.success)] if description.verdicts else "complete"

    rows = [
        ("agents", *(side.agents for side in sides.values())),
        ("outcome", *map(verdict, sides.values())),
        (f"{word}s", *(str(side.turns) for side in sides.values())),
    ]
    rows += [
        (outcome.label, *(_measured(side, outcome) for side in sides.values())) for outcome in description.outcomes
    ]
    blocks: list[PageBlock] = [Note(f"From {word} {change.at}: {change}.", "strong") for change in outcome.changes]
    blocks += [
        Note(f"Not applied: {text}. After the earlier phases of that {word}, the agent was not asked.", "caution")
        for text in outcome.not_applied
    ]
    blocks.append(Table("", ("", *sides), rows))
    for chart in description.charts[:1]:
        name = chart.series[0]
        curves = [
            Curve(label, range(1, side.turns + 1), side.series[name], style="dashed" if label == "original" else "line")
            for label, side in sides.items()
            if name in side.series and side.turns
        ]
        blocks.append(Plot(chart.title, curves, word, name, chart.lines))
    blocks.append(
        Note(
            f"Both share their random draws, so this is one outcome and no rate. See: finsoc replay {branch.id}",
            "faint",
        )
    )
    return Page(f"Fork of {outcome.original.run}, episode {outcome.original.episode} · {branch.id}", blocks)
