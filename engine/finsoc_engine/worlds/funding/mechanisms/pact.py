"""What `agreement` and `coalition` share: an unpaid commitment that lasts until notice."""

import numpy as np

from finsoc_engine.arrays import Array, Bools, State
from finsoc_engine.description import EventKind, Phase
from finsoc_engine.world import Event
from finsoc_engine.worlds.lazy_view import Facts
from finsoc_engine.worlds.mechanisms.base import Mechanism, known_lock
from finsoc_engine.worlds.mechanisms.commitments import LOCKED, UNTIL_NOTICE, bound, put

WORTH_DISCLOSING = 0.2  # to rule agents: a smaller committed share would reassure nobody


class Pact(Mechanism):
    """Unpaid, and binding until notice. Members see its total; the others only while it is disclosed."""

    def start(self, shape: tuple[int, ...]) -> State:
        never = np.zeros(shape, np.int16)
        return {"joined_in": never, "notice_in": never, "disclosed_in": np.zeros(shape[0], np.int16)}

    def members(self, state: State, turn: int) -> Bools:
        members: Bools = (state["joined_in"] > 0) & (state["free_from"] > turn)
        return members

    def known_commitment(self, state: State, turn: int) -> Array:
        informed = self.members(state, turn) | (state["disclosed_in"] > 0)[:, None]
        return np.where(informed, state["committed"][:, None], known_lock(state)[:, None])

    def funder_facts(self, state: State, turn: int, phase: Phase) -> Facts:
        return {"you_are_bound": lambda: state["free_from"] > turn}

    def joined(self, state: State, turn: int, acts: Bools) -> State:
        state = bound(state, turn, put(state["free_from"], acts, UNTIL_NOTICE))
        return {**state, "joined_in": put(state["joined_in"], acts, turn)}

    def gave_notice(self, state: State, turn: int, acts: Bools, rounds: int) -> State:
        acts = acts & (state["free_from"] != LOCKED)
        terms = {"free_from": put(state["free_from"], acts, turn + rounds)}
        return {**state, **terms, "notice_in": put(state["notice_in"], acts, turn)}

    def observe(self, state: State, turn: int) -> list[Event]:
        return [
            Event("joined", state["joined_in"] == turn, state["stake"]),
            Event("notice", state["notice_in"] == turn),
            Event("disclosed", state["disclosed_in"] == turn),
        ]


def pact_events(joining: str) -> tuple[EventKind, ...]:
    return (
        EventKind(name="joined", label=joining, standing="committed"),
        EventKind(name="notice", label="gave notice", standing="leaving"),
        EventKind(name="disclosed", label="the committed total was disclosed", landmark=True),
    )
