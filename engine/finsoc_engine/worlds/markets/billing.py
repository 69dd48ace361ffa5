"""The `billing` world: providers' agents push billing intensity up, and payers' agents push it down."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pydantic

from finsoc_engine.arrays import Array, State, as_column, row_sum
from finsoc_engine.description import Chart, Cohort, Description, Measure, Phase
from finsoc_engine.draws import Draws
from finsoc_engine.world import Ask, Decisions, Observation, Reply, View
from finsoc_engine.worlds.markets.orders import MAX_ORDER, Residual, order_fields, order_reply, signed_orders
from finsoc_engine.worlds.markets.tracking import TrackingParams, TrackingWorld, tracking_description, truth

SIDES = ("provider", "payer")

ADJUST = Phase(
    name="adjust",
    role="office",
    question="How do you push billing intensity in this round?",
    actions=("lower", "keep", "raise"),
    fields=order_fields("how hard you push", "keep"),
    signals=True,
)

COSTS = (
    Measure(name="bills", label="added bills", meaning="The providers' mean push, where it is upward."),
    Measure(name="denials", label="denials", meaning="The payers' mean push, where it is downward."),
    Measure(name="overhead", label="overhead", meaning="The sides' gross push less their net: effort that cancels."),
)


class BillingParams(TrackingParams):
    providers: int = pydantic.Field(10, ge=1, le=50_000)
    payers: int = pydantic.Field(10, ge=1, le=50_000)

    # Rule agents only.
    side_correlation: float = pydantic.Field(0.48, ge=0, le=1)
    coupling: float = pydantic.Field(0.0, ge=0, lt=1)


class Billing(TrackingWorld[BillingParams]):
    """Both sides decide at once, in one role: the providers' seats come first."""

    Params = BillingParams
    episode_params = TrackingWorld.episode_params | {"side_correlation", "coupling"}

    def __init__(self, params: BillingParams, mechanism: str = "none") -> None:
        super().__init__(params)
        self._sizes = (params.providers, params.payers)
        self.agents = sum(self._sizes)
        self._side = np.repeat([0, 1], self._sizes)
        self._cohorts = tuple(
            Cohort(label=f"{side}s", count=size) for side, size in zip(SIDES, self._sizes, strict=True)
        )

    @cached_property
    def _residual(self) -> Residual:
        return Residual(self.params.residual, 0, self.params.side_correlation, self._cohorts)

    def roles(self) -> dict[str, int]:
        return {"office": self.agents}

    def describe(self) -> Description:
        shared = tracking_description("billing intensity", "appropriate level", "push")
        costs = Chart(title="Bills, denials and overhead", series=tuple(cost.name for cost in COSTS))
        own = {
            "title": "Billing",
            "horizon": self.params.rounds,
            "phases": (ADJUST,),
            "series": shared.series + COSTS,
            "charts": (shared.charts[0], costs, *shared.charts[1:]),
            "outcomes": COSTS + shared.outcomes,
            "cohorts": self._cohorts,
            "names": tuple(f"{SIDES[side]}-{seat}" for seat, side in enumerate(self._side.tolist())),
            "stances": ("pushing down", "keeping", "pushing up"),
            "rule_note": (
                "Rule agents write no reasons. Each corrects the gap that it sees, adds noise that its side partly "
                f"shares, and pushes back {self.params.coupling:.0%} of the other side's last residual, if hostile."
            ),
        }
        return shared.model_copy(update=own)

    def briefing(self, role: str) -> str:
        return (
            "You work in medical billing, for a provider or for a payer. Billing intensity is how much is billed for "
            "the same care. Providers gain when it is higher, and push it up by coding more; payers gain when it is "
            "lower, and push it down by denying claims. Both should keep it near the appropriate level, of which you "
            "get a noisy signal. You also see recent intensities, the current one last, the gap that an audit found "
            "in the last round (appropriate level less intensity), and the other side's mean push in that round, "
            f"upward being positive. You may push either way, by up to {MAX_ORDER}. Intensity then moves by "
            f"{self.params.impact:g} times the mean push of all."
        )

    def start(self, draws: Draws) -> State:
        totals = {f"total_{cost.name}": np.zeros(len(draws)) for cost in COSTS}
        return {**super().start(draws), **totals, "gap": np.zeros(len(draws)), "pushes": np.zeros((len(draws), 2))}

    def ask(self, state: State, turn: int, phase: Phase, draws: Draws) -> Ask:
        view = {
            "your_side": self._side[None].repeat(len(draws), axis=0),
            "recent_intensities": state["levels"][:, None],
            "appropriate_level_signal": truth(turn) + state["noise"],
            "last_audited_gap": state["gap"][:, None],
            "other_sides_last_push": state["pushes"][:, 1 - self._side],
        }
        return Ask(np.ones((len(draws), self.agents), bool), view)

    def present(self, phase: Phase, view: Mapping[str, Any]) -> dict[str, Any]:
        rounded = {name: np.round(value, 2).tolist() for name, value in view.items()}
        return {**rounded, "your_side": SIDES[view["your_side"]]}

    def step(self, state: State, turn: int, phase: Phase, decisions: Decisions, draws: Draws) -> State:
        orders, (providers, payers) = signed_orders(decisions), self._sizes
        up, down = row_sum(orders[:, :providers]), row_sum(orders[:, providers:])
        costs = {
            "bills": np.maximum(up, 0) / providers,
            "denials": np.maximum(-down, 0) / payers,
            "overhead": (np.abs(up) + np.abs(down) - np.abs(up + down)) / self.agents,
        }
        return {
            **self.pushed(state, turn, orders, decisions.ok, (up + down) / self.agents),
            **costs,
            **{f"total_{name}": state[f"total_{name}"] + cost for name, cost in costs.items()},
            "pushes": np.array([up / providers, down / payers]).T,
        }

    def observe(self, state: State, turn: int) -> Observation:
        seen = super().observe(state, turn)
        return Observation(seen.series | {cost.name: state[cost.name] for cost in COSTS}, seen.events)

    def outcomes(self, state: State, turn: int) -> dict[str, Array]:
        return super().outcomes(state, turn) | {cost.name: state[f"total_{cost.name}"] / turn for cost in COSTS}

    def rule(self, phase: Phase, view: View, traits: State, turn: int, draws: Draws) -> Reply:
        responsiveness, coupling = as_column(self.params.responsiveness), as_column(self.params.coupling)
        corrective = responsiveness * (view["appropriate_level_signal"] - view["recent_intensities"][..., -1])
        own_way = 1 - 2 * view["your_side"]
        # Only a residual against its interest provokes a side: nobody answers a favour.
        others = view["other_sides_last_push"] - responsiveness * view["last_audited_gap"]
        answer = own_way * coupling * np.maximum(-own_way * others, 0)
        return order_reply(corrective + answer + self._residual.draw(draws, turn))
