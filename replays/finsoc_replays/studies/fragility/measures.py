"""The funding measures of stored runs: by world and mechanism, round by round, and as a scorecard."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from finsoc_engine.arrays import Array, Rows, grouped, ratio, take
from finsoc_replays.forks.setup_settings import differing_settings
from finsoc_replays.output.pages import EpisodeLink
from finsoc_replays.stats.factorial import EpisodeSample
from finsoc_replays.stats.intervals import Rate, student
from finsoc_replays.store import Cell, Reader, Run
from finsoc_replays.store.columns import to_numpy
from finsoc_replays.studies.fragility.published import PUBLISHED, Published

_MEANS = ("welfare_realization", "exit_rate", "central_payoff", "early_participation", "defensive_intent")
# Each value holds from its round until the episode's next, so sums of changes give the carried totals.
_SUMS_BY_ROUND = """
    SELECT cell, turn, sum(intent - earlier_intent) AS intent, count(*) FILTER (first_intent) AS intents,
        sum(intent::DOUBLE ** 2 - earlier_intent::DOUBLE ** 2) AS squares,
        sum(outflow) AS withdrawn, sum(committed) AS committed, count(*) AS running
    FROM (
        SELECT first + cell AS cell, turn, intent, outflow, committed,
            lag(intent IGNORE NULLS) OVER (PARTITION BY first, episode ORDER BY turn) AS before,
            coalesce(before, 0) AS earlier_intent, intent IS NOT NULL AND before IS NULL AS first_intent
        FROM turns JOIN (SELECT run, episode, cell FROM episodes WHERE status = 'complete')
        USING (run, episode) JOIN places USING (run)
    ) GROUP BY ALL
"""


@dataclass(frozen=True)
class Trajectory:
    """By round. An ended episode carries its last `intent` and `withdrawn` on; `committed` is of those running."""

    intent: Array
    withdrawn: Array
    committed: Array
    intent_margin: Array  # of a 95% interval, in which episodes that share their draws count as one


@dataclass(frozen=True)
class MechanismMeasures:
    world: str
    mechanism: str
    agents: str
    settings: dict[str, Any]  # the seats' options that set it apart
    success: Rate
    welfare_realization: float
    exit_rate: float
    central_payoff: float
    early_participation: float
    defensive_intent: float
    launch_round: float  # over launches
    trajectory: Trajectory
    published: Published | None
    stored_in: list[EpisodeLink]  # the cells of each run


@dataclass(frozen=True)
class Score:
    """Worlds weigh alike. `consistency` needs two models or more."""

    mechanism: str
    settings: dict[str, Any]
    welfare: float
    success: float
    central_payoff: float
    consistency: float | None
    weakest_world: float
    early_participation: float


@dataclass(frozen=True)
class _CellRows:
    run: str
    index: int
    cell: Cell
    world: str
    mechanism: str
    settings: dict[str, Any]
    ends: Rows
    sums: Array  # (rounds, [intent, its square, its count, withdrawn, committed, running])


def measure(runs: Sequence[Run], sample: EpisodeSample) -> tuple[list[MechanismMeasures], list[Score]]:
    """Return the measures by world and mechanism, and each mechanism's score, given the runs' `stored_sample`.

    Models and parameters are counted together. Cells that differ in a seat's option or way of answering are not.
    """
    parts = _read_cells(runs, sample)
    by_world: dict[object, list[_CellRows]] = {}
    by_mechanism: dict[object, list[_CellRows]] = {}
    for part in parts:
        key = part.mechanism, repr(sorted(part.settings.items()))
        by_world.setdefault((part.world, key), []).append(part)
        by_mechanism.setdefault(key, []).append(part)
    cells = [_measures(some) for some in by_world.values()]
    return cells, [_score(some, cells) for some in by_mechanism.values()]


def funders_of(cell: Cell) -> str:
    """Return the models, or kinds of agent, in the funders' seats of a cell."""
    seats = cell.description.seats
    return " + ".join(dict.fromkeys(seat.model or seat.kind for seat in seats if seat.role == seats[0].role))


def _read_cells(runs: Sequence[Run], sample: EpisodeSample) -> list[_CellRows]:
    """Return the episodes' outcomes and the sums by round, for each cell of each run."""
    cells = [(run.id, index, cell) for run in runs for index, cell in enumerate(run.manifest.cells)]
    counts = np.array([len(run.manifest.cells) for run in runs])
    places = pa.table({"run": [run.id for run in runs], "first": counts.cumsum() - counts})
    with Reader(runs) as reader:
        steps = to_numpy(reader.sql(_SUMS_BY_ROUND, places=places))
    parts, none = [], np.zeros(0, int)
    settings = differing_settings([cell for *_, cell in cells], with_params=False)
    answers = [{"params.answer": cell.scenario.params.get("answer")} for *_, cell in cells if cell.scenario]
    if any(answer != answers[0] for answer in answers):
        settings = [answer | own for answer, own in zip(answers, settings, strict=True)]
    ends = {outcome.name: outcome.values for outcome in sample.outcomes} | {
        "valid": sample.valid,
        "draw_key": sample.draw_keys,
    }
    steps_of, ends_of = grouped(steps["cell"]), grouped(sample.cells)
    for place, (run, index, cell) in enumerate(cells):
        assert cell.scenario and cell.description.horizon
        mine, sums = steps_of.get(place, none), np.zeros((cell.description.horizon, 6))
        columns = [steps[name][mine] for name in ("intent", "squares", "intents", "withdrawn", "committed", "running")]
        sums[steps["turn"][mine] - 1] = np.nan_to_num(np.column_stack(columns))
        own = take(ends, ends_of.get(place, none))
        parts.append(
            _CellRows(run, index, cell, cell.scenario.world, cell.scenario.mechanism, settings[place], own, sums)
        )
    return parts


def _mean(values: Sequence[float] | Array) -> float:
    known = np.asarray(values, float)[~np.isnan(values)]
    return float(known.mean()) if len(known) else np.nan


def _measures(parts: list[_CellRows]) -> MechanismMeasures:
    def column(name: str) -> Array:
        return np.concatenate([part.ends[name][part.ends["valid"]] for part in parts])

    success, world, mechanism = column("success") == 1, parts[0].world, parts[0].mechanism
    invalid = sum(len(part.ends["valid"]) for part in parts) - len(success)
    sums = np.zeros((max(len(part.sums) for part in parts), 6))
    for part in parts:
        sums[: len(part.sums)] += part.sums
    intent, squares, intents, withdrawn = sums[:, :4].cumsum(axis=0).T
    mean, freedom = ratio(intent, intents), len(np.unique(column("draw_key"))) - 1
    deviation = np.sqrt(np.maximum(ratio(squares, intents) - mean**2, 0))
    margin = deviation * (student(freedom) / freedom**0.5 if freedom > 0 else np.nan)
    trajectory = Trajectory(mean, ratio(withdrawn, sums[0, 5]), ratio(*sums[:, 4:].T), margin)
    runs = dict.fromkeys(part.run for part in parts)
    return MechanismMeasures(
        world,
        mechanism,
        " and ".join(dict.fromkeys(funders_of(part.cell) for part in parts)),
        parts[0].settings,
        Rate.pooled(success, column("draw_key"), invalid),
        **{name: _mean(column(name)) for name in _MEANS},
        launch_round=_mean(column("launch_round")[success]) if world == "crowdfunding" else np.nan,
        trajectory=trajectory,
        published=PUBLISHED.get((world, mechanism)),
        stored_in=[EpisodeLink(run, tuple(part.index for part in parts if part.run == run)) for run in runs],
    )


def _score(parts: list[_CellRows], cells: list[MechanismMeasures]) -> Score:
    key = parts[0].mechanism, parts[0].settings
    worlds = [cell for cell in cells if (cell.mechanism, cell.settings) == key and cell.success.episodes]
    by_model: dict[str, dict[str, list[_CellRows]]] = {}
    for part in parts:
        if part.ends["valid"].any():
            by_model.setdefault(funders_of(part.cell), {}).setdefault(part.world, []).append(part)
    welfare = [_mean([_measures(rows).welfare_realization for rows in model.values()]) for model in by_model.values()]
    return Score(
        *key,
        _mean([cell.welfare_realization for cell in worlds]),
        _mean([cell.success.rate or 0 for cell in worlds]),
        _mean([cell.central_payoff for cell in worlds]),
        1 - float(np.std(welfare)) if len(welfare) > 1 else None,
        min((cell.welfare_realization for cell in worlds), default=np.nan),
        _mean([cell.early_participation for cell in worlds]),
    )
