"""`agreement`: the central player asks funders to sign, unpaid, and picks whether to publish the total."""

import numpy as np

from finsoc_engine.arrays import Array, Bools, State
from finsoc_engine.description import Phase
from finsoc_engine.world import Decisions, Reply, View
from finsoc_engine.worlds.funding.mechanisms.pact import WORTH_DISCLOSING, Pact, pact_events
from finsoc_engine.worlds.lazy_view import Facts
from finsoc_engine.worlds.mechanisms.base import MechanismContext
from finsoc_engine.worlds.mechanisms.commitments import TOLERANCE, UNTIL_NOTICE, is_free, put


class AgreementMechanism(Pact):
    events = pact_events("signed the agreement")
    leaving_phases = ("renew",)

    def __init__(self, context: MechanismContext) -> None:
        super().__init__(context)
        funder, central = context.funder, context.central
        asking = f"Do you ask the uncommitted {funder}s to sign the agreement this round?"
        telling = f"Do you disclose the committed total to the {funder}s who have not signed?"
        self.phases = (
            Phase(name="propose", role=central, question=asking, actions=("wait", "propose")),
            Phase(name="sign", role=funder, question="Do you sign the agreement?", actions=("decline", "sign")),
            Phase(name="renew", role=funder, question="Do you remain a signer?", actions=("remain", "notice")),
            Phase(name="publish", role=central, question=telling, actions=("withhold", "disclose")),
        )
        self.briefing = (
            f"In any round the {central} may propose an unpaid agreement, which each {funder} signs or declines. "
            "Signing commits the signer's money. A signer who gives notice is bound that round and free the next. "
            f"Signers see the committed total; the others see it only if the {central} discloses it."
        )

    def start(self, shape: tuple[int, ...]) -> State:
        return {**super().start(shape), "proposed_in": np.zeros(shape[0], np.int16)}

    def central_facts(self, state: State, turn: int) -> Facts:
        return {"total_is_disclosed": lambda: state["disclosed_in"] > 0}

    def who(self, state: State, turn: int, phase: Phase) -> Bools:
        asked: Bools
        if phase.name == "propose":
            asked = (state["present"] - state["committed"] > TOLERANCE)[:, None]
        elif phase.name == "sign":
            asked = is_free(state, turn) & (state["proposed_in"] == turn)[:, None]
        elif phase.name == "renew":
            asked = (state["free_from"] == UNTIL_NOTICE) & (state["joined_in"] < turn)
        else:
            signed = state["committed"] - state["locked"] > TOLERANCE
            asked = (signed & (state["present"] - state["committed"] > TOLERANCE))[:, None]
        return asked

    def step(self, state: State, turn: int, phase: Phase, acts: Bools, decisions: Decisions) -> State:
        if phase.name == "propose":
            return {**state, "proposed_in": put(state["proposed_in"], acts[:, 0], turn)}
        if phase.name == "sign":
            return self.joined(state, turn, acts)
        if phase.name == "renew":
            return self.gave_notice(state, turn, acts, 1)
        since = put(state["disclosed_in"], acts[:, 0] & (state["disclosed_in"] == 0), turn)
        return {**state, "disclosed_in": put(since, (decisions.ok & ~acts)[:, 0], 0)}

    def central_rule(self, phase: Phase, view: View, turn: int, urgency: Array) -> Reply:
        if phase.name == "publish":
            return {"action": (view["committed_share"] >= WORTH_DISCLOSING).view(np.int8)}
        return super().central_rule(phase, view, turn, urgency)
