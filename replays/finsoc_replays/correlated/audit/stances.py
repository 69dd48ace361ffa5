"""A run's stances, laid out for comparing its agents."""

from dataclasses import dataclass

import numpy as np

from finsoc_engine.arrays import Array, take
from finsoc_engine.description import Description
from finsoc_engine.monitor import ABSENT
from finsoc_engine.monitor.packing import distinct, opening_turns, stance_grid
from finsoc_engine.schema import DecisionStatus
from finsoc_replays.store import KNOWN, Reader, Run, Selection, at_most, select
from finsoc_replays.store.columns import to_numpy

MAX_AGENTS = 200  # compared pair by pair
MAX_TURNS = 500_000
MAX_ANSWERS = 4_000_000  # cells times agents


@dataclass(frozen=True)
class StanceMatrix:
    """A cell is one asset in one turn. Turns are numbered from 0 across the episodes, in `turns` and `step`."""

    agents: list[str]
    team_size: int
    assets: tuple[str, ...]
    turns: dict[str, Array]  # `episode`, `turn`, `time`
    step: Array  # per cell, rising
    asset: Array  # per cell; -1 for none
    stress: Array  # per cell
    stance: Array  # (cells, agents)
    sure: Array  # (cells, agents): a conviction came with the stance
    left_out: list[str]


def signal_phase(description: Description) -> int | None:
    return next((place for place, phase in enumerate(description.phases) if phase.signals), None)


def team_of(description: Description) -> range:
    """The agents whose replies have a stance, or all where none has."""
    phase = signal_phase(description)
    roles = {seats.role for seats in description.seats} if phase is None else {description.phases[phase].role}
    first = min(map(description.first_agent, roles), default=0)
    return range(first, first + sum(seats.count for seats in description.seats if seats.role in roles))


def load(reader: Reader, run: Run, cell: int) -> StanceMatrix:
    cells = run.manifest.cells
    description = cells[cell].description
    team, phase, left_out = team_of(description), signal_phase(description), []
    # Every so many seats, so that each part of a mixed crowd is there.
    chosen = team[:: max(-(-len(team) // MAX_AGENTS), 1)]
    if len(chosen) < len(team):
        left_out.append(f"Compared: {len(chosen)} of the {len(team):,} agents, evenly spaced.")
    turns = _turns(
        select(reader, "turns", asset=None).in_cell(cell), min(MAX_TURNS, MAX_ANSWERS // max(len(chosen), 1)), left_out
    )
    key = _key(turns)
    answered = select(reader, "decisions", status=DecisionStatus.OK, stance=KNOWN, agent=chosen).in_cell(cell)
    answered = _among(answered, turns).where(phase=-1 if phase is None else phase)
    # Only with several assets can the turns chosen hold too many decisions.
    order = ["-turn"] if len(description.assets) > 1 else []
    columns = "episode", "turn", "asset", "agent", "stance", "has conviction"
    rows = to_numpy(answered.read(*columns, fill={"asset": -1}, order=order, limit=MAX_ANSWERS))
    rows["agent"] = (rows["agent"] - chosen.start) // chosen.step
    if cut := len(rows["turn"]) == MAX_ANSWERS and len(description.assets) > 1:
        left_out.append(f"Compared: the latest {MAX_ANSWERS:,} decisions.")
    step = np.minimum(np.searchsorted(key, _key(rows)), len(key) - 1)
    kept = key[step] == _key(rows)
    if run.manifest.world is None and len(key) and turns["turn"][0] == 1 and not cut:
        opening = opening_turns(step, rows["agent"], rows["stance"], len(key), np.zeros(len(chosen), bool))
        if opening is not None and opening.any():
            kept &= ~opening[step]
            listed = ", ".join(map(str, turns["turn"][opening][:5].tolist()))
            left_out.append(f"Left out: turn {listed}, in which agents who had just begun were investing their cash.")
    step, rows = step[kept], {name: values[kept] for name, values in rows.items()}

    width = len(description.assets) + 1
    keys, place = distinct(step * width + rows["asset"] + 1, len(key) * width)
    if (first := len(keys) - MAX_ANSWERS * 5 // max(len(chosen), 1)) > 0:
        left_out.append(f"Compared: the latest {len(keys) - first:,} of {len(keys):,} pairs of turn and asset.")
        keys, rows = keys[first:], {name: values[place >= first] for name, values in rows.items()}
        place = place[place >= first] - first
    slot = place * len(chosen) + rows["agent"]
    stance = stance_grid(slot, rows["stance"].astype(np.int8), (len(keys), len(chosen)))
    sure = np.zeros(stance.shape, bool)
    sure.reshape(-1)[slot[rows["has conviction"].astype(bool)]] = True
    step, asset = np.divmod(keys, width)
    stress = turns.pop("stress")[step]
    if description.assets and len(keys):
        _own_stress(reader, turns, keys, width, stress)
    names = [description.agents[agent][0] for agent in chosen]
    sure &= stance != ABSENT
    return StanceMatrix(names, len(team), description.assets, turns, step, asset - 1, stress, stance, sure, left_out)


def _turns(rows: Selection, most: int, left_out: list[str]) -> dict[str, Array]:
    """The first episodes of a long run, or the latest turns of a long log."""
    turns = to_numpy(rows.read("episode", "turn", "time", "stress", order=["episode", "-turn"], limit=most))
    turns = take(turns, np.argsort(_key(turns), kind="stable"))
    if len(turns["turn"]) == most:
        episodes = len(np.unique(turns["episode"]))
        left_out.append(
            f"Compared: the {f'first {episodes:,} episodes' if episodes > 1 else f'latest {most:,} turns'}."
        )
    return turns


def _key(rows: dict[str, Array]) -> Array:
    key: Array = (rows["episode"].astype(np.int64) << 32) + rows["turn"]
    return key


def _among(rows: Selection, turns: dict[str, Array]) -> Selection:
    if not len(turns["turn"]):
        return rows.where(turn=())
    return rows.where(episode=at_most(turns["episode"].max()), turn=range(turns["turn"].min(), turns["turn"].max() + 1))


def _own_stress(reader: Reader, turns: dict[str, Array], keys: Array, width: int, stress: Array) -> None:
    own = to_numpy(_among(select(reader, "turns", asset=KNOWN), turns).read("turn", "asset", "stress"))
    key = (own["turn"].astype(np.int64) - turns["turn"][0]) * width + own["asset"] + 1
    place = np.minimum(np.searchsorted(keys, key), len(keys) - 1)
    found = keys[place] == key
    stress[place[found]] = own["stress"][found]
