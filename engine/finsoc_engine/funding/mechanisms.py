"""Ways for funders to commit, each written once for every funding world."""

import numpy as np

from finsoc_engine.arrays import State, ratio, row_sum
from finsoc_engine.description import EventKind, Field, Phase
from finsoc_engine.world import Ask, Decisions, Event, View

NEVER = np.iinfo(np.int16).max


class Mechanism:
    """No messages and no contracts. Subclasses bind a funder by moving its `free_from` round."""

    phases: tuple[Phase, ...] = ()
    events: tuple[EventKind, ...] = ()
    briefing = "You cannot talk to the others or make any binding promise."

    def __init__(self, role: str, notice: int) -> None:
        self.notice = notice

    def start(self, state: State) -> State:
        return state

    def disclosures(self, state: State, turn: int) -> View:
        """The certified facts that each funder is entitled to."""
        return {}

    def ask(self, state: State, turn: int, phase: Phase, view: View) -> Ask:
        raise NotImplementedError

    def step(self, state: State, turn: int, phase: Phase, decisions: Decisions) -> State:
        raise NotImplementedError

    def observe(self, state: State, turn: int) -> list[Event]:
        return []


class Coalition(Mechanism):
    events = (
        EventKind(name="joined", label="joined the coalition", standing="committed"),
        EventKind(name="notice", label="gave notice", standing="leaving"),
        EventKind(name="released", label="is free again", standing="free"),
        EventKind(name="disclosed", label="the coalition disclosed its total", landmark=True),
    )

    def __init__(self, role: str, notice: int) -> None:
        super().__init__(role, notice)
        publish = Field(name="disclose", kind="flag", meaning="your vote to show outsiders the coalition's total")
        self.phases = (
            Phase(name="join", role=role, question="Do you join the coalition?", actions=("decline", "join")),
            Phase(
                name="membership",
                role=role,
                question="Do you remain in the coalition, and should it disclose its total?",
                actions=("remain", "notice"),
                fields=(publish,),
            ),
        )
        self.briefing = (
            f"Any {role} may join an unpaid coalition. A member cannot take its money out. To leave, it gives "
            f"notice, stays bound for {notice} round(s) counting that one, and can never rejoin. Members see "
            "the coalition; the others see its total only once a strict majority of members has voted for that."
        )

    def start(self, state: State) -> State:
        never = np.zeros(state["stake"].shape, np.int16)
        return {**state, "joined_in": never, "disclosed_in": never[:, 0]}

    def disclosures(self, state: State, turn: int) -> View:
        member = state["free_from"] > turn
        share = ratio(row_sum(state["stake"] * member), row_sum(state["stake"]))[:, None]
        informed = member | (state["disclosed_in"] > 0)[:, None]
        return {"you_are_a_member": member, "committed_share": np.where(informed, share, np.nan)}

    def ask(self, state: State, turn: int, phase: Phase, view: View) -> Ask:
        if phase.name == "join":
            return Ask(state["in"] & (state["joined_in"] == 0), view)
        return Ask(state["free_from"] == NEVER, view)

    def step(self, state: State, turn: int, phase: Phase, decisions: Decisions) -> State:
        acts = decisions.ok & (decisions.values["action"] == 1)
        if phase.name == "join":
            joined_in = np.where(acts, np.int16(turn), state["joined_in"])
            return {**state, "joined_in": joined_in, "free_from": np.where(acts, NEVER, state["free_from"])}
        votes = row_sum(decisions.ok & decisions.values["disclose"])
        carried = (2 * votes > row_sum(state["free_from"] > turn)) & (state["disclosed_in"] == 0)
        return {
            **state,
            "free_from": np.where(acts, np.int16(turn + self.notice), state["free_from"]),
            "disclosed_in": np.where(carried, np.int16(turn), state["disclosed_in"]),
        }

    def observe(self, state: State, turn: int) -> list[Event]:
        return [
            Event("joined", state["joined_in"] == turn, state["stake"]),
            Event("notice", state["free_from"] == turn + self.notice),
            Event("released", state["free_from"] == turn),
            Event("disclosed", state["disclosed_in"] == turn),
        ]


MECHANISMS: dict[str, type[Mechanism]] = {"none": Mechanism, "coalition": Coalition}
