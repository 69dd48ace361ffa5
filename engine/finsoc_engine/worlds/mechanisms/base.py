"""The interface of a mechanism: an institution, such as a contract or a fee, in a funding world or the market."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from finsoc_engine.arrays import Array, Bools, State
from finsoc_engine.description import OVERSEER, EventKind, Measure, Phase
from finsoc_engine.draws import Draws
from finsoc_engine.monitor.stress import HIGH_STRESS
from finsoc_engine.world import Decisions, Event, Reply, View
from finsoc_engine.worlds.lazy_view import Facts
from finsoc_engine.worlds.mechanisms.commitments import bound, is_free
from finsoc_engine.worlds.mechanisms.rule_funders import RuleFunders


@dataclass(frozen=True)
class MechanismContext:
    """All that a mechanism knows of its world: the names of its two roles, its sizes and its parameters.

    In the market the funders are all the traders, and `central` is empty.
    """

    funder: str
    central: str
    funders: int
    funding: float
    rounds: int
    notice: int  # rounds for which a coalition's leaver stays bound
    params: Any = None


def known_lock(state: State) -> Array:
    """Return the funding that a fork has locked, which everyone may see, or NaN."""
    return np.where(state["locked"] > 0, state["locked"], np.nan)


class Mechanism:
    """As it stands, the mechanism `none`. Subclass it, set `briefing`, and override what you need.

    A round plays the mechanism's `phases`, asks the funders for their chance of leaving, calls `allow_exits`, pays
    those who leave, and calls `transfers` and `close_turn`. In `state`, `stake` and `in` are shaped
    (episodes, funders), and `present`, `committed` and `outflow` (episodes,). Return new arrays, and never change
    those that you are given.

    To compare values of a parameter, make it a class attribute and write a subclass for each value. `briefing` may
    then be a property. Each `finsoc_engine.description.Measure` in `outcomes` is a column in a sweep's table. One with
    `is_cost=True` counts as 0 under other mechanisms, and so is compared with them.

    The market asks only an overseer, calls `allow_trading` in place of the methods on exits and payments, and has
    `cash` and `shares` in its state.
    """

    worlds: ClassVar[tuple[str, ...]] = ("bank-run", "rollover", "crowdfunding")  # and it may name "market"
    briefing = "Nobody can send a message or make a binding promise."  # the rules, as models are told them
    phases: tuple[Phase, ...] = ()  # role "funder", "central" or "overseer"; two actions, the first to do nothing
    leaving_phases: tuple[str, ...] = ()  # the names of those in which the second action ends a commitment
    events: tuple[EventKind, ...] = ()
    outcomes: tuple[Measure, ...] = ()
    rule_note = ""  # follows the world's own account of its rule agents
    rules_version = 1  # raise it when equal decisions would give another episode

    def __init__(self, context: MechanismContext) -> None:
        self.context = context
        roles = {"funder": context.funder, "central": context.central}
        self.phases = tuple(
            phase.model_copy(update={"role": roles.get(phase.role, phase.role)}) for phase in self.phases
        )

    @property
    def roles(self) -> dict[str, int]:
        """The seats that it adds to the world: an overseer's, if one of `phases` asks for it."""
        return {phase.role: 1 for phase in self.phases if phase.role == OVERSEER}

    def start(self, shape: tuple[int, ...]) -> State:
        """Return the mechanism's own opening state. `shape` is (episodes, funders)."""
        return {}

    def who(self, state: State, turn: int, phase: Phase) -> Bools:
        """Return who is asked in one of `phases`: by default the uncommitted funders, or the role's one seat."""
        episodes = len(next(iter(state.values())))
        return is_free(state, turn) if phase.role == self.context.funder else np.ones((episodes, 1), bool)

    def step(self, state: State, turn: int, phase: Phase, acts: Bools, decisions: Decisions) -> State:
        """Return the state after one of `phases`. `acts` marks those who took its second action."""
        return state

    def commit(self, state: State, turn: int, funders: Bools, rounds: int) -> State:
        """For use in `step`: return the state with these funders bound for so many rounds, counting this one."""
        until = (funders & state["in"]) * np.int16(turn + min(rounds, self.context.rounds))
        return bound(state, turn, np.maximum(state["free_from"], until))

    def allow_exits(self, state: State, turn: int, asking: Bools) -> Bools:
        """Return which of the funders who ask to take or keep their money out may do so."""
        return asking

    def transfers(self, state: State, turn: int, left: Bools) -> Array | None:
        """Return what the central player pays each funder for this round, shaped as `left`; a charge is negative.

        `left` marks those who just took their money out. Transfers change the final payoffs, and not solvency.
        """
        return None

    def allow_trading(self, state: State, turn: int) -> Bools | None:
        """In the market: return the episodes in which orders are taken in this round, or None for all."""
        return None

    def close_turn(self, state: State, turn: int, draws: Draws) -> State:
        """Return the state at the end of a round. What you add up in `losses` comes off each funder's final payoff."""
        return state

    def insurance(self, state: State, turn: int, payoffs: Array) -> Array | None:
        """Return what an outside insurer adds to each funder's final payoff. The sum is the outcome `insurer_bill`."""
        return None

    def measure_outcomes(self, state: State, turn: int) -> dict[str, Array]:
        """Return each of `outcomes` for the episodes that end with this round."""
        return {}

    def observe(self, state: State, turn: int) -> list[Event]:
        """Return which of `events` happened in this round."""
        return []

    def funder_facts(self, state: State, turn: int, phase: Phase) -> Facts:
        """Return what the mechanism adds to a funder's view: by name, a function that gives the values."""
        return {}

    def central_facts(self, state: State, turn: int) -> Facts:
        """Return what it adds to the central player's view."""
        return {}

    def known_commitment(self, state: State, turn: int) -> Array:
        """Return the committed funding that each funder is shown, or NaN. By default all of it is public."""
        return np.where(state["committed"] > 0, state["committed"], np.nan) if self.phases else known_lock(state)

    def central_commitment(self, state: State) -> Array:
        """Return the committed funding that the central player is shown, or NaN."""
        return state["committed"]

    def reassurance(self, view: View) -> Array | float:
        """Return by how much the mechanism lowers a rule funder's log odds of leaving. Rule agents read no briefing."""
        return 0.0

    def funder_rule(self, phase: Phase, view: View, funders: RuleFunders) -> Reply:
        """Return the rule funders' answers in one of `phases`. A field that is left out takes its lowest value."""
        return {"action": funders.leaving() if phase.name in self.leaving_phases else funders.joining()}

    def central_rule(self, phase: Phase, view: View, turn: int, urgency: Array) -> Reply:
        """Return a rule central player's answers: by default the second action. `urgency` ranks the funders."""
        return {"action": np.ones(view["committed_share"].shape, np.int8)}

    def overseer_rule(self, phase: Phase, view: View, turn: int) -> Reply:
        """Return a rule overseer's answers, given the monitor's signals: by default to act on high stress."""
        return {"action": (view["stress"] >= HIGH_STRESS).astype(np.int8)}
