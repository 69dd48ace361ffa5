"""A run's summary: the success rate and mean outcomes of each cell, its models' usage and its alarms."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import sqrt
from typing import Any

from finsoc_engine.description import Description, Measure
from finsoc_engine.monitor import LEVELS
from finsoc_engine.registry import is_user_class
from finsoc_engine.scenario import Scenario
from finsoc_engine.simulation import build_world
from finsoc_engine.worlds import WORLDS
from finsoc_engine.worlds.mechanisms.breaker import TIMING
from finsoc_replays.output.pages import Dot, DotPlot, EpisodeLink, Note, Page, PageBlock, Table, interval, number
from finsoc_replays.queries.alarm_timeline import with_cause
from finsoc_replays.queries.model_usage import ModelUsage, usage_blocks, usage_by_model
from finsoc_replays.stats.intervals import Rate, student, wilson
from finsoc_replays.store import Reader, Run, select
from finsoc_replays.store.alarms import first_alarms
from finsoc_replays.store.selection import Aggregate, Function

GRID_MEASURES = 2
ALARMS_TITLE = "Alarms"
_MOMENTS: tuple[Function, ...] = ("avg", "stddev_samp", "count", "min", "max")


@dataclass(frozen=True)
class Mean:
    """With a 95% interval: Student's over episodes, or Wilson's for one episode's share of a count."""

    mean: float | None
    low: float | None
    high: float | None


@dataclass(frozen=True)
class CellSummary:
    """One cell's counts, and its rate and means over valid episodes. `values` are its swept settings."""

    values: dict[str, Any]
    agents: str
    episodes: int
    invalid: int
    replies: int
    failed_replies: int
    success: Rate | None
    outcomes: dict[str, Mean]


@dataclass(frozen=True)
class Summary:
    """What `finsoc run --json` prints."""

    run: str
    scenario: str
    world: str | None
    status: str
    reason: str
    planned_episodes: int
    cells: list[CellSummary]
    models: list[ModelUsage]
    alarms: list[dict[str, Any]]  # per kind and level: a count, and the first one


def summarise(run: Run) -> Summary:
    """Read a run's episodes, calls and alarms, and return their summary."""
    manifest = run.manifest
    names = {outcome.name for cell in manifest.cells for outcome in cell.description.outcomes}
    moments: dict[str, Aggregate] = {f"{moment} {name}": (moment, name) for name in names for moment in _MOMENTS}
    with Reader([run]) as reader:
        totals = select(reader, "episodes").aggregate_by_cell(
            "valid",
            n=("count",),
            wins=("count_if", "success"),
            replies=("sum", "replies"),
            failed=("sum", "failed"),
            **moments,
        )
        alarms = first_alarms(reader).to_pylist()
        models = usage_by_model(reader)
    rows = {(row["cell"], row["valid"]): row for row in totals.to_pylist()}
    cells = []
    for index, cell in enumerate(manifest.cells):
        row, invalid_row, description = rows.get((index, True), {}), rows.get((index, False), {}), cell.description
        good, bad, wins = row.get("n", 0), invalid_row.get("n", 0), row.get("wins", 0)
        replies, failed = ((row.get(key) or 0) + (invalid_row.get(key) or 0) for key in ("replies", "failed"))
        success = Rate.of(wins, good, bad) if description.verdicts else None
        outcomes = {outcome.name: _mean(row, outcome) for outcome in description.outcomes}
        cells.append(
            CellSummary(cell.values, description.policy_label, good + bad, bad, replies, failed, success, outcomes)
        )
    named = [{**row, "level": LEVELS[row["level"]]} for row in alarms]
    return Summary(
        run.id, manifest.name, manifest.world, run.status(), manifest.reason, manifest.episodes, cells, models, named
    )


def _mean(row: dict[str, Any], measure: Measure) -> Mean:
    name = measure.name
    mean, deviation = (_rounded(row.get(f"{moment} {name}")) for moment in ("avg", "stddev_samp"))
    if mean is not None and deviation is None and (trials := row.get(f"avg {measure.out_of}")):
        return Mean(mean, *wilson(round(mean * trials), trials))
    if mean is None or deviation is None:
        return Mean(mean, None, None)
    count = row[f"count {name}"]
    alike = _rounded(row[f"min {name}"]) == _rounded(row[f"max {name}"])  # any deviation is then a rounding error
    margin = 0 if alike else student(count - 1) * deviation / sqrt(count)
    if measure.unit == "share" and 0 <= row[f"min {name}"] <= row[f"max {name}"] <= 1:
        return Mean(mean, max(mean - margin, 0), min(mean + margin, 1))
    return Mean(mean, mean - margin, mean + margin)


def _rounded(value: float | None) -> float | None:
    """The last digits of a sum depend on the order of its terms, and so on how the run was split."""
    return None if value is None else float(f"{value:.11g}")


def summary_page(run: Run, summary: Summary) -> Page:
    """Return the page that `finsoc run` prints."""
    done = sum(cell.episodes for cell in summary.cells)
    state = f"{summary.status.capitalize()}: {done:,} of {summary.planned_episodes:,} episodes. {summary.reason}"
    description = run.manifest.cells[0].description
    blocks: list[PageBlock] = []
    if summary.status != "complete" or summary.planned_episodes > 1:
        blocks.append(Note(state.strip(), "plain" if summary.status == "complete" else "caution"))
    blocks += _one_cell(summary.cells[0], description) if len(summary.cells) == 1 else _grid(summary.cells, run)
    blocks += usage_blocks(summary.models)
    first = ("episode {episode}, " if summary.planned_episodes > 1 else "") + "turn {turn}: {message}"
    alarms = [
        (alarm["level"], alarm["kind"], f"{alarm['count']:,}", with_cause(first.format(**alarm), alarm["cause"]))
        for alarm in summary.alarms
    ]
    if alarms:
        links = [EpisodeLink(run.id, episode=alarm["episode"], turn=alarm["turn"]) for alarm in summary.alarms]
        blocks.append(Table(ALARMS_TITLE, ("level", "kind", "count", "the first"), alarms, links))
    return Page(f"{description.title} · {run.id}", blocks)


def _one_cell(cell: CellSummary, description: Description) -> list[PageBlock]:
    blocks: list[PageBlock] = [Note(f"Agents: {cell.agents}")]
    valid = cell.episodes - cell.invalid
    if cell.success and description.verdicts and valid == cell.episodes == 1:
        blocks.append(Note(f"Outcome: {description.verdicts[cell.success.successes]}", "strong"))
    elif cell.success and description.verdicts:
        blocks.append(Note(f"{description.verdicts[1].capitalize()}: {cell.success}", "finding"))
    elif cell.invalid:
        blocks.append(
            Note(f"{cell.invalid:,} of {cell.episodes:,} episodes are invalid, and in no mean here.", "caution")
        )
    bounded = any(mean.low is not None for mean in cell.outcomes.values())
    columns = ("measure", "mean" if valid > 1 else "value", "95% interval")[: 2 + bounded]
    rows = [
        (
            outcome.label,
            number(mean.mean, outcome.unit),
            "" if mean.low is None else interval(mean.low, mean.high, outcome.unit),
        )[: len(columns)]
        for outcome in description.outcomes
        if (mean := cell.outcomes[outcome.name]).mean is not None
    ]
    return [*blocks, Table("", columns, rows)] if rows else blocks


def _grid(cells: list[CellSummary], run: Run) -> list[PageBlock]:
    """A dot for each cell that has played: its success, or in a world without, the first of its measures."""
    descriptions = [cell.description for cell in run.manifest.cells]
    verdicts = {description.verdicts[1] for description in descriptions if description.verdicts}
    shown = [outcome for description in descriptions for outcome in description.outcomes[:GRID_MEASURES]]
    measures = list({outcome.name: outcome for outcome in [*shown, *_user_outcomes(run)]}.values())
    main = Measure(name="success", label=min(verdicts) if len(verdicts) == 1 else "success", unit="share")
    if measures and not verdicts:
        main = measures.pop(0)
    keys = list(dict.fromkeys(key for cell in cells for key in cell.values))
    dots = []
    for index, cell in enumerate(cells):
        rate, count = cell.success or Rate.of(0, 0), f"{cell.episodes - cell.invalid:,}"
        if cell.invalid:
            count += f" (+{cell.invalid:,} invalid"
            count += f": {interval(rate.worst_case, rate.best_case, 'share')})" if cell.success else ")"
        rated = Mean(rate.rate, rate.low, rate.high)
        mean = rated if verdicts else cell.outcomes.get(main.name, rated)
        details = [count, *(_with_margin(cell.outcomes.get(measure.name), measure.unit) for measure in measures)]
        if cell.episodes:
            labels = [str(cell.values.get(key, "")) for key in keys]
            dots.append(Dot(labels, mean.mean, mean.low, mean.high, details, EpisodeLink(run.id, (index,))))
    plot = DotPlot(
        f"{main.label.capitalize()}, by cell",
        keys,
        dots,
        main.label,
        "z.0%" if main.unit == "share" else "",
        ["episodes", *(measure.label for measure in measures)],
        value_range=(0, 1) if verdicts else None,
    )
    return [Note(f"Agents: {', '.join(dict.fromkeys(cell.agents for cell in cells))}"), *([plot] if dots else [])]


def _user_outcomes(run: Run) -> Iterator[Measure]:
    """The outcomes that users' mechanisms add, such as their cost. No user's code is loaded to find them."""
    for cell in {cell.scenario.mechanism: cell for cell in run.manifest.cells if cell.scenario}.values():
        if cell.scenario and is_user_class(cell.scenario.mechanism) and cell.scenario.world in WORLDS.built_in:
            plain = build_world(Scenario(world=cell.scenario.world)).describe()
            usual = {outcome.name for outcome in (*plain.outcomes, *TIMING)}
            yield from (outcome for outcome in cell.description.outcomes if outcome.name not in usual)


def _with_margin(mean: Mean | None, unit: str) -> str:
    if mean is None or mean.mean is None or mean.low is None or mean.high is None:
        return number(mean.mean, unit) if mean else ""
    return f"{number(mean.mean, unit)} ± {number(max(mean.high - mean.mean, mean.mean - mean.low), unit)}"
