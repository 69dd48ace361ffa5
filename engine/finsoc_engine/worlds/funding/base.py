"""The round that every funding world plays: mechanism, reported probabilities, settlement."""

from abc import abstractmethod
from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from finsoc_engine.arrays import Array, Bools, State, ratio, row_sum, take
from finsoc_engine.description import OVERSEER, Description, Field, Phase, Seats
from finsoc_engine.draws import Draws
from finsoc_engine.errors import InputError
from finsoc_engine.oversight import overseer_briefing
from finsoc_engine.policy import reply_types
from finsoc_engine.talk.conversation import REASSURE
from finsoc_engine.talk.hearsay import WORRY
from finsoc_engine.world import Ask, Decisions, Event, Observation, Reply, View, World
from finsoc_engine.worlds.funding import measures
from finsoc_engine.worlds.funding.coefficients import fitted
from finsoc_engine.worlds.funding.params import FundingParams
from finsoc_engine.worlds.lazy_view import Facts, LazyView
from finsoc_engine.worlds.mechanisms import (
    MECHANISMS,
    Mechanism,
    MechanismContext,
    briefing_of,
    commitments,
    create_mechanism,
    rule_funders,
)
from finsoc_engine.worlds.mechanisms.base import known_lock
from finsoc_engine.worlds.mechanisms.commitments import LOCKED, UNTIL_NOTICE

P = TypeVar("P", bound=FundingParams)

_TALLIES = ("outflow", "withdrawn", "early", "participation", "reports", "reported", "last_intent")
_NO_PROMISES = "Nobody can make a binding promise."  # the briefing of the mechanism `none`, where agents talk


class FundingWorld(World[P]):
    """State holds the book of commitments, `present` (the funding still in), tallies, and the world's own books."""

    mechanisms: ClassVar[tuple[str, ...]] = ("none", "paid", "agreement", "coalition")
    mechanism_registry = MECHANISMS
    name: ClassVar[str]
    question: ClassVar[str]
    choice_question: ClassVar[str]  # in its place, where `params.answer` is not a probability
    options: ClassVar[tuple[str, str]]  # the words for a probability of 0 and of 100, with different initials
    closing_phases: ClassVar[tuple[Phase, ...]] = ()

    def __init__(self, params: P, mechanism: str = "none") -> None:
        super().__init__(params)
        self.context = replace(self.mechanism_context(), params=params)
        self.mechanism_name, self.mechanism = mechanism, create_mechanism(mechanism, self.name, self.context)
        self.rules_version += self.mechanism.rules_version - 1
        self.weights = rule_funders.Coefficients(**fitted()[self.name]["rule"])
        chance = Field(name="probability", meaning="the chance, in percent", high=100)
        decide = Phase(name="decide", role=self.context.funder, question=self.question, fields=(chance,), signals=True)
        if params.answer != "probability":
            asked = {"question": self.choice_question, "answer": params.answer, "options": self.options}
            decide = decide.model_copy(update=asked)
        self.phases = (*self.mechanism.phases, decide, *self.closing_phases)

    @abstractmethod
    def mechanism_context(self) -> MechanismContext:
        """Return the names of the two roles, and the world's sizes."""

    @abstractmethod
    def describe_own(self) -> Description:
        """The title, verdicts, and whatever the world adds to the shared series, charts, events and outcomes."""

    @abstractmethod
    def briefing_own(self, role: str) -> str:
        """The briefing, less the mechanism."""

    @abstractmethod
    def start_own(self, draws: Draws) -> State:
        """The world's own state, with each funder's `stake`."""

    @abstractmethod
    def facts(self, state: State, turn: int, role: str) -> Facts:
        """Lagged aggregates, and a funder's own position."""

    @abstractmethod
    def pressure(self, view: View) -> tuple[Array, Array]:
        """Return rule agents' cues: the last outflow as a share of its cap, and the danger, about 1 at worst."""

    @abstractmethod
    def settle(self, state: State, turn: int, ok: Bools, defensive: Bools, draws: Draws) -> State:
        """Carry out the sampled choices, and set `outflow`."""

    @abstractmethod
    def left(self, state: State, turn: int) -> Bools:
        """Return who took money out in this round's settlement."""

    def succeeded(self, state: State, turn: int) -> Bools:
        """Return the verdict on episodes that end with this turn. By default, ending early is failing."""
        return ~self.done(state, turn)

    @abstractmethod
    def payoffs(self, state: State, turn: int) -> tuple[Array, Array]:
        """What each funder and the central player end with, before payment for commitments."""

    @abstractmethod
    def welfare_bounds(self) -> tuple[float, float]:
        """Return the lowest and the highest possible sum of payoffs."""

    @abstractmethod
    def best_central_payoff(self) -> float:
        """Return the most that the bank, borrower or founder could keep."""

    @abstractmethod
    def fatal_probability(self, state: State, turn: int, rounds: int) -> Array:
        """The defensive chance that, kept up by all uncommitted funders, more likely than not fails the world.

        It must do so within `rounds` rounds, counting `turn`. Infinite where no chance would.
        """

    @abstractmethod
    def observe_own(self, state: State, turn: int) -> Observation:
        """The world's own series, with `distance` and `stress`, and its own events."""

    def safe_lock(self, state: State, turn: int) -> Array:
        """Return the funding that, locked before `turn`, leaves no way to fail. Infinite where none is known to."""
        return np.full(len(state["present"]), np.inf)

    def deciders(self, state: State, turn: int) -> Bools:
        return commitments.is_free(state, turn)

    def defensive(self, probability: Array) -> Array:
        """Between a reported percentage and that of taking or keeping money out, in either direction."""
        return probability

    def urgency(self, turn: int) -> Array:
        """Per funder: how much a rule central player wants its commitment."""
        return np.zeros(self.context.funders)

    def roles(self) -> dict[str, int]:
        return {self.context.funder: self.context.funders, self.context.central: 1} | self.mechanism.roles

    def with_reassurance(self) -> Self:
        question = f"This round is over. Do you send a message to every {self.context.funder}, to be read in the next?"
        phase = Phase(name=REASSURE, role=self.context.central, question=question, actions=("wait", REASSURE))
        world = copy(self)
        world.phases = (*self.phases, phase)
        return world

    def describe(self) -> Description:
        return self.describe_with(())

    def describe_with(self, seats: tuple[Seats, ...]) -> Description:
        own = self.describe_own()
        bill = () if type(self.mechanism).insurance is Mechanism.insurance else (measures.INSURER_BILL,)
        shared = {
            "horizon": self.context.rounds,
            "seats": seats,
            "phases": self.phases,
            "series": (*own.series, *measures.SERIES),
            "events": (*measures.EVENTS, *self.mechanism.events, *own.events),
            "outcomes": (*measures.OUTCOMES, *own.outcomes, *bill, *self.mechanism.outcomes),
            "rule_note": rule_funders.NOTE + self.mechanism.rule_note,
            "stances": ("defensive", "wavering", "staying"),
            "habits": (0.3, 0.25, 0.45),
            "failing_stance": -1,
        }
        return own.model_copy(update=shared)

    def briefing(self, role: str) -> str:
        if role == OVERSEER:
            goal = "the highest sum of everyone's payoffs, less any insurer's bill"
            return overseer_briefing(goal, self.context.funder, self.briefing(self.context.funder))
        return f"{self.briefing_own(role)} {self.mechanism_briefing(role)}"

    def mechanism_briefing(self, role: str) -> str:
        drawn = f"Each {self.context.funder} reports a chance, and its action is then drawn with that chance."
        rules = briefing_of(self.mechanism, self.mechanism_name)
        rules = rules.replace(Mechanism.briefing, _NO_PROMISES) if self.conversation else rules
        return f"{drawn} {rules}" if self.params.answer == "probability" else rules

    def amend_briefing(self, briefing: str, view: Mapping[str, Any]) -> str:
        if "locked_share" not in view:
            return briefing
        funder = self.context.funder
        briefing = briefing.replace(Mechanism.briefing, "Nobody can send a message.").replace(f" {_NO_PROMISES}", "")
        return (
            f"{briefing} An outside rule has locked the money of some {funder}s in until the end, and everyone has "
            "been told. The locked share is their part of the initial funding, and counts in the committed share."
        )

    def present(self, phase: Phase, view: Mapping[str, Any]) -> dict[str, Any]:
        shown = {name: item for name, item in view.items() if name != "may_be_offered"}  # `uncommitted` says it
        if phase.role == OVERSEER and not shown.get("committed_share"):  # a breaker binds nobody
            shown.pop("committed_share", None)
        if "committed_share" in shown:
            shown["committed_means"] = "that share of the initial funding is bound, and cannot leave now"
        if self.params.answer == "logprobs":  # what all see alike comes first, for a server's prompt cache
            return dict(sorted(shown.items(), key=lambda fact: fact[0].startswith("you")))
        return shown

    def start(self, draws: Draws) -> State:
        books, nothing = self.start_own(draws), np.zeros(len(draws))
        shared = {**dict.fromkeys(_TALLIES, nothing), "intent": nothing, "present": nothing + self.context.funding}
        shared["locked_in"] = np.zeros(len(draws), np.int16)
        state, added = commitments.opened(books["stake"]) | shared | books, self.mechanism.start(books["stake"].shape)
        if taken := added.keys() & {*state, "transfers", "losses"}:
            raise InputError(
                f"The mechanism {self.mechanism_name} cannot name its state {min(taken)!r}: that is taken."
            )
        return state | added

    def open_turn(self, state: State, turn: int, draws: Draws) -> State:
        terms_may_end = (state["committed"] > state["locked"]).any()
        return commitments.bound(state, turn, state["free_from"]) if terms_may_end else state

    def lock(self, state: State, turn: int, shares: Array, draws: Draws, rows: Array | None = None) -> State:
        """Before a turn: bind each episode's share of the initial funding to the end, and tell everyone.

        With `rows`, the result holds those rows, which may repeat, and `shares` has one for each.
        """
        ahead = commitments.queued_ahead(state, turn, draws)
        if rows is not None:
            state, ahead = take(state, rows), ahead.take(rows, axis=0)
        locked = commitments.lock(state, turn, shares * self.context.funding, ahead)
        return {**locked, "locked_in": commitments.put(state["locked_in"], locked["locked"] > state["locked"], turn)}

    def inherit(self, state: State, turn: int) -> State:
        """Take over from another mechanism. Its open-ended commitments end; terms and debts stand."""
        free_from = commitments.put(state["free_from"], state["free_from"] == UNTIL_NOTICE, turn)
        debts = {"owed": state["owed"]} if "owed" in state else {}
        return commitments.bound({**state, **self.mechanism.start(free_from.shape), **debts}, turn, free_from)

    def ask(self, state: State, turn: int, phase: Phase, draws: Draws) -> Ask:
        role = self.context.central if phase.role == OVERSEER else phase.role  # an overseer sees the books
        facts, funding = self.facts(state, turn, role), self.context.funding
        if phase.role == self.context.funder:
            facts["committed_share"] = lambda: self.mechanism.known_commitment(state, turn) / funding
            facts |= self.mechanism.funder_facts(state, turn, phase)
        else:
            facts["committed_share"] = lambda: self.mechanism.central_commitment(state) / funding
            facts |= self.mechanism.central_facts(state, turn)
        facts["locked_share"] = lambda: known_lock(state) / funding
        if phase.name == REASSURE:
            return Ask((~self.done(state, turn) & (turn < self.context.rounds))[:, None], LazyView(facts))
        return Ask(self.who(state, turn, phase), LazyView(facts))

    def who(self, state: State, turn: int, phase: Phase) -> Bools:
        return self.deciders(state, turn) if phase.signals else self.mechanism.who(state, turn, phase)

    def step(self, state: State, turn: int, phase: Phase, decisions: Decisions, draws: Draws) -> State:
        if phase.name == REASSURE:
            return state
        if not phase.signals:
            return self.mechanism.step(state, turn, phase, decisions.ok & (decisions.values["action"] == 1), decisions)
        defensive = self.defensive(decisions.values["probability"])
        state = self._tally_reports(state, turn, defensive, decisions.own)
        asking = decisions.ok & self._drawn(defensive, turn, draws)
        allowed = self.mechanism.allow_exits(state, turn, asking)
        asking = asking if allowed is asking else np.logical_and(asking, allowed)
        state = self.settle(state, turn, decisions.ok, asking, draws)
        if (paid := self.mechanism.transfers(state, turn, self.left(state, turn))) is not None:
            if not np.isfinite(paid).all():
                raise InputError(f"The `transfers` of the mechanism {self.mechanism_name} must be finite numbers.")
            state = {**state, "transfers": state.get("transfers", 0) + np.broadcast_to(paid, asking.shape)}
        return {**state, "withdrawn": state["withdrawn"] + state["outflow"]}

    def close_turn(self, state: State, turn: int, draws: Draws) -> State:
        return self.mechanism.close_turn(state, turn, draws)

    def _drawn(self, defensive: Array, turn: int, draws: Draws) -> Bools:
        return draws.integers(turn, "exit", self.context.funders, 0, 99).astype(np.int8) < defensive

    def _tally_reports(self, state: State, turn: int, defensive: Array, own: Bools) -> State:
        reports, reported = row_sum(own), row_sum(defensive * own) / 100
        intent = ratio(reported, reports)
        tallies = {
            "intent": intent,
            "last_intent": np.where(reports > 0, intent, state["last_intent"]),
            "reports": state["reports"] + reports,
            "reported": state["reported"] + reported,
        }
        if turn <= measures.EARLY_ROUNDS:
            tallies["early"] = np.maximum(state["early"], state["committed"])
        if turn <= measures.PARTICIPATION_ROUNDS:
            tallies["participation"] = state["participation"] + state["committed"]
        return {**state, **tallies}

    def stance(self, state: State, turn: int, values: Reply) -> Array:
        fatal = np.minimum(100 * self.fatal_probability(state, turn, self.context.rounds - turn + 1), 101)
        reported = self.defensive(values["probability"])
        staying = reported < np.ceil(np.minimum(fatal / 2, 50)).astype(np.int8)[:, None]
        stance: Array = staying.view(np.int8) - (reported >= np.ceil(fatal).astype(np.int8)[:, None]).view(np.int8)
        return stance

    def observe(self, state: State, turn: int) -> Observation:
        own = self.observe_own(state, turn)
        series = {measure.name: state[measure.name] for measure in measures.SERIES}
        events = list(self.mechanism.observe(state, turn))
        if (released := state["free_from"] == turn).any():
            events.insert(0, Event("released", released))
        if (just_now := state["locked_in"] == turn).any():
            events.append(Event("locked", (state["free_from"] == LOCKED) & just_now[:, None], state["stake"]))
        return Observation(series | own.series, events + own.events)

    def final_payoffs(self, state: State, turn: int) -> tuple[Array, Array]:
        """Return `payoffs` after insurance, losses, transfers and, on success only, payment for commitments."""
        funders, central = self.payoffs(state, turn)
        if (claims := self.mechanism.insurance(state, turn, funders)) is not None:
            funders = funders + claims
        if "losses" in state:
            funders = funders - state["losses"]
        if "transfers" in state:
            funders, central = funders + state["transfers"], central - row_sum(state["transfers"])
        if "owed" not in state:
            return funders, central
        worth = self.succeeded(state, turn) * self.per_cell(lambda world: world.worth_of_payment(turn))
        return funders + state["owed"] * worth[:, None], central - state["promised"] * worth

    def worth_of_payment(self, turn: int) -> float:
        """What a unit paid for a commitment comes to by the end."""
        return 1.0

    @cached_property
    def _bounds(self) -> tuple[float, float, float]:
        return *self.welfare_bounds(), self.best_central_payoff()

    def outcomes(self, state: State, turn: int) -> dict[str, Array]:
        funders, central = self.final_payoffs(state, turn)
        worst, best, most_kept = self.per_cell(lambda world: world._bounds)
        welfare, funding = row_sum(funders) + central, self.context.funding
        own = self.mechanism.measure_outcomes(state, turn)
        if (claims := self.mechanism.insurance(state, turn, self.payoffs(state, turn)[0])) is not None:
            bill = row_sum(claims)
            own = own | {"insurer_bill": bill}
            welfare = welfare - bill
        return {
            **own,
            "success": self.succeeded(state, turn),
            "welfare": welfare,
            "welfare_realization": np.clip((welfare - worst) / (best - worst), 0, 1).round(12),
            "early_commitment": np.minimum(state["early"] / funding, 1),
            "early_participation": state["participation"] / funding / min(turn, measures.PARTICIPATION_ROUNDS),
            "exit_rate": state["withdrawn"] / funding,
            "defensive_intent": ratio(state["reported"], state["reports"]),
            "central_payoff": np.clip(ratio(central, np.array(most_kept), 0), 0, 1),
        }

    def cues(self, view: View) -> rule_funders.Cues:
        return rule_funders.Cues(*self.pressure(view), np.fmax(view["committed_share"], 0))

    def temperament(self, draws: Draws) -> State:
        return rule_funders.temperament(draws, self.context.funders, self.weights)

    def rule(self, phase: Phase, view: View, traits: State, turn: int, draws: Draws) -> Reply:
        if phase in self.closing_phases:
            return {"action": np.ones((len(draws), 1), np.int8)}
        if phase.name == REASSURE:
            return {"action": (self.pressure(view)[0] > 0).astype(np.int8)}
        if phase.role == OVERSEER:
            reply = self.mechanism.overseer_rule(phase, view, turn)
        elif phase.role == self.context.central:
            reply = self.mechanism.central_rule(phase, view, turn, self.urgency(turn))
        else:
            cues = self.cues(view)
            fear = rule_funders.fear(cues, traits["nerves"], self.weights, self.mechanism.reassurance(view))
            if self.conversation and WORRY in traits:
                fear = fear + self.weights.worry * traits[WORRY]
            funders = rule_funders.RuleFunders(phase, turn, draws, self.weights, cues, fear)
            if phase.signals:
                chance = funders.probability()
                if phase.answer == "choice":
                    chance = self._drawn(chance, turn, draws) * np.int8(100)
                return {"probability": self.defensive(chance)}
            reply = self.mechanism.funder_rule(phase, view, funders)
        for field in phase.fields:
            if field.name not in reply:
                reply[field.name] = np.full(reply["action"].shape, field.low, reply_types(phase)[field.name])
        return reply
