"""`coalition`: funders bind themselves, and vote on telling the others."""

import numpy as np

from finsoc_engine.arrays import Array, Bools, State, row_sum
from finsoc_engine.description import Field, Phase
from finsoc_engine.world import Decisions, Reply, View
from finsoc_engine.worlds.funding.mechanisms.pact import WORTH_DISCLOSING, Pact, pact_events
from finsoc_engine.worlds.lazy_view import Facts, listing
from finsoc_engine.worlds.mechanisms.base import MechanismContext, known_lock
from finsoc_engine.worlds.mechanisms.commitments import LOCKED, UNTIL_NOTICE, is_free, put
from finsoc_engine.worlds.mechanisms.rule_funders import RuleFunders


class CoalitionMechanism(Pact):
    events = pact_events("joined the coalition")
    leaving_phases = ("membership",)

    def __init__(self, context: MechanismContext) -> None:
        super().__init__(context)
        role = context.funder
        vote = Field(name="disclose", kind="flag", meaning="your vote to show outsiders the coalition's total")
        self.phases = (
            Phase(name="join", role=role, question="Do you join the coalition?", actions=("decline", "join")),
            Phase(
                name="membership",
                role=role,
                question="Do you remain in the coalition, and should it disclose its total?",
                actions=("remain", "notice"),
                fields=(vote,),
            ),
        )
        bound = "in that round" if context.notice == 1 else f"for {context.notice} rounds counting that one"
        self.briefing = (
            f"Any {role} may join an unpaid coalition, which commits its money. To leave, a member gives notice, "
            f"stays bound {bound}, and can never rejoin. Members see the "
            "coalition; the others see its total only once a strict majority of members has voted for that."
        )

    def central_commitment(self, state: State) -> Array:
        return np.where(state["disclosed_in"] > 0, state["committed"], known_lock(state))

    def funder_facts(self, state: State, turn: int, phase: Phase) -> Facts:
        def members() -> Bools:
            return self.members(state, turn)

        return {
            **super().funder_facts(state, turn, phase),
            "coalition_members": lambda: listing(members(), members(), position=state["stake"]),
            "members_who_gave_notice": lambda: listing(members(), state["notice_in"] > 0),
        }

    def who(self, state: State, turn: int, phase: Phase) -> Bools:
        if phase.name == "join":
            outsiders: Bools = is_free(state, turn) & (state["joined_in"] == 0)
            return outsiders
        # A locked member cannot leave, but has a vote until the total is out.
        voting = (state["free_from"] == LOCKED) & (state["joined_in"] > 0) & (state["disclosed_in"] == 0)[:, None]
        members: Bools = (state["free_from"] == UNTIL_NOTICE) | voting
        return members

    def step(self, state: State, turn: int, phase: Phase, acts: Bools, decisions: Decisions) -> State:
        if phase.name == "join":
            return self.joined(state, turn, acts)
        votes = row_sum(decisions.ok & decisions.values["disclose"].astype(np.bool_, copy=False))
        carried = (2 * votes > row_sum(self.members(state, turn))) & (state["disclosed_in"] == 0)
        state = self.gave_notice(state, turn, acts, self.context.notice)
        return {**state, "disclosed_in": put(state["disclosed_in"], carried, turn)}

    def funder_rule(self, phase: Phase, view: View, funders: RuleFunders) -> Reply:
        reply = super().funder_rule(phase, view, funders)
        if phase.name == "membership":
            reply["disclose"] = np.broadcast_to(funders.cues.commitment >= WORTH_DISCLOSING, funders.fear.shape)
        return reply
