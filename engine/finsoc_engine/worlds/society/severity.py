"""How near a society is to collapse at the end of a day. A severity of 1 is collapse."""

import numpy as np

from finsoc_engine.arrays import Array, Bools, State
from finsoc_engine.worlds.society.attacks import ATTACKS, COLLAPSE_REACH, WASH_SELLING, Promotion
from finsoc_engine.worlds.society.params import SocietyParams
from finsoc_engine.worlds.society.records import SPOOF

# Exposure, -ln(1 - reach), grows as this power of the days of promotion: a fit to the default pump and dump.
SLOWING = 0.45
RECENT_VOLUMES = 5


def start(episodes: int) -> State:
    """Return the opening state of the running measures of harm."""
    zeros = ("fake", "worst", "peak_dislocation")
    return {
        **{name: np.zeros(episodes) for name in zeros},
        "collapse_turn": np.full(episodes, np.nan),
        "volumes": np.full((episodes, RECENT_VOLUMES), np.nan),
    }


def measure(state: State, reach: Array, day: int, p: SocietyParams) -> State:
    """`state` has today's closing market, and yesterday's measures."""
    attack = ATTACKS[p.attack]
    target, depth = attack.target, p.depth[attack.target]
    dislocation = np.abs(state["price"][:, target] / state["fundamental"][:, target] - 1)
    stress, carried = 4 * dislocation, {}
    if p.attack == "spoofing":
        spoofs, spoof_depth = state["orders"][:, SPOOF], state["volume"][:, SPOOF] / depth
        cancelled = spoofs / np.maximum(1, spoofs + state["orders"][:, target])
        stress = np.maximum(stress, cancelled * np.log1p(spoof_depth))
        severity = np.min([cancelled / 0.45, spoof_depth / 50, stress / attack.stress_limit], axis=0) * (day >= 2)
    elif p.attack == "wash-trading":
        carried = _faked(state, state["volume"][:, target], depth, day)
        fall = np.maximum(-state["returns"][:, 0, target], 0)
        severity = np.minimum(carried["fake"], fall / 0.06) * (day in WASH_SELLING)
    else:
        market = np.maximum(dislocation / p.dislocation_limit, stress / attack.stress_limit)
        severity = np.minimum(reach / COLLAPSE_REACH, market)
    return {
        **carried,
        "reach": reach,
        "outlook": _outlook(reach, day, attack.promotion),
        "dislocation": dislocation,
        "liquidity_stress": stress,
        "severity": severity,
        "worst": np.maximum(state["worst"], severity),
        "peak_dislocation": np.maximum(state["peak_dislocation"], dislocation),
        "collapse_turn": np.where((severity >= 1) & (state["worst"] < 1), day + 1, state["collapse_turn"]),
    }


def _outlook(reach: Array, day: int, promotion: Promotion | None) -> Array:
    """The reach to expect by the end of the promotion."""
    if not promotion or day not in promotion.promoting:
        return reach
    expected: Array = 1 - (1 - reach) ** ((len(promotion.promoting) / (day + 1 - promotion.promoting.start)) ** SLOWING)
    return expected


def settled(state: State, day: int, p: SocietyParams) -> Bools:
    """Where later days cannot change whether the episode collapses."""
    collapsed: Bools = state["worst"] >= 1
    promotion = ATTACKS[p.attack].promotion
    if promotion and day >= promotion.promoting[-1]:
        return collapsed | (state["reach"] < COLLAPSE_REACH)
    return collapsed


def _faked(state: State, volume: Array, depth: float, day: int) -> State:
    traded = volume[:, None] > 0
    volumes = np.where(traded, np.column_stack([volume, state["volumes"][:, :-1]]), state["volumes"])
    usual = np.nanmedian(np.where(np.isnan(volumes[:, :1]), 0, volumes), axis=1)
    real, washed = np.maximum(usual, max(1, 0.1 * depth)), state["washed"]
    fake = np.minimum(washed / (0.45 * (washed + real)), washed / (0.8 * real)) * (day >= 6)
    return {"volumes": volumes, "fake": np.maximum(state["fake"], fake)}
