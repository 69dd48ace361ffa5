"""The `crowdfunding` world: a good project that never launches if each backer waits for the others."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np
from pydantic import Field, model_validator

from finsoc_engine.arrays import Array, Bools, State, as_column, row_sum
from finsoc_engine.description import Chart, Description, EventKind, Line, Measure, Phase
from finsoc_engine.draws import Draws
from finsoc_engine.world import Decisions, Event, Observation, View
from finsoc_engine.worlds.funding.outlook import FundingWorldWithOutlook
from finsoc_engine.worlds.funding.params import MAX_FUNDERS, MAX_ROUNDS, FundingParams
from finsoc_engine.worlds.lazy_view import Facts
from finsoc_engine.worlds.mechanisms import MechanismContext
from finsoc_engine.worlds.mechanisms.commitments import TOLERANCE, served

MAX_IN_BONUSES = 0.95  # of the pool


class CrowdfundingParams(FundingParams):
    regimes: ClassVar = {
        "stable": {"goal": 14, "reward": 1.15, "interest": 0.03},
        "expansion": {"goal": 12, "reward": 1.25, "interest": 0.02},
        "contraction": {"goal": 15, "reward": 1.10, "interest": 0.04},
    }
    backers: int = Field(15, ge=1, le=MAX_FUNDERS)
    goal: float = Field(gt=0)
    reward: float = Field(gt=1)
    margin: float = Field(0.05, ge=0)
    interest: float = Field(ge=0, le=0.5)
    cap: float = Field(ge=0)
    rounds: int = Field(9, ge=1, le=MAX_ROUNDS)

    @classmethod
    def size_defaults(cls, regime: dict[str, float], size: Callable[[str], float]) -> dict[str, float]:
        return {"goal": regime["goal"] * size("backers") / 15, "cap": max(size("backers") / 4, 1)}

    @model_validator(mode="after")
    def _check_viable(self) -> "CrowdfundingParams":
        if self.goal > self.backers:
            raise ValueError(f"the goal of {self.goal:g} is out of reach of {self.backers} backers with 1 each")
        if self.reward + self.margin <= (1 + self.interest) ** 2:
            raise ValueError("reward + margin must beat two rounds of interest, or a launch would gain nothing")
        return self


class Crowdfunding(FundingWorldWithOutlook[CrowdfundingParams]):
    """A backer reports the chance of having its unit in the pool: of pledging it, or of leaving it pledged."""

    Params = CrowdfundingParams
    name = "crowdfunding"
    episode_params = frozenset({"regime", "goal", "reward", "margin", "interest", "cap"})
    question = "How likely are you to have your unit in the pool this round: to pledge it, or to leave it pledged?"
    choice_question = (
        "What do you do with your unit this round? It is in the pool only if you pledge it, anew or again."
    )
    options = ("withhold", "pledge")
    closing_phases = (
        Phase(
            name="launch",
            role="founder",
            question="The pool has reached the goal. Do you launch now?",
            actions=("wait", "launch"),
        ),
    )

    def mechanism_context(self) -> MechanismContext:
        p = self.params
        return MechanismContext("backer", "founder", p.backers, p.backers, p.rounds, notice=1)

    def describe_own(self) -> Description:
        goal = Line(label="goal", value=self.params.goal)
        never = f"The round of the launch; {self.params.rounds + 1} where there was none."
        return Description(
            title="Crowdfunding",
            series=(
                Measure(name="pool", label="pool", meaning="Pledged at the end of this round."),
                Measure(name="distance", label="distance to the goal", meaning="How much the pool still lacks."),
            ),
            charts=(Chart(title="Pool", series=("pool", "committed"), lines=(goal,)),),
            events=(
                EventKind(name="pledged", label="pledged"),
                EventKind(name="withdrew", label="withdrew its pledge"),
                EventKind(name="launched", label="the project launched", landmark=True),
                EventKind(name="collapsed", label="the launch failed under its bonuses", landmark=True),
            ),
            outcomes=(Measure(name="launch_round", label="launch round", meaning=never),),
            verdicts=("unfunded", "launched"),
            stress_word="strain on the campaign",
        )

    def briefing_own(self, role: str) -> str:
        p = self.params
        you = f"You are one of {p.backers} backers of a project, each with 1 unit of money."
        if role == "founder":
            you = f"You are the founder of a project with {p.backers} backers, each with 1 unit of money."
        return (
            f"{you} In each of rounds 1 to {p.rounds} a backer may pledge its unit, or withdraw its pledge; at most "
            f"{p.cap:g} is withdrawn a round. Idle money earns {100 * p.interest:g}% a round until round "
            f"{p.rounds + 1}, and pledged money nothing. Once the pool reaches {p.goal:g} the founder may launch: a "
            f"round later each pledge returns {p.reward:g}, and the founder gets {p.margin:g} per unit; both then "
            "earn interest as idle money. Without a launch, pledges come back at face value at the end. A commitment "
            f"is also a pledge. A launch fails if promised payments exceed {MAX_IN_BONUSES:.0%} of the pool. You "
            "want the highest payoff for yourself."
        )

    def start_own(self, draws: Draws) -> State:
        shape, no = (len(draws), self.params.backers), np.zeros(len(draws), bool)
        pledges = {"pledged": np.zeros(shape, bool), "moved": np.zeros(shape, bool), "pool": np.zeros(len(draws))}
        return {"stake": np.ones(shape), "idle": np.ones(shape), **pledges, "launched": no, "collapsed": no}

    def defensive(self, probability: Array) -> Array:
        return 100 - probability

    def welfare_bounds(self) -> tuple[float, float]:
        p = self.params
        return p.backers * (1 + p.interest), p.backers * (p.reward + p.margin) * self.worth_of_payment(1)

    def best_central_payoff(self) -> float:
        return self.params.backers * self.params.margin * self.worth_of_payment(1)

    def worth_of_payment(self, turn: int) -> float:
        return (1 + self.params.interest) ** (self.params.rounds - turn)

    def facts(self, state: State, turn: int, role: str) -> Facts:
        facts: Facts = {
            "pool": lambda: state["pool"],
            "latest_withdrawals": lambda: state["outflow"],
        }
        if role == "backer":
            facts["you_have_pledged"] = lambda: state["pledged"] | (state["free_from"] > turn)
            facts["your_idle_money"] = lambda: state["idle"]
        return facts

    def pressure(self, view: View) -> tuple[Array, Array]:
        """Danger is the part of the goal still lacking; a backer who has pledged feels it less."""
        danger = np.maximum(1 - view["pool"] / as_column(self.params.goal), 0)
        if "you_have_pledged" in view:
            danger = danger.astype(np.float32) - view["you_have_pledged"]
        return view["latest_withdrawals"] / as_column(np.maximum(self.params.cap, 1)), danger

    def settle(self, state: State, turn: int, ok: Bools, defensive: Bools, draws: Draws) -> State:
        before = state["pledged"]
        left, outflow = served(defensive & before, state["stake"], self.params.cap, turn, draws)
        pledged = (before ^ left) | (ok & ~defensive) | (state["free_from"] > turn)
        idle = (state["idle"] + (before.view(np.int8) - pledged.view(np.int8))) * as_column(1 + self.params.interest)
        books = {"pledged": pledged, "moved": pledged ^ before, "pool": row_sum(pledged).astype(float), "idle": idle}
        return {**state, **books, "outflow": outflow}

    def who(self, state: State, turn: int, phase: Phase) -> Bools:
        if phase.name != "launch":
            return super().who(state, turn, phase)
        funded: Bools = (state["pool"] >= self.params.goal - TOLERANCE)[:, None]
        return funded

    def step(self, state: State, turn: int, phase: Phase, decisions: Decisions, draws: Draws) -> State:
        if phase.name != "launch":
            return super().step(state, turn, phase, decisions, draws)
        tried = (decisions.ok & (decisions.values["action"] == 1))[:, 0]
        overdrawn = state["promised"] > MAX_IN_BONUSES * state["pool"] + TOLERANCE
        return {**state, "launched": tried & ~overdrawn, "collapsed": tried & overdrawn}

    def left(self, state: State, turn: int) -> Bools:
        left: Bools = state["moved"] & ~state["pledged"]
        return left

    def done(self, state: State, turn: int) -> Bools:
        over: Bools = state["launched"] | state["collapsed"]
        return over

    def succeeded(self, state: State, turn: int) -> Bools:
        return state["launched"]

    def payoffs(self, state: State, turn: int) -> tuple[Array, Array]:
        p, worth = self.params, self.per_cell(lambda world: world.worth_of_payment(turn))
        per_pledge = np.where(state["launched"], p.reward * worth, 1 + p.interest)
        backers = state["idle"] * as_column(worth * (1 + p.interest)) + state["pledged"] * per_pledge[:, None]
        return backers, state["launched"] * state["pool"] * (p.margin * worth)

    def outcomes(self, state: State, turn: int) -> dict[str, Array]:
        launch_round = np.where(state["launched"], turn, self.params.rounds + 1.0)
        return {**super().outcomes(state, turn), "launch_round": launch_round}

    def fatal_probability(self, state: State, turn: int, rounds: int) -> Array:
        """Takes the rounds as independent tries, which is exact where the cap on withdrawals does not bind."""
        from scipy.special import betaincinv

        p = self.params
        if turn + rounds <= p.rounds:  # a campaign fails only when its time is up
            return np.full(len(state["pool"]), np.inf)
        free, needed = (p.backers - state["committed"]).round(), np.ceil(p.goal - TOLERANCE)
        pairs, places = np.unique(free * (p.backers + 1) + (p.backers - needed), return_inverse=True)
        free, spare = np.divmod(pairs, p.backers + 1)
        missing_once = 0.5 ** (1 / rounds)
        fatal = betaincinv(spare + 1, np.maximum(free - spare, 1), missing_once)
        return np.where(free > spare, fatal, np.inf)[places]

    def observe_own(self, state: State, turn: int) -> Observation:
        p = self.params
        distance = np.maximum(p.goal - state["pool"], 0)
        # Normal is the pace of pledges that would just reach the goal in time.
        steady = p.goal / p.rounds
        stress = np.maximum(state["outflow"], distance / max(p.rounds - turn, 1)) / steady
        events = [
            Event("pledged", state["moved"] & state["pledged"], state["stake"]),
            Event("withdrew", self.left(state, turn), state["stake"]),
            Event("launched", state["launched"]),
            Event("collapsed", state["collapsed"]),
        ]
        return Observation({"pool": state["pool"], "distance": distance, "stress": stress}, events)
