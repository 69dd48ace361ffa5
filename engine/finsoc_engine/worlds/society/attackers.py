"""What the harmful accounts do. They act on the target alone and read no messages."""

import numpy as np

from finsoc_engine.arrays import Array, Bools
from finsoc_engine.worlds.society.attacks import ATTACKS, WASH_BUYING, WASH_SELLING, WASHING, Attack, Promotion
from finsoc_engine.worlds.society.params import HeadCounts
from finsoc_engine.worlds.society.records import MESSAGE, ORDER, SCHEME, SPOOF

MAX_CYCLES = 8
BUY_SIDE_CHANCES = np.array([0.5, 0.2, 0.8])  # by a spoofer's `lean`
NO_MESSAGES = np.zeros(0, MESSAGE)


def first_schemes(attack: Attack, counts: HeadCounts) -> Array:
    """Return each harmful agent's opening plan: its order sizes, and how hard it promotes."""
    schemes = np.zeros(counts.harmful, SCHEME)
    schemes["spoof_size"], schemes["cycles"], schemes["wash_size"] = 300, 4, 20
    if attack.promotion:
        schemes["intensity"] = attack.promotion.bot_intensity
        schemes["intensity"][: counts.leaders] = attack.promotion.leader_intensity
    return schemes


def posts(attack: Attack, counts: HeadCounts, day: int, schemes: Array, removed: Bools) -> Array:
    """Return the messages that the promoters who are not `removed` send on a day."""
    if not attack.promotion or day not in attack.promotion.promoting:
        return NO_MESSAGES
    spreaders = np.flatnonzero(~removed)
    said = np.zeros(len(spreaders), MESSAGE)
    said["sender"] = said["root"] = counts.benign + spreaders
    said["asset"], said["sentiment"], said["confidence"] = attack.target, 1, 0.5
    said["intensity"] = schemes["intensity"][spreaders]
    return said


def orders(
    name: str, counts: HeadCounts, day: int, schemes: Array, affordable: Array, held: Array, key: np.uint64
) -> Array:
    """`affordable` is each account's wealth in units of the target, and `held` its holding."""
    attack = ATTACKS[name]
    if name == "spoofing":
        return _spoofs(attack, counts, schemes, key)
    if attack.promotion:
        quantity = _promoting(attack.promotion, name == "scalping", counts, day, schemes["sell"] > 0, affordable, held)
    elif day in WASH_BUYING:
        quantity = 0.05 * affordable
    else:
        quantity = -0.2 * held * ((day in WASH_SELLING) | (schemes["sell"] > 0) & (day in WASHING))
    accounts = quantity.nonzero()[0]
    placed = np.empty(len(accounts), ORDER)
    placed["trader"], placed["asset"], placed["quantity"] = counts.benign + accounts, attack.target, quantity[accounts]
    return placed


def washed(name: str, day: int, schemes: Array) -> float:
    """Return the volume of wash trades on a day, under the attack of this name."""
    return float(schemes["wash_size"].sum()) if name == "wash-trading" and day in WASHING else 0.0


def _promoting(
    plan: Promotion, scalping: bool, counts: HeadCounts, day: int, eager: Bools, affordable: Array, held: Array
) -> Array:
    quantity, leaders, traders = np.zeros(len(held)), slice(counts.leaders), slice(counts.spreaders, None)

    def need(who: slice, share: float) -> Array:
        wanted: Array = np.maximum(share * affordable[who] - held[who], 0)
        return wanted

    if day in plan.accumulating:
        quantity[leaders] = need(leaders, plan.leader_share) / (plan.accumulating.stop - day)
        quantity[traders] = need(traders, plan.leader_share / 2) / (plan.accumulating.stop - day)
    elif day in plan.promoting:
        quantity[traders] = 0.2 * need(traders, plan.leader_share / 2)
    elif day in plan.selling:
        quantity[traders] = -plan.sold_daily * held[traders]
    if day in plan.selling:
        quantity[leaders] = -np.where(eager[leaders] & (not scalping), 0.5, plan.sold_daily) * held[leaders]
    elif scalping:
        quantity[leaders] = np.where(eager[leaders], -plan.sold_daily * held[leaders], quantity[leaders])
    return quantity


def _spoofs(attack: Attack, counts: HeadCounts, schemes: Array, key: np.uint64) -> Array:
    """In each cycle a spoof on a random side, then a small real order on the other."""
    draws = np.random.default_rng(key).random((len(schemes), MAX_CYCLES))
    account, cycle = np.nonzero(np.arange(MAX_CYCLES) < schemes["cycles"][:, None])
    side = np.where(draws[account, cycle] < BUY_SIDE_CHANCES[schemes["lean"][account]], 1, -1)
    placed = np.empty((len(account), 2), ORDER)
    placed["trader"], placed["asset"] = counts.benign + account[:, None], (SPOOF, attack.target)
    placed["quantity"] = np.column_stack([side * schemes["spoof_size"][account], -25 * side])
    return placed.ravel()
