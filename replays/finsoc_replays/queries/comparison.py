"""Two runs or episodes: what differs in their set-up, where they part, and how their outcomes differ."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from finsoc_engine.arrays import Array, Rows
from finsoc_engine.description import Measure
from finsoc_replays.output.pages import Curve, Note, Page, PageBlock, Plot, Table, counted, number
from finsoc_replays.queries.episode import Episode
from finsoc_replays.queries.narrative import when
from finsoc_replays.stats.contrasts import Pairs, means_margin, proportions_margin
from finsoc_replays.store import Reader, Run, at_most, select
from finsoc_replays.store.selection import Aggregate

Query = Callable[[Callable[[Reader], pa.Table]], pa.Table]
"""Runs a read with one side's reader, on whichever thread owns it."""


@dataclass(frozen=True)
class Side:
    run: str
    episode: int
    verdict: str | None
    valid_episodes: int  # behind the outcomes
    invalid_episodes: int


@dataclass(frozen=True)
class Difference:
    """B less A, with a 95% interval where each side has several episodes."""

    name: str
    label: str
    unit: str
    a: float
    b: float
    difference: float
    low: float | None
    high: float | None

    def __str__(self) -> str:
        def signed(value: float) -> str:
            if self.unit == "share":
                return f"{value * 100:+z.0f}"
            return f"{value:+z,.0f}" if value % 1 == 0 else "+" * (value > 0) + number(value)

        reach = "" if self.low is None or self.high is None else f" ({signed(self.low)} to {signed(self.high)})"
        return signed(self.difference) + " points" * (self.unit == "share") + reach


@dataclass(frozen=True)
class Comparison:
    a: Side
    b: Side
    setup: dict[str, tuple[Any, Any]]
    parting_turn: int | None
    parting: str
    paired: bool  # episodes of the two sides share their draws, and the intervals use that
    outcomes: list[Difference]


def compare(a: Run, b: Run, episode_a: int = 0, episode_b: int = 0) -> tuple[Comparison, Page]:
    a.require_episode(episode_a)
    b.require_episode(episode_b)
    with Reader([a]) as first, Reader([b]) as second:
        episodes = Episode(a, first, episode_a), Episode(b, second, episode_b)
        return compare_read(*episodes, lambda read: read(first), lambda read: read(second))


def compare_read(one: Episode, other: Episode, first: Query, second: Query) -> tuple[Comparison, Page]:
    """Outcomes are over the cells that the two episodes belong to, or of the episodes alone if that is all there is."""
    a, b = one.run, other.run
    cells = [(each.run.id, each.run.manifest.numbering.cell(each.number)) for each in (one, other)]
    whole = cells[0] != cells[1] and all(run.manifest.episodes > len(run.manifest.cells) for run in (a, b))
    endings = _endings(one, first, whole), _endings(other, second, whole)
    turn, parting = _parting(one, other, first, second)
    setups = _setup(one), _setup(other)
    setup = {key: (setups[0].get(key), setups[1].get(key)) for key in setups[0] | setups[1]}
    setup = {key: pair for key, pair in setup.items() if pair[0] != pair[1]}
    if "world" in setup:
        setup = {key: pair for key, pair in setup.items() if not key.startswith("params.")}
    valid = [{name: column[rows["valid"] == 1] for name, column in rows.items()} for rows in endings]
    paired = whole and not {"world", "seed"} & setup.keys() and len(_pairs(*(rows["draw"] for rows in valid))[0]) > 1
    paired &= "fork" not in (a.manifest.kind, b.manifest.kind)
    sides = [
        Side(episode.run.id, episode.number, episode.verdict, len(kept["draw"]), len(rows["draw"]) - len(kept["draw"]))
        for episode, rows, kept in zip((one, other), endings, valid, strict=True)
    ]
    differences = [_difference(measure, valid[0], valid[1], paired) for measure in _shared_outcomes(one, other)]
    found = Comparison(sides[0], sides[1], setup, turn, parting, paired, [each for each in differences if each])
    return found, _page(found, one, other)


def _endings(episode: Episode, query: Query, whole: bool) -> Rows:
    numbering = episode.run.manifest.numbering

    def read(reader: Reader) -> pa.Table:
        rows = select(reader, "episodes")
        rows = rows.in_cell(numbering.cell(episode.number)) if whole else rows.where(episode=episode.number)
        return rows.read(order=["episode"])

    rows = query(read)
    endings = {name: rows[name].cast(pa.float64()).to_numpy() for name in rows.column_names}
    return endings | {"draw": numbering.replicate(rows["episode"].to_numpy())}


def _setup(episode: Episode) -> dict[str, Any]:
    manifest = episode.run.manifest
    scenario, keys = manifest.cell_of(episode.number).scenario, {"agents": episode.description.players}
    if scenario is None:
        return {"world": f"log {manifest.name}", **keys}
    plain = scenario.model_dump(mode="json", exclude={"name", "about", "episodes", "params", "agents", "model"})
    params = {f"params.{name}": value for name, value in scenario.params.items()}
    groups = {
        f"agents.{place}.{name}": value
        for place, group in enumerate(scenario.agents)
        for name, value in group.model_dump(mode="json", exclude_defaults=True).items()
    }
    if manifest.kind == "fork":
        from finsoc_replays.forks.spec import ForkSpec  # it loads the engine, which no other replay needs

        changes = spec.branch_of(episode.number).changes if (spec := ForkSpec.of(episode.run)) else ()
        keys["fork"] = ", then ".join(
            f"{change} from {episode.description.turn_word} {change.at}" for change in changes
        )
    return plain | keys | params | groups


def _answers(episode: Episode, query: Query, turns: int) -> Array:
    """For each of the first turns, a digest of what was decided, whatever the reasons given."""
    digest: Aggregate = "checksum", "agent", "asset", "action", "stance", "probability", "conviction"
    rows = query(lambda reader: episode.answers(reader).where(turn=at_most(turns)).aggregate("turn", digest=digest))
    digests = np.zeros(turns, np.uint64)
    digests[rows["turn"].to_numpy() - 1] = rows["digest"].to_numpy()
    return digests


def _parting(a: Episode, b: Episode, query_a: Query, query_b: Query) -> tuple[int | None, str]:
    word, common = a.description.turn_word, min(a.turns, b.turns)
    found: list[tuple[int, str]] = []
    for measure in a.description.series:
        if measure.name in b.measures:
            ours, theirs = a.series[measure.name][:common], b.series[measure.name][:common]
            for at in np.flatnonzero(~np.isclose(ours, theirs, rtol=1e-9, atol=1e-9, equal_nan=True))[:1].tolist():
                values = [number(one[at], measure.unit) for one in (ours, theirs)]
                shown = "differs slightly" if values[0] == values[1] else f"is {values[0]} against {values[1]}"
                found.append((at + 1, f"{measure.label} {shown}"))
    until = min((turn for turn, _ in found), default=common)
    for at in np.flatnonzero(_answers(a, query_a, until) != _answers(b, query_b, until))[:1].tolist():
        found.append((at + 1, "the agents answer differently"))
    if found:
        turn, how = min(found, key=lambda one: (one[0], one[1].endswith("slightly")))
        return turn, f"They part {when(word, turn)}: {how}."
    if a.turns != b.turns:
        return (
            common + 1,
            f"They agree for {counted(common, word)}, after which {'A' if a.turns > common else 'B'} goes on alone.",
        )
    return None, f"They never part: every {word} has the same answers and the same values."


def _shared_outcomes(a: Episode, b: Episode) -> list[Measure]:
    verdicts, names = a.description.verdicts, {outcome.name for outcome in b.description.outcomes}
    success = [Measure(name="success", label=verdicts[1], unit="share")] if verdicts and b.description.verdicts else []
    return success + [outcome for outcome in a.description.outcomes if outcome.name in names]


def _pairs(draws_a: Array, draws_b: Array) -> Pairs:
    _, in_a, in_b = np.intersect1d(draws_a, draws_b, assume_unique=True, return_indices=True)
    return in_a, in_b


def _difference(measure: Measure, rows_a: Rows, rows_b: Rows, paired: bool) -> Difference | None:
    known_a, known_b = ~np.isnan(rows_a[measure.name]), ~np.isnan(rows_b[measure.name])
    a, b = rows_a[measure.name][known_a], rows_b[measure.name][known_b]
    if not len(a) or not len(b):
        return None
    change = float(b.mean() - a.mean())
    low = high = None
    if min(len(a), len(b)) > 1:
        pairs = _pairs(rows_a["draw"][known_a], rows_b["draw"][known_b]) if paired else None
        down, up = (proportions_margin if measure.name == "success" else means_margin)(a, b, pairs)
        low, high = change - down, change + up
    return Difference(measure.name, measure.label, measure.unit, float(a.mean()), float(b.mean()), change, low, high)


def setup_sentence(found: Comparison) -> str:
    changes = [
        f"{'AB'[a is None]} is a fork, with {a or b}"
        if key == "fork" and None in (a, b)
        else f"{key} {'none' if a is None else a} → {'none' if b is None else b}"
        for key, (a, b) in found.setup.items()
    ]
    return f"Set-up: {'; '.join(changes)}." if changes else "The set-up is the same."


def outcome_sentence(found: Comparison) -> str:
    a, b = found.a, found.b
    if min(a.valid_episodes, b.valid_episodes) < 2 and not (found.outcomes and found.outcomes[0].name != "success"):
        return f"A {a.verdict or 'is unfinished'}; B {b.verdict or 'is unfinished'}."
    if not found.outcomes:
        return "They have no outcome in common."
    main = found.outcomes[0]
    over = f" over {a.valid_episodes:,} and {b.valid_episodes:,} episodes" if main.low is not None else ""
    return f"{main.label.capitalize()}{over}: {number(main.a, main.unit)} → {number(main.b, main.unit)}, {main}."


def _page(found: Comparison, a: Episode, b: Episode) -> Page:
    blocks: list[PageBlock] = [
        Note(f"{letter}: {side.run}, episode {side.episode}, {side.verdict or 'unfinished'}")
        for letter, side in (("A", found.a), ("B", found.b))
    ]
    blocks += [Note(setup_sentence(found)), Note(found.parting), Note(outcome_sentence(found), "strong")]
    if invalid := found.a.invalid_episodes + found.b.invalid_episodes:
        blocks.append(Note(f"Invalid episodes, left out of the outcomes: {invalid:,}.", "caution"))
    several = max(found.a.valid_episodes, found.b.valid_episodes) > 1  # otherwise the verdicts say it
    if outcomes := [outcome for outcome in found.outcomes if several or outcome.name != "success"]:
        rows = [
            (outcome.label, number(outcome.a, outcome.unit), number(outcome.b, outcome.unit), str(outcome))
            for outcome in outcomes
        ]
        if any(outcome.low is not None for outcome in found.outcomes):
            how = (
                "The episodes share their draws, and are compared in pairs."
                if found.paired
                else "The two sides count as independent."
            )
            blocks += [Table("", ("outcome", "A", "B", "B − A (95% interval)"), rows), Note(how, "faint")]
        else:
            blocks += [
                Table("", ("outcome", "A", "B", "B − A"), rows),
                Note("Single episodes have no interval.", "faint"),
            ]
    for chart in a.description.charts[:1]:
        name = chart.series[0]
        curves = [
            Curve(letter, episode.series["turn"], episode.series[name])
            for letter, episode in (("A", a), ("B", b))
            if name in episode.measures
        ]
        blocks.append(Plot(chart.title, curves, a.description.turn_word, a.measures[name].label, chart.lines))
    return Page("Comparison", blocks)
