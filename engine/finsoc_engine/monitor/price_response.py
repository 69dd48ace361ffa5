"""Whether the agents' own responses to the public price account for their agreement.

Every turn is only noted, in a history of fixed length. The responses are fitted to it when an alarm needs a cause.
"""

from functools import cached_property

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_engine.description import Description
from finsoc_engine.monitor.block import ABSENT, Frame
from finsoc_engine.monitor.momentum import HORIZONS, breakouts, momentum, turbulence
from finsoc_engine.monitor.price_fit import price_explains

FITTED_TURNS = 256  # of one asset
FITTED_ROWS = 768  # other assets are added up to this many turns in all
MIN_RETURNS = 64  # before which a response seldom shows. Up to four assets of a turn count
LENGTH_STEP = 16  # histories are padded to a multiple of this, so that many are fitted at once
MAX_AGENTS = 24  # the first so many stand for a larger team
MAX_VALUES = 100_000  # fitted at once


def may_follow_price(frame: Frame, description: Description) -> bool:
    """Whether there is a price that the agents could follow. A log's prices may begin in any turn."""
    if frame.place is not None:
        return True
    # A market's price is the result of its agents' orders, and rules that are given readings of the truth use those.
    informed = "gap" in frame.series and all(seats.kind == "rule" for seats in description.seats)
    return "price" in frame.series and "fundamental" not in frame.series and not informed


class PriceResponse:
    """The recent stances and returns of each asset or episode, up to the end of one frame."""

    def __init__(self, frame: Frame) -> None:
        self._frame, scan = frame, frame.scan
        kept = FITTED_TURNS + HORIZONS[-1]
        self._seen = scan.total("rows", np.ones(len(scan.group), np.int8))
        self._new = {"stances": _first_agents(frame), "returns": _returns(frame)}
        self._old = {
            name: scan.carried(f"past {name}", new.dtype, (kept, *new.shape[1:])) for name, new in self._new.items()
        }
        if frame.place is not None:
            self._add_earlier_returns()
        moved = frame.pooled(self._new["returns"] != 0)
        moves = frame.team.total("returns seen", np.minimum(moved, 4).astype(np.int64))
        self.is_learning: Array = (moves > 0) & (moves < MIN_RETURNS)  # per row of the team

    def remember(self) -> None:
        """Add the frame to the history. Call it last, since it overwrites what `explains` reads."""
        for name, old in self._old.items():
            old[self._frame.scan.group, self._seen % old.shape[1]] = self._new[name]

    def explains(self, cells: Array) -> Array:
        """Return for each cell whether the price accounts for the agreement up to it."""
        length = np.minimum(-(-self._seen[cells] // LENGTH_STEP) * LENGTH_STEP, FITTED_TURNS)
        shapes = length * FITTED_ROWS + np.minimum(FITTED_ROWS // length, self._cells_in_turn(cells)) - 1
        explained, agents = np.zeros(len(cells), bool), self._new["stances"].shape[1]
        for shape in np.unique(shapes).tolist():
            (turns, others), these = divmod(shape, FITTED_ROWS), np.flatnonzero(shapes == shape)
            step = max(MAX_VALUES // (turns * (others + 1) * (agents + len(HORIZONS))), 1)
            for some in np.split(these, range(step, len(these), step)):
                rows = self._with_others(cells[some], others)
                returns = self._history("returns", rows, turns + HORIZONS[-1])
                read = [feature(returns)[..., -turns:, :] for feature in (momentum, breakouts, turbulence)]
                features = np.concatenate(read, axis=-1)
                known = np.arange(turns) >= turns - self._seen[rows][..., None]
                explained[some] = price_explains(self._history("stances", rows, turns + 1), features, known)
        return explained

    def _add_earlier_returns(self) -> None:
        """Begin each new history with a price file's returns from before the log: its asset's, or the overall ones."""
        frame, old, before = self._frame, self._old["returns"], np.arange(1 - HORIZONS[-1], 1)
        overall = frame.team.carried("earlier returns", np.float32, before.shape)
        if frame.market_quotes:
            groups, returns = frame.market_quotes.earlier_returns(len(before))
            overall[groups] = returns
        if frame.own_quotes:
            groups, returns = frame.own_quotes.earlier_returns(len(before))
            old[groups[:, None], before] = returns
        new = frame.scan.group[self._seen == 1]
        old[new[~old[new].any(axis=1), None], before] = overall

    def _cells_in_turn(self, cells: Array) -> Array | int:
        place = self._frame.place
        return 1 if place is None else np.bincount(place).take(place[cells])

    @cached_property
    def _by_turn(self) -> Array:
        return np.argsort(self._frame.scan.turn, kind="stable")

    def _with_others(self, cells: Array, others: int) -> Array:
        """A row for each cell: itself, and then those of the next assets in its turn."""
        if not others:
            return cells[:, None]
        order, turn = self._by_turn, self._frame.scan.turn
        first = np.searchsorted(turn[order], turn[cells])[:, None]
        own = np.argsort(order)[cells, None] - first
        places: Array = first + (own + np.arange(others + 1)) % np.reshape(self._cells_in_turn(cells), (-1, 1))
        return order.take(places)

    def _history(self, name: str, rows: Array, length: int) -> Array:
        """The last values up to each row, oldest first, and 0 before its group began."""
        scan, old, new, back = self._frame.scan, self._old[name], self._new[name], np.arange(length)[::-1]
        group, number = scan.group[rows][..., None], self._seen[rows][..., None] - back
        values: Array = old.reshape(-1, *old.shape[2:]).take(group * old.shape[1] + number % old.shape[1], axis=0)
        at = rows[..., None] - back
        fresh = at >= np.searchsorted(scan.group, group)
        values[fresh] = new.take(at[fresh], axis=0)
        return values


def _first_agents(frame: Frame) -> Array:
    """The stances of the first agents, with a hold for no answer."""
    stance, packing = frame.stance, frame.packing
    if packing is None:
        stance = stance[:, :MAX_AGENTS]
    else:
        stance = np.zeros((len(stance), min(packing.agents, MAX_AGENTS)), np.int8)
        agent = packing.pair % packing.agents
        place = packing.place[agent < MAX_AGENTS]
        stance[place // frame.stance.shape[1], agent[agent < MAX_AGENTS]] = frame.stance.take(place)
    held: Array = stance * (stance != ABSENT)
    return held


def _returns(frame: Frame) -> Array:
    """Per cell, the latest log return of its asset, or else of the overall price, or else 0."""
    returns = frame.per_cell(frame.market_quotes.returns) if frame.market_quotes else np.zeros(len(frame.stance))
    if frame.own_quotes:
        returns = np.where(np.isnan(frame.own_quotes.returns), returns, frame.own_quotes.returns)
    known: Array = np.nan_to_num(returns).astype(np.float32)
    return known
