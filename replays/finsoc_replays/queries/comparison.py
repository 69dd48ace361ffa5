"""Comparing two episodes: their settings, the first turn in which they differ, and their outcomes."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from finsoc_engine.arrays import Array, Rows
from finsoc_engine.description import Description, Measure, merged
from finsoc_replays.output.pages import Curve, Note, Page, PageBlock, Plot, Table, counted, number, when
from finsoc_replays.queries.episode import Episode
from finsoc_replays.stats.contrasts import Pairs, means_margin, proportions_margin
from finsoc_replays.store import Reader, Run, at_most, select
from finsoc_replays.store.selection import Aggregate

Query = Callable[[Callable[[Reader], pa.Table]], pa.Table]
"""Runs a read with one side's reader, on whichever thread owns it."""


@dataclass(frozen=True)
class Side:
    """One of the two compared episodes."""

    run: str
    episode: int
    verdict: str | None
    valid_episodes: int  # behind the outcomes
    invalid_episodes: int


@dataclass(frozen=True)
class Difference:
    """One outcome's mean in B less that in A, with a 95% interval where each side has several episodes."""

    name: str
    label: str
    unit: str
    a: float
    b: float
    difference: float
    low: float | None
    high: float | None

    def __str__(self) -> str:
        change = _signed(self.difference, self.unit, points=True)
        if self.low is None or self.high is None:
            return change
        return f"{change} ({_signed(self.low, self.unit)} to {_signed(self.high, self.unit)})"


def _signed(value: float, unit: str, points: bool = False) -> str:
    value = round(value, 10)  # less is an error of rounding
    if unit == "share":
        return f"{value * 100:+z.0f}{' points' if points else ''}"
    return f"{value:+z,.0f}" if value % 1 == 0 else ("+" if value > 0 else "") + number(value)


@dataclass(frozen=True)
class Comparison:
    """What `finsoc compare --json` prints."""

    a: Side
    b: Side
    setup: dict[str, tuple[Any, Any]]  # the settings that differ
    parting_turn: int | None  # the first in which a series or an answer differs
    parting: str  # that, as a sentence
    paired: bool  # episodes of the two sides share their draws, and the intervals use that
    outcomes: list[Difference]


def compare(a: Run, b: Run, episode_a: int = 0, episode_b: int = 0) -> tuple[Comparison, Page]:
    """Compare an episode of each run, as `compare_episodes` does. Raises InputError if a run lacks its episode."""
    a.require_episode(episode_a)
    b.require_episode(episode_b)
    with Reader([a]) as first, Reader([b]) as second:
        episodes = Episode(a, first, episode_a), Episode(b, second, episode_b)
        return compare_episodes(*episodes, lambda read: read(first), lambda read: read(second))


def compare_episodes(a: Episode, b: Episode, query_a: Query, query_b: Query) -> tuple[Comparison, Page]:
    """Return how two episodes differ, and a page that shows it.

    Outcomes are compared over the episodes' cells, if those are two cells with several episodes each.
    """
    manifests = a.run.manifest, b.run.manifest
    cells = {(episode.run.id, episode.run.manifest.numbering.cell(episode.number)) for episode in (a, b)}
    whole = len(cells) == 2 and all(manifest.episodes > len(manifest.cells) for manifest in manifests)
    endings = _endings(a, query_a, whole), _endings(b, query_b, whole)
    setup_a, setup_b = _setup(a), _setup(b)
    setup = {key: (setup_a.get(key), setup_b.get(key)) for key in setup_a | setup_b}
    setup = {key: pair for key, pair in setup.items() if pair[0] != pair[1]}
    if "world" in setup:
        setup = {key: pair for key, pair in setup.items() if not key.startswith("params.")}
    valid = [{name: column[rows["valid"] == 1] for name, column in rows.items()} for rows in endings]
    paired = whole and not {"world", "seed"} & setup.keys() and len(_pairs(*(rows["draw"] for rows in valid))[0]) > 1
    paired &= all(manifest.kind != "fork" for manifest in manifests)
    sides = [
        Side(episode.run.id, episode.number, episode.verdict, len(kept["draw"]), len(rows["draw"]) - len(kept["draw"]))
        for episode, rows, kept in zip((a, b), endings, valid, strict=True)
    ]
    measures = shared_outcomes(a.description, b.description)
    differences = list(filter(None, (_difference(measure, valid[0], valid[1], paired) for measure in measures)))
    comparison = Comparison(sides[0], sides[1], setup, *_divergence(a, b, query_a, query_b), paired, differences)
    return comparison, _page(comparison, a, b)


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
    scenario, keys = manifest.cell_of(episode.number).scenario, {"agents": episode.description.policy_label}
    if scenario is None:
        return {"world": f"log {manifest.name}", **keys}
    plain = scenario.model_dump(mode="json", exclude={"name", "about", "episodes", "params", "agents", "model"})
    params = {f"params.{name}": value for name, value in scenario.params.items()}
    groups = {
        f"agents.{index}.{name}": value
        for index, group in enumerate(scenario.agents)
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
    """For each of the first turns, a checksum of what was decided, whatever the reasons given."""
    checksum: Aggregate = "checksum", "agent", "asset", "action", "stance", "probability", "conviction"
    rows = query(lambda reader: episode.answers(reader).where(turn=at_most(turns)).aggregate("turn", sum=checksum))
    checksums = np.zeros(turns, np.uint64)
    checksums[rows["turn"].to_numpy() - 1] = rows["sum"].to_numpy()
    return checksums


def _divergence(a: Episode, b: Episode, query_a: Query, query_b: Query) -> tuple[int | None, str]:
    word, common = a.description.turn_word, min(a.turns, b.turns)
    partings: list[tuple[int, bool, str]] = []  # a turn, whether the difference is too small to print, and what differs
    for measure in a.description.series:
        if measure.name in b.measures:
            ours, theirs = a.series[measure.name][:common], b.series[measure.name][:common]
            for at in np.flatnonzero(~np.isclose(ours, theirs, rtol=1e-9, atol=1e-9, equal_nan=True))[:1].tolist():
                first, second = number(ours[at], measure.unit), number(theirs[at], measure.unit)
                shown = "differs slightly" if first == second else f"is {first} against {second}"
                partings.append((at + 1, first == second, f"{measure.label} {shown}"))
    until = min((turn for turn, _, _ in partings), default=common)
    for at in np.flatnonzero(_answers(a, query_a, until) != _answers(b, query_b, until))[:1].tolist():
        partings.append((at + 1, False, "the agents answer differently"))
    if partings:
        turn, _, how = min(partings, key=itemgetter(0, 1))
        return turn, f"They part {when(word, turn)}: {how}."
    if a.turns != b.turns:
        longer = "A" if a.turns > common else "B"
        return common + 1, f"They agree for {counted(common, word)}, after which {longer} goes on alone."
    return None, f"They never part: every {word} has the same answers and the same values."


def shared_outcomes(a: Description, b: Description) -> list[Measure]:
    """Return success and the outcomes that both have. A cost that only one has is 0 in the other, so it counts."""
    names = {outcome.name for outcome in a.outcomes} & {outcome.name for outcome in b.outcomes}
    success = [Measure(name="success", label=a.verdicts[1], unit="share")] if a.verdicts and b.verdicts else []
    outcomes = merged([a.outcomes, b.outcomes])
    return success + [outcome for outcome in outcomes if outcome.is_cost or outcome.name in names]


def _pairs(draws_a: Array, draws_b: Array) -> Pairs:
    _, in_a, in_b = np.intersect1d(draws_a, draws_b, assume_unique=True, return_indices=True)
    return in_a, in_b


def _difference(measure: Measure, rows_a: Rows, rows_b: Rows, paired: bool) -> Difference | None:
    a, b = (rows.get(measure.name, np.zeros(len(rows["draw"]))) for rows in (rows_a, rows_b))
    if measure.is_cost:
        a, b = np.nan_to_num(a), np.nan_to_num(b)
    known_a, known_b = ~np.isnan(a), ~np.isnan(b)
    a, b = a[known_a], b[known_b]
    if not len(a) or not len(b):
        return None
    change = float(b.mean() - a.mean())
    low = high = None
    if min(len(a), len(b)) > 1:
        pairs = _pairs(rows_a["draw"][known_a], rows_b["draw"][known_b]) if paired else None
        down, up = (proportions_margin if measure.name == "success" else means_margin)(a, b, pairs)
        low, high = change - down, change + up
    return Difference(measure.name, measure.label, measure.unit, float(a.mean()), float(b.mean()), change, low, high)


def setup_sentence(comparison: Comparison) -> str:
    """Return a sentence that lists the settings that differ."""
    changes = [
        f"{'AB'[a is None]} is a fork, with {a or b}"
        if key == "fork" and None in (a, b)
        else f"{key} {'none' if a is None else a} → {'none' if b is None else b}"
        for key, (a, b) in comparison.setup.items()
    ]
    return f"Set-up: {'; '.join(changes)}." if changes else "The set-up is the same."


def outcome_sentence(comparison: Comparison) -> str:
    """Return a sentence on the first outcome, or on the verdicts of single episodes."""
    a, b = comparison.a, comparison.b
    if min(a.valid_episodes, b.valid_episodes) < 2 and not (
        comparison.outcomes and comparison.outcomes[0].name != "success"
    ):
        return f"A {a.verdict or 'is unfinished'}; B {b.verdict or 'is unfinished'}."
    if not comparison.outcomes:
        return "They have no outcome in common."
    main = comparison.outcomes[0]
    over = f" over {a.valid_episodes:,} and {b.valid_episodes:,} episodes" if main.low is not None else ""
    return f"{main.label.capitalize()}{over}: {number(main.a, main.unit)} → {number(main.b, main.unit)}, {main}."


def _page(comparison: Comparison, a: Episode, b: Episode) -> Page:
    blocks: list[PageBlock] = [
        Note(f"{letter}: {side.run}, episode {side.episode}, {side.verdict or 'unfinished'}")
        for letter, side in (("A", comparison.a), ("B", comparison.b))
    ]
    blocks += [Note(setup_sentence(comparison)), Note(comparison.parting), Note(outcome_sentence(comparison), "strong")]
    if invalid := comparison.a.invalid_episodes + comparison.b.invalid_episodes:
        blocks.append(Note(f"Invalid episodes, left out of the outcomes: {invalid:,}.", "caution"))
    if max(comparison.a.valid_episodes, comparison.b.valid_episodes) < 2:
        return Page("Comparison", [*blocks, *side_by_side(a, b), Note("Single episodes have no interval.", "faint")])
    rows = [(row.label, number(row.a, row.unit), number(row.b, row.unit), str(row)) for row in comparison.outcomes]
    if any(outcome.low is not None for outcome in comparison.outcomes):
        in_pairs = "The episodes share their draws, and are compared in pairs."
        how = in_pairs if comparison.paired else "The two sides count as independent."
        blocks += [Table("", ("outcome", "A", "B", "B − A (95% interval)"), rows), Note(how, "faint")]
    elif rows:
        blocks += [Table("", ("outcome", "A", "B", "B − A"), rows), Note("Single episodes have no interval.", "faint")]
    return Page("Comparison", [*blocks, *_plots(a, b, ("A", "B"))])


def side_by_side(a: Episode, b: Episode, names: tuple[str, str] = ("A", "B")) -> list[PageBlock]:
    """Return a table of two single episodes' agents, lengths and outcomes, and a plot of their main series."""
    rows = [
        ("agents", a.description.policy_label, b.description.policy_label, ""),
        ("outcome", a.verdict or "unfinished", b.verdict or "unfinished", ""),
        (f"{a.description.turn_word}s", f"{a.turns:,}", f"{b.turns:,}", f"{b.turns - a.turns:+,}"),
    ]
    for measure in (measure for measure in shared_outcomes(a.description, b.description) if measure.name != "success"):
        first, second = _value(a, measure), _value(b, measure)
        change = ""
        if first is not None and second is not None and a.valid and b.valid:
            change = _signed(second - first, measure.unit, points=True)
        rows.append((measure.label, _shown(a, measure), _shown(b, measure), change))
    return [Table("", ("", *names, f"{names[1]} − {names[0]}"), rows), *_plots(a, b, names)]


def _value(episode: Episode, measure: Measure) -> float | None:
    value: float | None = (episode.outcome or {}).get(measure.name)
    return 0.0 if value is None and episode.outcome and measure.is_cost else value


def _shown(episode: Episode, measure: Measure) -> str:
    """A finished episode lacks an outcome only where there was no such thing, as with the day of a collapse."""
    value = _value(episode, measure)
    return "none" if value is None and episode.outcome else number(value, measure.unit)


def _plots(a: Episode, b: Episode, names: tuple[str, str]) -> list[Plot]:
    if not a.description.charts:
        return []
    chart = a.description.charts[0]
    name = chart.series[0]
    curves = [
        Curve(label, episode.series["turn"], episode.series[name], style="dashed" if episode is a else "line")
        for label, episode in zip(names, (a, b), strict=True)
        if name in episode.measures and episode.turns
    ]
    return [Plot(chart.title, curves, a.description.turn_word, a.measures[name].label, chart.lines)]
