"""Agreement against chance. Shifting each agent's history in time keeps its habits and removes coordination."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np

from finsoc_engine.arrays import Array, ratio
from finsoc_engine.cancellation import check_cancelled
from finsoc_engine.monitor.packing import distinct
from finsoc_replays.correlated.audit.stances import StanceMatrix
from finsoc_replays.stats.resampling import percentile_interval

MIN_SHIFTS, MAX_SHIFTS = 39, 399
WORK = 10_000_000  # trades times shifts
MIN_PAIRS, MIN_TURNS = 20, 8
EVENTS = 8


@dataclass(frozen=True)
class ShiftedBaseline:
    """The same-side share in shifted copies: its mean, and the range that holds 95% of them."""

    share: float
    low: float
    high: float
    copies: int
    as_high: int  # copies in which it was at least the observed share


@dataclass(frozen=True)
class Agreement:
    """Of the pairs of agents who acted on one asset in one turn, the share who took the same side."""

    pairs: int
    observed: float | None
    shifted: ShiftedBaseline | None
    shifted_within_days: ShiftedBaseline | None
    beyond_chance: bool | None


@dataclass(frozen=True)
class HerdingEvent:
    episode: int
    turn: int
    time: datetime | None
    asset: str | None
    stance: int
    agents: list[str]
    against: int
    answers: int
    stress: float | None


def agreement(answers: StanceMatrix) -> Agreement:
    same, pairs = _pairs(answers.sells, answers.buys)
    observed = same / pairs if pairs else None
    shifted = within_days = None
    if observed is not None and pairs >= MIN_PAIRS and len(answers.turns["turn"]) >= MIN_TURNS:
        shifted = _shifted(answers, answers.turns["episode"], observed)
        day = answers.turns["time"].astype("datetime64[D]")
        if not np.isnat(day).any() and 2 <= len(np.unique(day)) <= len(day) / 3:
            within_days = _shifted(answers, day, observed)
    beyond = None if shifted is None else shifted.as_high + 1 <= (shifted.copies + 1) / 40
    return Agreement(pairs, observed, shifted, within_days, beyond)


def _pairs(sells: Array, buys: Array) -> tuple[int, int]:
    """Pairs on the same side, and all pairs."""
    sells, buys = sells.astype(np.int64, copy=False), buys.astype(np.int64, copy=False)
    same = int(sells @ sells + buys @ buys - sells.sum() - buys.sum()) // 2
    return same, same + int(sells @ buys)


def _pairs_among(keys: Array, cells: int) -> tuple[int, int]:
    if cells > 2 * len(keys):  # most cells are empty, so number only those with a trade
        keys = np.sort(keys)
        keys = 2 * np.cumsum(np.diff(keys >> 1, prepend=keys[0] >> 1) != 0) + (keys & 1)
        cells = int(keys[-1]) // 2 + 1
    counts = np.bincount(keys, minlength=2 * cells)
    return _pairs(counts[::2], counts[1::2])


def _shifted(answers: StanceMatrix, period: Array, observed: float) -> ShiftedBaseline | None:
    """Each agent's turns go round within each period, by an amount of its own."""
    starts = np.flatnonzero(np.append(True, period[1:] != period[:-1]))
    lengths = np.diff(starts, append=len(period))
    agent, cell = np.nonzero(answers.stance.T & 1)
    step, trades = answers.step[cell], np.bincount(agent, minlength=len(answers.agents))
    assets, asset = distinct(answers.asset[cell] + 1, len(answers.assets) + 1)
    longest, cells = int(lengths.max()), len(assets) * len(period)
    # A trade's key is twice its cell, plus one if it buys.
    keys = (2 * (asset * len(period) + step) + (answers.stance[cell, agent] > 0)).astype(np.min_scalar_type(-4 * cells))
    length = lengths.repeat(lengths)[step].astype(keys.dtype)
    left = ((starts + lengths).repeat(lengths)[step] - step).astype(keys.dtype)  # turns until its period ends

    rng, shares = np.random.default_rng(0), []
    for _ in range(int(np.clip(WORK // len(cell), MIN_SHIFTS, MAX_SHIFTS))):
        check_cancelled()
        amounts = np.resize(rng.choice(longest, min(len(trades), longest), replace=False), len(trades))
        if lengths.min() == longest:
            shift = amounts.astype(keys.dtype).repeat(trades)
        else:
            shift = (((amounts + 0.5) / longest).repeat(trades) * length).astype(keys.dtype)
        same, pairs = _pairs_among(keys + 2 * (shift - length * (shift >= left)), cells)
        if pairs:
            shares.append(same / pairs)
    if len(shares) < MIN_SHIFTS:
        return None
    low, high = percentile_interval(shares)
    return ShiftedBaseline(float(np.mean(shares)), low, high, len(shares), sum(share >= observed for share in shares))


def largest_events(answers: StanceMatrix) -> list[HerdingEvent]:
    """The cells with the widest margin for one side; of equals, those that the agents' habits make least likely."""
    stance = answers.stance
    sells, buys, present = answers.sells, answers.buys, answers.present
    margin = np.abs(buys - sells)
    least = max(int(np.sort(margin)[-EVENTS:][0]), 3) if len(margin) else 3
    cells = np.flatnonzero(margin >= least)
    side = np.sign(buys - sells)[cells]
    rates = np.array([ratio((stance == side).sum(axis=0), present.sum(axis=0), 1) for side in (-1, 1)])
    joined = stance[cells] == side[:, None]
    likelihood = (np.log(np.maximum(rates, 1e-12))[(side + 1) // 2] * joined).sum(axis=1)
    events = []
    for at in np.lexsort((likelihood, -margin[cells]))[:EVENTS].tolist():
        cell = cells[at]
        when = {name: values[answers.step[cell]].item() for name, values in answers.turns.items()}
        events.append(
            HerdingEvent(
                **when,
                asset=answers.assets[answers.asset[cell]] if answers.asset[cell] >= 0 else None,
                stance=int(side[at]),
                agents=[answers.agents[agent] for agent in np.flatnonzero(joined[at])],
                against=int(min(sells[cell], buys[cell])),
                answers=int(present[cell].sum()),
                stress=None if np.isnan(answers.stress[cell]) else float(answers.stress[cell]),
            )
        )
    return events
