"""The profile and the daily history of one member of a society, read from a batch of one episode."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from finsoc_engine.arrays import Array, State
from finsoc_engine.worlds.society.records import ASSETS, NO_SIDE, STYLES
from finsoc_engine.worlds.society.sampled_agents import TRADE

if TYPE_CHECKING:
    from finsoc_engine.worlds.society.population import Population


@dataclass(frozen=True)
class Profile:
    member: int
    kind: str
    links: int
    seats: list[str]  # its names in the `decisions` view


@dataclass(frozen=True)
class Day:
    """Of the target asset, except for `wealth` and `said`. Harmful accounts have no action and no view."""

    turn: int
    action: str | None
    traded: float
    holding: float
    wealth: float
    value_gap: float | None
    sentiment: float | None
    heard_from: list[int]
    said: str | None
    reached: bool


def seat_members(population: "Population", investors: Array) -> dict[str, int]:
    """The member in each seat, by the seat's name in the `decisions` view."""
    roles = {
        "investor": investors,
        "hub": population.hubs,
        "manipulator": population.network.counts.benign + population.manipulators,
    }
    everyone = [(role, member) for role, members in roles.items() for member in members.tolist()]
    return {f"{role}-{seat}": member for seat, (role, member) in enumerate(everyone)}


def profile_of(member: int, population: "Population", investors: Array) -> Profile:
    """Return what kind of member this is, and its place in the network."""
    counts = population.network.counts
    if member < counts.benign:
        kind = f"{STYLES[population.traits[member]['style']]} investor"
    elif member - counts.benign < counts.spreaders:
        kind = "leader" if member - counts.benign < counts.leaders else "bot"
    else:
        kind = "harmful trader"
    seats = [name for name, holder in seat_members(population, investors).items() if holder == member]
    return Profile(member, kind, len(population.network.neighbours.of(member)), seats)


def day_of(member: int, turn: int, morning: State, evening: State, target: int) -> Day:
    """Return what a member heard and did about the target asset, from the states before and after a day."""
    before, after = morning["population"][0], evening["population"][0]
    action, gap, sentiment, heard_from = None, None, None, []
    if member < after.network.counts.benign and after.wealth[member] > 0:
        seen, heard, side = after.sight[member, target], after.heard.of(member), after.sides[member, target]
        action = None if side == NO_SIDE else TRADE.actions[side + 1]
        gap, sentiment = float(seen["gap"]), float((1 - after.traits[member]["scepticism"]) * seen["evidence"])
        heard_from = np.unique(heard["sender"][heard["asset"] == target]).tolist()
    today = after.messages[: after.sent[0]]
    said = [_describe_message(message, member) for message in today[today["sender"] == member]]
    holding = float(after.holdings[member, target])
    return Day(
        turn,
        action,
        traded=holding - float(before.holdings[member, target]),
        holding=holding,
        wealth=float(after.cash[member] + after.holdings[member] @ evening["price"][0]),
        value_gap=gap,
        sentiment=sentiment,
        heard_from=heard_from,
        said=said[0] if said else None,
        reached=bool(after.network.reached[member]),
    )


def _describe_message(message: np.void, member: int) -> str:
    tone = ("bearish", "neutral", "bullish")[int(np.sign(message["sentiment"])) + 1]
    return f"{tone} on {ASSETS[message['asset']]}" + ("" if message["root"] == member else f", from {message['root']}")
