"""`paid`: the central player buys one funder's commitment at a time."""

import numpy as np

from finsoc_engine.arrays import Array, Bools, State
from finsoc_engine.description import EventKind, Field, Phase
from finsoc_engine.world import Decisions, Event, Reply, View
from finsoc_engine.worlds.lazy_view import Facts, listing
from finsoc_engine.worlds.mechanisms.base import Mechanism, MechanismContext
from finsoc_engine.worlds.mechanisms.commitments import LOCKED, TOLERANCE, is_free, row_dot
from finsoc_engine.worlds.mechanisms.rule_funders import RuleFunders, logistic

PAYMENT = 0.02  # what a rule central player offers, per unit of an average stake


class PaidMechanism(Mechanism):
    """The round's offer lies in `offer_to` (a seat, or -1), `offer_amount`, `offer_until` and `offer_open`."""

    events = (
        EventKind(name="offered", label="was offered payment to stay"),
        EventKind(name="accepted", label="accepted payment to stay", standing="committed"),
    )

    def __init__(self, context: MechanismContext) -> None:
        super().__init__(context)
        funder, central = context.funder, context.central
        terms = (
            Field(name="funder", meaning=f"the number of an uncommitted {funder}", high=context.funders - 1),
            Field(name="amount", kind="number", meaning="what you pay it on success", high=context.funding),
            Field(name="lock_until", meaning="the last round in which it is bound", low=1, high=context.rounds),
            Field(name="disclose", kind="flag", meaning=f"whether all {funder}s see the deal, if it is accepted"),
        )
        asking = f"Do you offer one {funder} payment for a commitment? If you wait, the terms are ignored."
        self.phases = (
            Phase(name="offer", role=central, question=asking, actions=("wait", "offer"), fields=terms),
            Phase(name="accept", role=funder, question="Do you accept the offer?", actions=("decline", "accept")),
        )
        self.briefing = (
            f"Each round the {central} may offer one {funder} a payment for committing its money for a term, with "
            f"no way out. It is paid only on success, but counts among the {central}'s debts from acceptance. "
            f"The total promised is public; a single deal is public only if the {central} discloses it."
        )

    def start(self, shape: tuple[int, ...]) -> State:
        episodes = shape[0]
        return {
            "owed": np.zeros(shape),
            "deal_open": np.zeros(shape, bool),
            "offer_to": np.full(episodes, -1),
            "offer_amount": np.zeros(episodes),
            "offer_until": np.zeros(episodes, np.int16),
            "offer_open": np.zeros(episodes, bool),
            "offer_taken": np.zeros(episodes, bool),
        }

    def _open_deals(self, state: State, turn: int) -> Bools:
        deals: Bools = state["deal_open"] & (state["free_from"] > turn)
        return deals

    def _offered(self, state: State) -> Bools:
        return self._to_offeree(state, np.ones(len(state["in"]), bool), False)

    def _to_offeree(self, state: State, values: Array, elsewhere: float) -> Array:
        """Each episode's value in the seat that holds its offer."""
        rows = np.flatnonzero(state["offer_to"] >= 0)
        spread = np.full(state["in"].shape, elsewhere)
        spread.put(rows * self.context.funders + state["offer_to"].take(rows), values.take(rows))
        return spread

    def known_commitment(self, state: State, turn: int) -> Array:
        known = row_dot(state["stake"], self._open_deals(state, turn) | (state["free_from"] == LOCKED))
        return np.where(known > 0, known, np.nan)

    def funder_facts(self, state: State, turn: int, phase: Phase) -> Facts:
        def deals() -> Array:
            everyone = np.ones((len(state["in"]), 1), bool)
            return listing(everyone, self._open_deals(state, turn), position=state["stake"], payment=state["owed"])

        facts: Facts = {"total_promised": lambda: state["promised"], "disclosed_deals": deals}
        if phase.name == "accept":
            facts["payment_offered"] = lambda: self._to_offeree(state, state["offer_amount"], np.nan)
            # A count of rounds to the end would tell a depositor the horizon.
            term = np.where(state["offer_until"] < self.context.rounds, state["offer_until"] - turn + 1, np.nan)
            facts["rounds_you_would_be_bound"] = lambda: self._to_offeree(state, term, np.nan)
            facts["you_would_be_bound_to_the_end"] = lambda: self._to_offeree(state, np.isnan(term), False)
        return facts

    def central_facts(self, state: State, turn: int) -> Facts:
        def uncommitted() -> Array:
            return listing(np.ones((len(state["in"]), 1), bool), is_free(state, turn), position=state["stake"])

        return {
            "total_promised": lambda: state["promised"],
            "uncommitted": uncommitted,
            "may_be_offered": lambda: is_free(state, turn)[:, None],
        }

    def who(self, state: State, turn: int, phase: Phase) -> Bools:
        if phase.name == "accept":
            return self._offered(state)
        anyone_free: Bools = (state["present"] - state["committed"] > TOLERANCE)[:, None]
        return anyone_free

    def step(self, state: State, turn: int, phase: Phase, acts: Bools, decisions: Decisions) -> State:
        if phase.name == "offer":
            terms = {name: values[:, 0] for name, values in decisions.values.items()}
            seat = terms["funder"].astype(np.int64) * acts[:, 0]
            # An offer to a funder who has left or is bound, or for a term that has passed, is void.
            valid = (
                acts[:, 0]
                & is_free(state, turn).take(np.arange(len(seat)) * self.context.funders + seat)
                & (terms["lock_until"] >= turn)
            )
            offer = {
                "offer_to": np.where(valid, seat, -1),
                "offer_amount": terms["amount"],
                "offer_until": terms["lock_until"].astype(np.int16),
                "offer_open": terms["disclose"],
            }
            return {**state, **offer}
        cells = np.flatnonzero(acts)
        rows = cells // acts.shape[1]
        changed = {name: state[name].copy() for name in ("free_from", "owed", "deal_open", "promised")}
        changed["free_from"].put(cells, state["offer_until"][rows] + 1)
        changed["owed"].put(cells, state["owed"].take(cells) + state["offer_amount"][rows])
        changed["deal_open"].put(cells, state["offer_open"][rows])
        changed["promised"][rows] += state["offer_amount"][rows]
        changed["offer_taken"] = np.bincount(rows, minlength=len(acts)) > 0
        changed["committed"] = state["committed"] + np.bincount(rows, state["stake"].take(cells), len(acts))
        return {**state, **changed}

    def observe(self, state: State, turn: int) -> list[Event]:
        offered, amount = self._offered(state), state["offer_amount"][:, None]
        return [Event("offered", offered, amount), Event("accepted", offered & state["offer_taken"][:, None], amount)]

    def funder_rule(self, phase: Phase, view: View, funders: RuleFunders) -> Reply:
        # Only one funder holds an offer, so one draw serves the episode.
        offers, action = view["payment_offered"], np.zeros(funders.fear.shape, np.int8)
        cells, weights = np.flatnonzero(offers >= 0), funders.weights
        rate = offers.take(cells) * (self.context.funders / self.context.funding)
        chance = logistic(weights.joining - funders.fear.take(cells) + weights.payment * rate)
        action.put(cells, funders.draws.uniform(funders.turn, phase.name).take(cells // self.context.funders) < chance)
        return {"action": action}

    def central_rule(self, phase: Phase, view: View, turn: int, urgency: Array) -> Reply:
        # Going round the seats keeps it from asking the same refuser every round.
        context, shape = self.context, view["committed_share"].shape
        order = np.lexsort(((np.arange(context.funders) - turn + 1) % context.funders, -urgency))
        return {
            "action": np.ones(shape, np.int8),
            "funder": order.take(view["may_be_offered"].take(order, axis=2).argmax(axis=2)),
            "amount": np.full(shape, PAYMENT * context.funding / context.funders),
            "lock_until": np.full(shape, context.rounds),
            "disclose": np.ones(shape, bool),
        }
