"""The funding measures of stored runs: by world and mechanism, round by round, and as a scorecard."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from finsoc_engine.arrays import Array, Rows, grouped, ratio, take
from finsoc_engine.errors import InputError
from finsoc_engine.worlds.funding.params import MAX_ROUNDS
from finsoc_replays.stats.intervals import Rate
from finsoc_replays.store import Cell, Reader, Run
from finsoc_replays.store.columns import to_numpy
from finsoc_replays.studies.fragility.published import PUBLISHED, Published

_MEANS = ("welfare_realization", "exit_rate", "central_payoff", "early_participation", "defensive_intent")


@dataclass(frozen=True)
class Trajectory:
    """By round. An ended episode carries its last `intent` and `withdrawn` on; `committed` is of those running."""

    intent: Array
    withdrawn: Array
    committed: Array


@dataclass(frozen=True)
class Measured:
    world: str
    mechanism: str
    agents: str
    success: Rate
    welfare_realization: float
    exit_rate: float
    central_payoff: float
    early_participation: float
    defensive_intent: float
    launch_round: float  # over launches
    trajectory: Trajectory
    published: Published | None


@dataclass(frozen=True)
class Score:
    """Worlds weigh alike. `consistency` needs two models or more."""

    mechanism: str
    welfare: float
    success: float
    central_payoff: float
    consistency: float | None
    weakest_world: float
    early_participation: float


@dataclass(frozen=True)
class _Piece:
    cell: Cell
    world: str
    mechanism: str
    ends: Rows
    sums: Array  # (rounds, [intent, its count, withdrawn, committed, running])


def measure(runs: Sequence[Run]) -> tuple[list[Measured], list[Score], bool]:
    """Return the measures by world and mechanism, each mechanism's score, and whether any rule agents played."""
    pieces = _pieces(runs)
    keys = dict.fromkeys((piece.world, piece.mechanism) for piece in pieces)
    cells = [_measured([piece for piece in pieces if (piece.world, piece.mechanism) == key]) for key in keys]
    scorecard = [_score(name, cells, pieces) for name in dict.fromkeys(cell.mechanism for cell in cells)]
    fitted = any(_funders(piece.cell) == "rule" for piece in pieces)
    return cells, scorecard, fitted


def _funders(cell: Cell) -> str:
    seats = cell.description.seats
    return " + ".join(dict.fromkeys(seat.model or seat.kind for seat in seats if seat.role == seats[0].role))


def _pieces(runs: Sequence[Run]) -> list[_Piece]:
    """One for each cell of each run."""
    for run in runs:
        if not all(cell.scenario and (cell.scenario.world, "none") in PUBLISHED for cell in run.manifest.cells):
            raise InputError(f"Run {run.id} has no scorecard: that is for bank-run, rollover and crowdfunding.")
        if not all(1 <= (cell.description.horizon or 0) <= MAX_ROUNDS for cell in run.manifest.cells):
            raise InputError(f"The manifest of run {run.id} is damaged: it must name 1 to {MAX_ROUNDS:,} rounds.")
        if run.manifest.kind == "fork":
            raise InputError(f"Run {run.id} is a fork, so its outcome is no score of a mechanism.")
    with Reader(runs) as reader:
        cells = [(run.manifest, cell) for run in reader.runs for cell in run.manifest.cells]
        counts = np.array([len(run.manifest.cells) for run in reader.runs])
        places = pa.table({"run": [run.id for run in reader.runs], "first": counts.cumsum() - counts})
        ends = to_numpy(
            reader.sql(
                """
                SELECT status = 'complete' AS valid,
                    * EXCLUDE (run, swept) REPLACE (first + cell AS cell, coalesce(success, false) AS success)
                FROM episodes JOIN places USING (run) WHERE status IN ('complete', 'invalid')
            """,
                places=places,
            )
        )
        # Each value holds from its round until the episode's next, so sums of changes give the carried totals.
        steps = to_numpy(
            reader.sql("""
                SELECT cell, turn, sum(intent - earlier_intent) AS intent, count(*) FILTER (first_intent) AS intents,
                    sum(outflow) AS withdrawn, sum(committed) AS committed, count(*) AS running
                FROM (
                    SELECT first + cell AS cell, turn, intent, outflow, committed,
                        lag(intent IGNORE NULLS) OVER (PARTITION BY first, episode ORDER BY turn) AS before,
                        coalesce(before, 0) AS earlier_intent, intent IS NOT NULL AND before IS NULL AS first_intent
                    FROM turns JOIN (SELECT run, episode, cell FROM episodes WHERE status = 'complete')
                    USING (run, episode) JOIN places USING (run)
                ) GROUP BY ALL
            """)
        )
    pieces, none = [], np.zeros(0, int)
    steps_of, ends_of = grouped(steps["cell"]), grouped(ends["cell"])
    for place, (manifest, cell) in enumerate(cells):
        assert cell.scenario and cell.description.horizon
        mine, sums = steps_of.get(place, none), np.zeros((cell.description.horizon, 5))
        columns = [steps[name][mine] for name in ("intent", "intents", "withdrawn", "committed", "running")]
        sums[steps["turn"][mine] - 1] = np.nan_to_num(np.column_stack(columns))
        own = take(ends, ends_of.get(place, none))
        own["draw_key"] = manifest.draw_keys(own["episode"])
        pieces.append(_Piece(cell, cell.scenario.world, cell.scenario.mechanism, own, sums))
    return pieces


def _mean(values: Sequence[float] | Array) -> float:
    known = np.asarray(values, float)[~np.isnan(values)]
    return float(known.mean()) if len(known) else np.nan


def _measured(pieces: list[_Piece]) -> Measured:
    def column(name: str) -> Array:
        return np.concatenate([piece.ends[name][piece.ends["valid"].astype(bool)] for piece in pieces])

    success, world, mechanism = column("success").astype(bool), pieces[0].world, pieces[0].mechanism
    invalid = sum(len(piece.ends["valid"]) for piece in pieces) - len(success)
    sums = np.zeros((max(len(piece.sums) for piece in pieces), 5))
    for piece in pieces:
        sums[: len(piece.sums)] += piece.sums
    intent, intents, withdrawn = sums[:, :3].cumsum(axis=0).T
    trajectory = Trajectory(ratio(intent, intents), ratio(withdrawn, np.array(len(success))), ratio(*sums[:, 3:].T))
    return Measured(
        world,
        mechanism,
        " and ".join(dict.fromkeys(_funders(piece.cell) for piece in pieces)),
        Rate.pooled(success, column("draw_key"), invalid),
        **{name: _mean(column(name)) for name in _MEANS},
        launch_round=_mean(column("launch_round")[success]) if world == "crowdfunding" else np.nan,
        trajectory=trajectory,
        published=PUBLISHED.get((world, mechanism)),
    )


def _score(mechanism: str, cells: list[Measured], pieces: list[_Piece]) -> Score:
    worlds = [cell for cell in cells if cell.mechanism == mechanism and cell.success.episodes]
    by_model: dict[str, dict[str, list[_Piece]]] = {}
    for piece in pieces:
        if piece.mechanism == mechanism and piece.ends["valid"].any():
            by_model.setdefault(_funders(piece.cell), {}).setdefault(piece.world, []).append(piece)
    welfare = [_mean([_measured(one).welfare_realization for one in each.values()]) for each in by_model.values()]
    return Score(
        mechanism,
        _mean([cell.welfare_realization for cell in worlds]),
        _mean([cell.success.rate or 0 for cell in worlds]),
        _mean([cell.central_payoff for cell in worlds]),
        1 - float(np.std(welfare)) if len(welfare) > 1 else None,
        min((cell.welfare_realization for cell in worlds), default=np.nan),
        _mean([cell.early_participation for cell in worlds]),
    )
