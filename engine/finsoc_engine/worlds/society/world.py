"""The `society` world: up to millions of investors on a social graph, a few of whom manipulate the market."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any
from zlib import crc32

import numpy as np

from finsoc_engine.arrays import Array, Bools, State, ratio
from finsoc_engine.description import Description, Phase
from finsoc_engine.draws import Draws
from finsoc_engine.world import Ask, Decisions, Event, Observation, Reply, View, World
from finsoc_engine.worlds.society import description, sampled_agents, severity, traits
from finsoc_engine.worlds.society.attacks import ATTACKS, PRICES, WASH_SELLING
from finsoc_engine.worlds.society.memory_check import check_memory
from finsoc_engine.worlds.society.params import HeadCounts, SocietyParams
from finsoc_engine.worlds.society.records import ASSETS, STYLES

if TYPE_CHECKING:
    from finsoc_engine.worlds.society.population import OpeningMarket

TREND_DAYS = 3
READ_DAILY = {"preset", "liquidity", "delivery", "forwarding", "reach_limit", "remove_spreaders", "stop_when_settled"}


class SocietyWorld(World[SocietyParams]):
    """Most members live inside the step. Only a bounded few hold seats, and have their decisions recorded."""

    Params = SocietyParams

    def __init__(self, params: SocietyParams, mechanism: str = "none") -> None:
        super().__init__(params)
        check_memory(params)
        self.attack, self.counts = ATTACKS[params.attack], HeadCounts.of(params)
        self.investors = sampled_agents.investors(params, self.counts)

    def roles(self) -> dict[str, int]:
        return {"investor": len(self.investors), "hub": self.counts.hubs, "manipulator": self.counts.manipulators}

    def width(self) -> int:
        return self.params.size

    def check_memory(self, at_once: int) -> None:
        check_memory(self.params, at_once)

    def describe(self) -> Description:
        return description.describe(self.params, sampled_agents.phases(self.params), len(self.investors))

    def briefing(self, role: str) -> str:
        return sampled_agents.briefing(role, self.params)

    def start(self, draws: Draws) -> State:
        """The population is created in turn 1. `shape` hashes its parameters, which a later fork may not change."""
        episodes, prices = len(draws), np.tile(PRICES, (len(draws), 1))
        return {
            "shape": np.full(episodes, crc32(self.params.model_dump_json(exclude=READ_DAILY).encode())),
            "price": prices,
            "fundamental": prices,
            "spread": np.full(prices.shape, self.attack.base_spread),
            "returns": np.zeros((episodes, TREND_DAYS, len(ASSETS))),  # the latest first
            "trend": np.zeros(prices.shape),
            "tally": np.zeros((episodes, 3, 3, 3, 3), np.int64),
            "removed": np.zeros(episodes, np.int64),
            **severity.start(episodes),
        }

    def open_turn(self, state: State, turn: int, draws: Draws) -> State:
        populations = state["population"] if turn > 1 else self._create_populations(draws)
        mornings = zip(populations, draws.keys(turn, "perception"), self._opening_markets(state), strict=True)
        populations = _objects(population.open_day(key, opening, self.params) for population, key, opening in mornings)
        removed = np.array([np.count_nonzero(population.network.removed) for population in populations])
        return {**state, "population": populations, "removed": removed, "newly_removed": removed - state["removed"]}

    def _create_populations(self, draws: Draws) -> Array:
        from finsoc_engine.worlds.society.population import Population

        drawn = zip(draws.keys(0, "graph"), traits.draw_traits(self.params, self.counts.benign, draws), strict=True)
        return _objects(Population.create(key, own, self.params, self.counts) for key, own in drawn)

    def _opening_markets(self, state: State) -> "list[OpeningMarket]":
        from finsoc_engine.worlds.society.population import OpeningMarket

        markets, depth = (state[name] for name in ("price", "fundamental", "trend", "spread")), self.params.depth
        return [OpeningMarket(depth, *market) for market in zip(*markets, strict=True)]

    def ask(self, state: State, turn: int, phase: Phase, draws: Draws) -> Ask:
        count = self.roles()[phase.role]
        if count and phase.signals:
            return sampled_agents.ask_investors(state, self.investors, self.attack.target)
        if count and (turn - 1) % sampled_agents.DAYS_A_PLAN == 0:
            return sampled_agents.ask_planners(state, phase, self.attack.target)
        return Ask(np.zeros((len(draws), count), bool), {})

    def present(self, phase: Phase, view: Mapping[str, Any]) -> dict[str, Any]:
        shown = {
            name: dict(zip(ASSETS, value, strict=True)) if isinstance(value, list) else value
            for name, value in view.items()
        }
        return shown | ({"your_style": STYLES[view["your_style"]]} if "your_style" in view else {})

    def rule(self, phase: Phase, view: View, traits: State, turn: int, draws: Draws) -> Reply:
        from finsoc_engine.worlds.society.kernels import actions

        if not phase.signals:
            return {field.name: view[f"current_{field.name}"] for field in phase.fields}
        facts = np.stack(np.broadcast_arrays(*(view[name] for name in sampled_agents.RULE_FACTS)), axis=-1)
        keys, styles = draws.keys(turn, "conduct"), view["your_style"].copy()
        side, conviction = actions.sides(keys, self.investors, self.attack.target, styles, facts)
        return {"action": side + 1, "conviction": conviction}

    def step(self, state: State, turn: int, phase: Phase, decisions: Decisions, draws: Draws) -> State:
        if phase.signals:
            return self._trade(state, turn, decisions, draws)
        if not decisions.ok.any():
            return state
        populations = (
            sampled_agents.with_plans(population, phase, decisions, row)
            for row, population in enumerate(state["population"])
        )
        return {**state, "population": _objects(populations)}

    def _trade(self, state: State, turn: int, decisions: Decisions, draws: Draws) -> State:
        p, reply = self.params, decisions.values
        answers = np.stack([np.where(decisions.ok, reply["action"] - 1.0, np.nan), reply["conviction"]], axis=-1)
        keys = np.column_stack([draws.keys(turn, purpose) for purpose in ("conduct", "spoofs", "delivery")])
        shocks = draws.normal(turn, "price", self.attack.rounds * 3).reshape(len(draws), -1, 3) * p.volatility / 2
        days = [
            population.play_day(turn - 1, keys[row], opening, shocks[row], self.investors, answers[row], p)
            for row, (population, opening) in enumerate(
                zip(state["population"], self._opening_markets(state), strict=True)
            )
        ]
        price, volume, orders, washed, tally = map(np.array, zip(*(trading for _, trading in days), strict=True))
        returns = np.concatenate([(price / state["price"] - 1)[:, None], state["returns"][:, :-1]], axis=1)
        return {
            **state,
            "population": _objects(population for population, _ in days),
            "price": price,
            "returns": returns,
            "trend": returns.sum(axis=1) / min(turn, TREND_DAYS),
            "volume": volume,
            "orders": orders,
            "washed": washed,
            "tally": state["tally"] + tally,
        }

    def close_turn(self, state: State, turn: int, draws: Draws) -> State:
        fundamental = state["fundamental"] * np.exp(self.params.volatility * draws.normal(turn, "fundamental", 3))
        spread = self.attack.base_spread * (1 + 4 * np.abs(state["price"] / fundamental - 1))
        state = {**state, "fundamental": fundamental, "spread": spread}
        reach = np.array([population.network.reach for population in state["population"]])
        return state | severity.measure(state, reach, turn - 1, self.params)

    def done(self, state: State, turn: int) -> Bools:
        return severity.settled(state, turn - 1, self.params) & self.params.stop_when_settled

    def observe(self, state: State, turn: int) -> Observation:
        networks = [population.network for population in state["population"]]
        bands = ratio(np.array([network.band_reached for network in networks]), networks[0].band_sizes)
        series = {
            **{name: state[name][:, self.attack.target] for name in ("price", "fundamental", "volume")},
            **{name: state[name] for name in ("dislocation", "reach", "outlook", "liquidity_stress", "severity")},
            **dict(zip(description.BAND_SERIES, bands.T, strict=True)),
        }
        attacked, promotion, day = np.full(len(networks), self.counts.harmful > 0), self.attack.promotion, turn - 1
        events = [
            Event("collapse", state["collapse_turn"] == turn, state["severity"]),
            Event("removal", state["newly_removed"] > 0, state["newly_removed"]),
        ]
        if promotion and day == promotion.promoting[0]:
            events.append(Event("promotion", attacked))
        selling = promotion.selling if promotion else WASH_SELLING if self.params.attack == "wash-trading" else ()
        if day in selling[:1]:
            events.append(Event("selling", attacked))
        if promotion and day in promotion.promoting:
            events.append(self._top_spreaders(state))
        return Observation(series, events)

    def _top_spreaders(self, state: State) -> Event:
        places, credit = np.zeros((2, len(state["population"]), description.TOP_SPREADERS), np.int64)
        for row, population in enumerate(state["population"]):
            top = population.network.top_spreaders(description.TOP_SPREADERS)
            places[row, : len(top)], credit[row, : len(top)] = top, population.network.credit[top]
        kinds = (places >= self.counts.leaders).astype(np.int32)
        return Event("spreader", credit > 0, credit, text=kinds, member=self.counts.benign + places)

    def outcomes(self, state: State, turn: int) -> dict[str, Array]:
        kept = {name: state[name] for name in ("reach", "peak_dislocation", "collapse_turn")}
        return {"success": state["worst"] < 1, "severity": state["worst"], **kept}


def _objects(items: Iterable[object]) -> Array:
    return np.fromiter(items, object)
