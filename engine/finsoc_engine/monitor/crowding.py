"""The crowding alarm: under stress, the agents have the same main holding, or the same portfolio."""

from typing import NamedTuple

import numpy as np

from finsoc_engine.arrays import Array, ratio
from finsoc_engine.description import Description
from finsoc_engine.monitor.causes import HABIT, PRICE, UNEXPLAINED
from finsoc_engine.monitor.detector import Detector, Signals
from finsoc_engine.monitor.grouped_scan import GroupedScan
from finsoc_engine.monitor.holdings import CROWDING, Holdings
from finsoc_engine.monitor.interim import last_turn
from finsoc_engine.monitor.intervals import SIDES, WARNING, Detection, graded
from finsoc_engine.monitor.stress import DAY, HIGH_STRESS

SHARED = 0.8  # the part of the agents that a crowd must hold
FOLLOWING = 0.9  # in a crowded team, the least chance that an agent is with the crowd
MAX_DISTANCE = 0.4  # between portfolios that are alike, as a part of that between shuffled ones
MIN_SHUFFLED_DISTANCE = 0.04  # shuffling does not move equal weights apart
SAME_DISTANCE = 0.003  # alike even where the agents and assets are too few to beat shuffling
BEYOND_SHUFFLING = 5.3  # log likelihood ratios: about 200 to 1
BEYOND_CHANCE = 8.5  # and 5,000 to 1
USUAL_CHANCE, PRIOR_TURNS = 0.7, 10  # that an independent agent is on its favourite side, until its history tells
LEAST_CHANCE = 0.4  # a history of few changes may show less, by luck
MIN_RENEWAL = 0.04  # the chance in a turn that even a slow agent chooses its holding afresh
HABITUAL, MIN_HABIT_TURNS = 0.9, 8
UNBROKEN, MIN_UNBROKEN_SEATS = 0.98, 500  # a smaller crowd is a habit if it stood in this part of so many agents' turns
MIN_RESPONSE_SCORE, MIN_RESPONSE = 3.5, 0.3  # of net trades to the price: in standard deviations, and as a share
RESPONSE_TURNS = 5
CALM_AGAIN = 1.25  # stress below which an alarm ends
UNIT = 1 << 16  # sums are of whole numbers of this fraction, which is exact


class _Crowd(NamedTuple):
    """One kind of crowd, for each row of the holdings' scan or for each turn."""

    alike: Array
    habitual: Array  # they have usually been alike, over the turns in which they held anything
    was_habit: Array  # and for long enough, until just before this turn
    is_habit: Array  # or with this turn
    surprise: Array  # log likelihood ratio of this turn alone, against agents who choose afresh and independently
    renewal: Array  # the part of that which a turn adds, given how seldom the agents choose afresh
    parted: Array  # the evidence is dropped


class CrowdingDetector(Detector):
    """Warns of a crowd that was always there, or that is larger or lasts longer than luck would have it."""

    kind = "crowding"

    def applies(self, description: Description) -> bool:
        return CROWDING in description.series

    def detect(self, signals: Signals) -> Detection:
        if (held := signals.frame.holdings) is None or (interim := signals.interim) is None:
            return Detection(signals.frame.team, np.zeros(len(signals.frame.failed), np.int8), lambda *_: [])
        scan, place = held.scan, held.place
        is_whole = (scan.group == 0) & (held.assets.take(place) > 1)
        own, whole = _in_one_asset(signals, held, interim.days), _in_portfolios(signals, held, interim.days)
        crowd = _Crowd(
            *(np.where(is_whole, of_turn.take(place), of_row) for of_turn, of_row in zip(whole, own, strict=True))
        )
        side = np.where(is_whole, held.side.take(place), np.sign(held.holders[:, 1] - held.holders[:, 0]))
        of_turns = np.column_stack([held.agents, held.invested, held.assets, held.distance]).take(place, axis=0)
        facts = np.column_stack([side, is_whole, held.holders.max(axis=1), of_turns])
        earlier = last_turn(scan, "crowd", facts)
        was_whole, was_alike = earlier[:, 1] > 0, last_turn(scan, "alike", crowd.alike)

        # Turns that the log leaves out count as turns in which the crowd stayed and did not trade.
        missed = _missed_turns(signals, interim.days).take(place) * was_alike
        step, idle = crowd.surprise * crowd.renewal, _idleness(signals, held, crowd.alike, missed)
        stayed = missed * last_turn(scan, "evidence", step)
        lasting = scan.cusum("evidence", np.rint((step + stayed) * UNIT), crowd.parted) / UNIT
        evidence = np.column_stack([lasting + crowd.surprise - step, crowd.surprise + idle[0]])
        warns = (evidence.max(axis=1) >= BEYOND_CHANCE) | crowd.is_habit
        stress = _stress(signals, held, is_whole)
        lingers = warns & ~crowd.parted & ~(stress < CALM_AGAIN)
        level = graded(crowd.alike & (stress >= HIGH_STRESS), warns, lingers=lingers)
        follows = scan.previous("follows the price", _follows_price(signals, held).take(place), ~crowd.alike, False)

        # The holdings of the turn before are judged by the stress that they were carried through.
        evidence = last_turn(scan, "evidences", evidence) + np.column_stack([stayed, idle[1]])
        was_habit = np.where(was_whole, whole.was_habit.take(place), own.was_habit)
        between = np.where(was_whole, interim.portfolio_stress.take(place), interim.stress)
        # A crash in this very turn hit them too, and may have left too little of the asset to be a main holding.
        is_shock = ~(last_turn(scan, "own stress", stress) >= HIGH_STRESS)
        between = np.where(is_shock, np.fmax(between, stress), between)
        before = graded(was_alike & (between >= HIGH_STRESS), (evidence.max(axis=1) >= BEYOND_CHANCE) | was_habit)
        carried = before > np.maximum(level, 0)
        level, stress = np.where(carried, before, level), np.where(carried, between, stress)
        facts = np.where(carried[:, None], earlier, facts)
        habitual = np.where(carried, was_habit, crowd.habitual)
        cause = np.select([level < WARNING, habitual, follows], [0, HABIT, PRICE], UNEXPLAINED)

        def sentence(row: int) -> str:
            when = " between this turn and the last" if carried[row] else ""
            verdict = ("", ": they are usually alike", ": more than chance")[min(cause[row], PRICE)]
            what = _described(facts[row], carried[row])
            return f"With {signals.description.stress_word} {stress[row]:.1f}× normal{when}, {what}{verdict}."

        # An alarm is about one side.
        changed_sides = facts[:, 0] != last_turn(scan, "side", facts[:, 0])
        return Detection(scan, level, lambda rows, _: list(map(sentence, rows)), cause.take, changed_sides, facts[:, 0])


def _described(facts: Array, past: bool) -> str:
    side, is_whole, holders, agents, invested, assets = map(int, facts[:-1])
    if is_whole:
        portfolio = f"{SIDES[side + 1] or ''} portfolio (similarity {1 - facts[-1]:.2f} over {assets} assets)".lstrip()
        return f"{invested} of {agents} agents {'held' if past else 'hold'} much the same {portfolio}"
    what = f"{holders} of {agents} agents {'were' if past else 'are'} {SIDES[side + 1] or ''}"
    return f"{what} this asset as a main holding" if assets > 1 else what


def _missed_turns(signals: Signals, days: Array) -> Array:
    """Per turn: how many more would have come since the last, at the pace of the log so far."""
    team = signals.frame.team
    usual = (team.total("days between turns", days) - days) / np.maximum(team.turn - 1, 1) + 1
    missed: Array = np.maximum((days + 1) // usual - 1, 0).astype(np.int64)
    return missed


def _over_days(scan: GroupedScan, name: str, counts: Array, days: Array) -> Array:
    """Totals in which a row's counts stand for the days until the next too. Shaped (columns, 2, rows): before
    each row's own counts, and with them."""
    totals = scan.total(name, counts + last_turn(scan, name, counts) * days[:, None])
    return np.stack([(totals - counts).T, totals.T], axis=1)


def _in_one_asset(signals: Signals, held: Holdings, days: Array) -> _Crowd:
    """Most agents have one asset as a main holding, on one side. Where it is the only asset, any holding is one."""
    scan, place, team = held.scan, held.place, signals.frame.team
    agents, assets = held.agents.take(place), np.maximum(held.assets.take(place), 1)
    rows, side = np.arange(len(place)), held.holders.argmax(axis=1)
    holders = held.holders * (agents > 0)[:, None]
    share = ratio(holders[rows, side], agents, 0)
    shuffled = np.where(assets > 1, ratio(held.main_holdings[place, side], agents * assets, 0), LEAST_CHANCE)
    stands_out = agents * _log_ratio(share, share, shuffled) - np.log(assets) >= BEYOND_SHUFFLING
    alike = (share >= SHARED) & ((assets == 1) | (stands_out & (share > shuffled)))

    # What is usual is learnt only up to the turn before a crowd forms.
    counts = scan.total("holders", np.hstack([holders, held.joined * (agents > 0)[:, None]]))
    counts = np.column_stack([counts, team.total("agents with holdings", held.agents).take(place)])
    before = scan.previous("usual holders", counts, np.broadcast_to(~alike[:, None], counts.shape), 0)
    prior = PRIOR_TURNS * np.maximum(agents, 1)
    usual = (before[rows, side] + prior * np.where(assets > 1, shuffled, USUAL_CHANCE)) / (before[:, 4] + prior)
    chance = np.clip(np.maximum(usual, shuffled), 0.01, FOLLOWING)
    leaving = np.clip(ratio(before[rows, side + 2], before[rows, side] + prior), MIN_RENEWAL * (1 - chance), 1 - chance)
    places = assets * (1 + np.minimum(before[rows, 1 - side] / (before[rows, side] + prior), 1))  # for a crowd to form
    surprise = agents * _log_ratio(share, np.maximum(share, FOLLOWING), chance) - np.log(places)

    active = (held.agents > 0) & (held.invested > 0)
    turns, seats = _over_days(team, "invested", np.column_stack([active, active * held.ever_invested]), days)[
        ..., place
    ]
    members, stood = _over_days(scan, "with the crowd", np.column_stack([holders[rows, side], alike]), days.take(place))
    # Among several assets, independent agents have no one favourite, so less is enough.
    habitual = members >= np.where([last_turn(scan, "assets", assets) > 1, assets > 1], USUAL_CHANCE, HABITUAL) * seats
    habitual |= (stood >= UNBROKEN * turns) & (seats >= MIN_UNBROKEN_SEATS)
    was_habit, is_habit = habitual & (turns >= MIN_HABIT_TURNS)
    parted = (share <= 0.5) | (scan.previous("held in", scan.turn, np.ones(len(rows), bool), 0) < scan.turn - 1)
    return _Crowd(
        alike, habitual[1], was_habit, is_habit, surprise, np.log1p(-leaving) / np.log(chance), parted & ~alike
    )


def _log_ratio(share: Array, crowded: Array, chance: Array) -> Array:
    """Per agent: how much better a chance of `crowded` explains this share of them than `chance` does."""
    crowded, chance = np.clip(crowded, 1e-9, 1 - 1e-9), np.clip(chance, 1e-9, 1 - 1e-9)
    log_ratio: Array = share * np.log(crowded / chance) + (1 - share) * np.log((1 - crowded) / (1 - chance))
    return log_ratio


def _in_portfolios(signals: Signals, held: Holdings, days: Array) -> _Crowd:
    """The portfolios are far closer than they would be if each one's weights were shuffled. Per turn."""
    team, others = signals.frame.team, np.maximum(held.invested - 1, 0)
    judged = (held.agents > 0) & (held.invested >= SHARED * held.agents) & (held.assets > 1)
    part = np.clip(held.distance / np.maximum(held.shuffled_distance, MIN_SHUFFLED_DISTANCE), 1e-9, 1)
    # Between independent portfolios, the distance is about chi-squared with these degrees of freedom.
    surprise = others * (held.assets - 1) / 2 * (part - 1 - np.log(part))
    alike = judged & (part <= MAX_DISTANCE) & ((surprise >= BEYOND_SHUFFLING) | (held.distance <= SAME_DISTANCE))
    # Agents who are only ever in or out of an asset match exactly far more often than that says.
    surprise = np.minimum(surprise, -np.log(USUAL_CHANCE) * others * held.assets)

    active = (held.agents > 0) & (held.invested > 0) & (held.invested >= SHARED * held.ever_invested)
    steps = np.column_stack([held.turnover * UNIT, held.distance * UNIT])
    sums = team.total("portfolios", np.rint(steps * active[:, None]).astype(np.int64))
    turnover, distance = team.previous("usual portfolios", sums, np.broadcast_to(~alike[:, None], sums.shape), 0).T
    renewal = np.clip(ratio(turnover, distance, 0), MIN_RENEWAL, 1)
    turns, stood = _over_days(team, "alike portfolios", np.column_stack([active, active & alike]).astype(int), days)
    habitual = stood >= HABITUAL * turns
    was_habit, is_habit = habitual & (turns >= MIN_HABIT_TURNS)
    return _Crowd(alike, habitual[1], was_habit, is_habit, surprise * alike, renewal, ~alike)


def _idleness(signals: Signals, held: Holdings, alike: Array, missed: Array) -> tuple[Array, Array]:
    """The log likelihood ratio of the turns for which a crowd has made no trade, by how often the team used to, and
    that of the `missed` turns alone."""
    frame, counts, known = signals.frame, signals.stats.counts, held.agents > 0
    idle = known & (frame.pooled(counts[0] + counts[2]) == 0)
    totals = frame.team.total("idle turns", np.column_stack([idle, known])).take(held.place, axis=0)
    before = held.scan.previous("usual idleness", totals, np.broadcast_to(~alike[:, None], totals.shape), 0)
    each = np.minimum(np.log((before[:, 1] + PRIOR_TURNS) / (before[:, 0] + PRIOR_TURNS)), 1)
    return each * held.scan.cusum("idle crowd", alike + missed, ~(alike & idle.take(held.place))), each * missed


def _stress(signals: Signals, held: Holdings, is_whole: Array) -> Array:
    """An asset's own stress, which lasts a day, or else the team's. A portfolio's is at least its assets' mean."""
    frame, known = signals.frame, ~np.isnan(signals.stress)
    team = ratio(frame.pooled(np.where(known, signals.stress, 0)), frame.pooled(known))
    team = np.where(np.isnan(signals.team_stress), team, signals.team_stress)
    cells, rows = ((scan.group << 32) + scan.turn for scan in (frame.scan.only(np.flatnonzero(known)), held.scan))
    at = cells.searchsorted(rows)
    own = np.append(signals.stress[known], np.nan).take(at)
    is_known = np.append(cells, -1).take(at) == rows
    clock = frame.series.get("clock", np.full(len(team), np.nan)).take(held.place)
    is_fresh = clock - held.scan.latest("stress known at", clock, is_known) < DAY
    last = np.where(is_fresh, held.scan.latest("stress", own, is_known), np.nan)
    own = np.where(is_known, own, np.fmax(last, team.take(held.place)))
    weight = held.weight * ~np.isnan(own)
    mean = ratio(np.bincount(held.place, weight * np.nan_to_num(own)), np.bincount(held.place, weight))
    return np.where(is_whole, np.fmax(team, mean.round(9)).take(held.place), own)


def _follows_price(signals: Signals, held: Holdings) -> Array:
    """Per turn: whether the team's net trades so far went with or against the price's last moves."""
    frame, price = signals.frame, signals["price"]
    if "price" in frame.series:
        price = np.where(np.isnan(price), frame.per_cell(frame.series["price"]), price)
    known = (price > 0) & frame.per_cell(held.agents > 0)
    prices = [price]
    for back in range(RESPONSE_TURNS):
        prices.append(frame.scan.previous(f"price {back + 1} back", prices[-1], known))
    net = (signals.stats.counts[2] - signals.stats.counts[0]) * (known & ~np.isnan(prices[-1]))
    moves = np.nan_to_num(np.sign([prices[0] - prices[1], prices[1] - prices[2], prices[0] - prices[-1]]))
    columns = np.column_stack([frame.pooled(column) for column in (net * net, np.abs(net), *(net * moves))])
    squares, trades, *responses = frame.team.total("trades on moves", columns.astype(np.int64)).T
    response = np.abs(responses).max(axis=0)
    follows: Array = (response > MIN_RESPONSE_SCORE * np.sqrt(squares)) & (response >= MIN_RESPONSE * trades)
    return follows
