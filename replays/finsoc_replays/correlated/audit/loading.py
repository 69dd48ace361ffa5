"""Reading what an audit needs from a stored run."""

import numpy as np

from finsoc_engine.arrays import Array, Rows, take
from finsoc_engine.description import Description
from finsoc_engine.monitor import ABSENT
from finsoc_engine.monitor.packing import distinct, opening_turns, stance_grid
from finsoc_engine.schema import DecisionStatus
from finsoc_replays.correlated.audit.holdings import holdings_record
from finsoc_replays.correlated.audit.stances import StanceMatrix
from finsoc_replays.logs.veto import BLOCKING_KINDS, BLOCKING_LEVEL, EXIT_TRADES
from finsoc_replays.store import KNOWN, Reader, Run, Selection, at_least, at_most, select
from finsoc_replays.store.columns import to_numpy

MAX_AGENTS = 200  # compared pair by pair
MAX_TURNS = 500_000
MAX_ANSWERS = 4_000_000  # cells times agents


def signal_phase(description: Description) -> int | None:
    return next((place for place, phase in enumerate(description.phases) if phase.signals), None)


def team_of(description: Description) -> range:
    """The agents whose replies have a stance, or all where none has."""
    phase = signal_phase(description)
    roles = {seats.role for seats in description.seats} if phase is None else {description.phases[phase].role}
    first = min(map(description.first_agent, roles), default=0)
    return range(first, first + sum(seats.count for seats in description.seats if seats.role in roles))


def load(reader: Reader, run: Run, cell: int) -> StanceMatrix:
    """Read the stances of one set-up of a run, or of as much of it as the limits allow."""
    description, is_log = run.manifest.cells[cell].description, run.manifest.world is None
    team, phase, left_out = team_of(description), signal_phase(description), []
    # Every so many seats, so that each part of a mixed crowd is there.
    chosen = team[:: max(-(-len(team) // MAX_AGENTS), 1)]
    if len(chosen) < len(team):
        left_out.append(f"Compared: {len(chosen)} of the {len(team):,} agents, evenly spaced.")
    most = min(MAX_TURNS, MAX_ANSWERS // max(len(chosen), 1))
    turns = _turns(select(reader, "turns", asset=None).in_cell(cell), description, most, left_out)
    replies = _among(select(reader, "decisions", agent=chosen).in_cell(cell), turns)
    replies = replies.where(phase=-1 if phase is None else phase)
    # Only with several assets can the turns chosen hold too many decisions.
    if cut := len(description.assets) > 1 and replies.count() > MAX_ANSWERS:
        counts = to_numpy(replies.aggregate("turn", rows=("count",)))
        fitting = max(int((counts["rows"][::-1].cumsum() <= MAX_ANSWERS).sum()), 1)
        replies = replies.where(turn=at_least(counts["turn"][-fitting]))
        left_out.append(f"Compared: the latest {counts['rows'][-fitting:].sum():,} decisions.")
    rows = _read(replies.where(status=DecisionStatus.OK, stance=KNOWN), turns, "agent", "stance", "has conviction")
    rows["agent"], steps = (rows["agent"] - chosen.start) // chosen.step, len(turns["turn"])
    if is_log and steps and turns["turn"][0] == 1 and not cut:
        opening = opening_turns(rows["step"], rows["agent"], rows["stance"], steps, np.zeros(len(chosen), bool))
        if opening is not None and opening.any():
            rows = take(rows, np.flatnonzero(~opening[rows["step"]]))
            listed = ", ".join(map(str, turns["turn"][opening][:5].tolist()))
            left_out.append(f"Left out: turn {listed}, in which agents who had just begun were investing their cash.")

    width = len(description.assets) + 1
    keys, place = distinct(rows["step"] * width + rows["asset"] + 1, steps * width)
    if (first := len(keys) - MAX_ANSWERS * 5 // max(len(chosen), 1)) > 0:
        left_out.append(f"Compared: the latest {len(keys) - first:,} of {len(keys):,} pairs of turn and asset.")
        keys, rows = keys[first:], {name: values[place >= first] for name, values in rows.items()}
        place = place[place >= first] - first
    slot = place * len(chosen) + rows["agent"]
    stance = stance_grid(slot, rows["stance"].astype(np.int8), (len(keys), len(chosen)))
    sure, order = np.zeros(stance.shape, bool), None
    sure.reshape(-1)[slot[rows["has conviction"].astype(bool)]] = True
    if is_log:  # its rows are stored in the order of their times
        order = np.zeros(stance.shape, np.int32)
        order.reshape(-1)[slot] = np.arange(len(slot), dtype=np.int32)
    step, asset = np.divmod(keys, width)
    stress, market = turns.pop("stress")[step], turns.pop("price")
    price = market[step]
    if description.assets and len(keys):
        own = _read(_among(select(reader, "turns", asset=KNOWN), turns), turns, "stress", "price")
        price = _with_own(own, keys, width, stress, price)
    return StanceMatrix(
        agents=[description.agents[agent][0] for agent in chosen],
        team_size=len(team),
        assets=description.assets,
        turns=turns,
        step=step,
        asset=asset - 1,
        stress=stress,
        stance=stance,
        sure=sure & (stance != ABSENT),
        order=order,
        price=price,
        market=market,
        missing=_missing(_read(replies.where(status=DecisionStatus.FAILED), turns), keys, width),
        warned=_warned(
            select(reader, "alarms", episode=at_most(turns["episode"].max(initial=0))).in_cell(cell),
            turns,
            step,
            asset,
            (stance == 1).sum(axis=1) - (stance == -1).sum(axis=1),
        ),
        left_out=left_out,
        holdings=holdings_record(reader, description),
        splits=tuple((split["asset"], split["turn"]) for split in run.manifest.details.get("splits", ())),
    )


def _turns(rows: Selection, description: Description, most: int, left_out: list[str]) -> Rows:
    """The first episodes of a long run, or the latest turns of a long log."""
    priced = [series.name for series in description.series if series.name == series.label == "price"]
    turns = to_numpy(rows.read("episode", "turn", "time", "stress", *priced, order=["episode", "-turn"], limit=most))
    turns = take({"price": np.full(len(turns["turn"]), np.nan)} | turns, np.argsort(_key(turns), kind="stable"))
    if len(turns["turn"]) == most:
        episodes = len(np.unique(turns["episode"]))
        left_out.append(
            f"Compared: the {f'first {episodes:,} episodes' if episodes > 1 else f'latest {most:,} turns'}."
        )
    return turns


def _read(selection: Selection, turns: Rows, *columns: str) -> Rows:
    """The rows that lie in these turns, in their stored order, with `step`, `asset` and `columns`."""
    rows = to_numpy(selection.read("episode", "turn", "asset", *columns, fill={"asset": -1}))
    known, key = _key(turns), _key(rows)
    rows["step"] = np.minimum(np.searchsorted(known, key), len(known) - 1)
    kept = known[rows["step"]] == key
    return rows if kept.all() else take(rows, np.flatnonzero(kept))


def _key(rows: Rows) -> Array:
    key: Array = (rows["episode"].astype(np.int64) << 32) + rows["turn"]
    return key


def _among(rows: Selection, turns: Rows) -> Selection:
    if not len(turns["turn"]):
        return rows.where(turn=())
    return rows.where(episode=at_most(turns["episode"].max()), turn=range(turns["turn"].min(), turns["turn"].max() + 1))


def _with_own(own: Rows, keys: Array, width: int, stress: Array, market: Array) -> Array:
    """Put the assets' own stress in place, and return each cell's price."""
    key = own["step"] * width + own["asset"] + 1
    place = np.minimum(np.searchsorted(keys, key), len(keys) - 1)
    found, price = keys[place] == key, np.full(len(keys), np.nan)
    stress[place[found]], price[place[found]] = own["stress"][found], own["price"][found]
    # The overall price stands for a log's only asset, unless that has shown one of its own.
    sole = width == 2 and not (np.abs(price - market) > 0).any()
    return np.where(np.isnan(price) & (sole | (keys % width == 0)), market, price)


def _missing(failed: Rows, keys: Array, width: int) -> Array:
    """The cells with a failed reply. One that names no asset is missing on every asset."""
    own, everywhere = failed["step"] * width + failed["asset"] + 1, failed["step"][failed["asset"] < 0]
    missing: Array = np.isin(keys, own) | np.isin(keys // width, everywhere)
    return missing


def _warned(alarms: Selection, turns: Rows, step: Array, lane: Array, lean: Array) -> Array:
    """The cells in whose turn an alarm stood that blocks their trade, on their asset or on none.

    `lane` is the asset plus 1, and `lean` the buys less the sells.
    """
    warned = np.zeros(len(step), bool)
    for kind in BLOCKING_KINDS:
        columns = ("episode", "turn", "asset", "level", *(["side"] if kind == "crowding" else []))
        rows = to_numpy(alarms.where(kind=kind).read(*columns, fill={"asset": -1}))
        if not len(rows["turn"]):
            continue
        rows["exit"] = np.zeros(len(rows["turn"]), int)
        if "side" in rows:
            rows["exit"][:] = [EXIT_TRADES.get(side, 0) for side in rows["side"]]
        # Each row sets the level from its turn on. One that ends an alarm comes before one that starts the next.
        when, steps = np.searchsorted(_key(turns), _key(rows)), len(turns["turn"]) + 1
        rows["key"] = (rows["asset"].astype(np.int64) + 1) * steps + when
        rows = take(rows, np.lexsort((rows["level"], _key(rows), rows["key"])))
        for own in (lane, np.zeros_like(lane)):
            last = np.searchsorted(rows["key"], own * steps + step, "right") - 1
            same = (last >= 0) & (rows["asset"][last] + 1 == own) & (rows["episode"][last] == turns["episode"][step])
            warned |= same & (rows["level"][last] >= BLOCKING_LEVEL) & (rows["exit"][last] * lean <= 0)
    return warned
