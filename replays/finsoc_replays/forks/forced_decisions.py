"""Reading what the user forces, tells or mutes, and checking that the agent is asked in that turn."""

from dataclasses import replace

import numpy as np

from finsoc_engine.agents.script import coded_answer
from finsoc_engine.description import Description, Frozen
from finsoc_engine.errors import InputError, unknown
from finsoc_engine.loop import play, run_sync
from finsoc_engine.policy import Policy, Request
from finsoc_engine.schema import DecisionStatus
from finsoc_engine.simulation import Simulation
from finsoc_engine.talk.conversation import Conversation
from finsoc_engine.talk.settings import Mute, rumour_name
from finsoc_engine.world import Decisions
from finsoc_replays.forks.resimulate import resimulate
from finsoc_replays.forks.runner import ForkPlan
from finsoc_replays.forks.seat_changes import ASKED_KINDS, agents_named
from finsoc_replays.forks.spec import ForcedDecision, ForkChange, Told
from finsoc_replays.scenarios.catalogue import parse_settings, parse_value
from finsoc_replays.store import Reader, Run, select


def forced_decision(description: Description, who: str, answer: str) -> ForcedDecision:
    """Parse a forced answer: a probability or `ACTION,FIELD=VALUE,...`, by a name, a number or a role of one seat."""
    name, agents = agents_named(description, who)
    if len(agents) > 1:
        raise InputError(f"Force one {name} at a time, such as {description.agents[agents[0]][0]}.")
    agent = agents[0]
    phases = [phase for phase in description.phases if phase.role == description.agents[agent][1].role]
    first, *rest = (part.strip() for part in answer.split(","))
    given, value = parse_settings(rest, "--force"), parse_value(first.lower().removesuffix("%"))
    for phase in phases:
        if value in (*phase.actions, *phase.options):
            given["action"] = value
        elif not (phase.actions or isinstance(value, str | list | dict)) and phase.fields:
            given[phase.fields[0].name] = value
        else:
            continue
        values = coded_answer(phase, given, "the forced reply")
        return ForcedDecision(agent=agent, phase=phase.name, values=values, text=f"{name} = {answer}")
    choices = [", ".join(phase.actions or phase.options) or f"a {phase.fields[0].name}" for phase in phases]
    raise InputError(f"{who} cannot answer {first!r}. Its choices here: {'; '.join(choices) or 'none'}.")


def is_recorded(run: Run, episode: int, turn: int, forced: ForcedDecision) -> bool:
    """Return whether the agent gave just this answer in that turn of a stored episode."""
    phase = [phase.name for phase in run.manifest.cell_of(episode).description.phases].index(forced.phase)
    with Reader([run]) as reader:
        rows = select(reader, "decisions", episode=episode, turn=turn, phase=phase, agent=forced.agent)
        return rows.where(status=DecisionStatus.OK).read(*forced.values).to_pylist() == [forced.values]


def told_text(description: Description, who: str, text: str) -> Told:
    """Return what an agent, or every agent of a role, is told. Raise InputError unless each of them reads prompts."""
    name, agents = agents_named(description, who)
    for reader, seats in map(description.agents.__getitem__, agents):
        if seats.kind not in ASKED_KINDS:
            raise InputError(
                f"{reader} is a {seats.kind} agent, which cannot read what it is told. Force its answer with --force, "
                f"or seat a model with --set {reader}.model=PROVIDER:NAME --live."
            )
    if not text.strip():
        raise InputError(f"There is nothing to tell {name}. Give --tell AGENT=TEXT.")
    return Told(who=name, text=text.strip(), first=agents.start, stop=agents.stop)


def edited_prompt(description: Description, who: str, text: str) -> Told:
    """Return the prompt that an agent gets for its main decision. Raise InputError unless it reads prompts."""
    if not text.strip():
        raise InputError(f"The prompt for {who} is empty.")
    told = told_text(description, who, text)
    return told.model_copy(update={"phase": description.phases[main_phase(description, told.first)].name})


def muted_voice(description: Description, conversation: Conversation | None, who: str, at: int) -> Mute:
    """Return the mute of an agent, a role or a rumour from turn `at` on. Raise InputError if it has no voice then."""
    if not conversation:
        raise InputError(f"Cannot mute {who}: this run has no `talk` and no `rumours`.")
    name, word = who.strip().lower().replace("rumor", "rumour"), description.turn_word
    if name.startswith("rumour"):
        names = [rumour_name(number) for number in range(len(conversation.rumours))]
        if name not in names:
            raise unknown("rumour", who, names, "this episode")
        number = names.index(name)
        planted = conversation.rumours[number].turn
        if planted < at:
            raise InputError(
                f"Cannot mute {name} from {word} {at}: it was read in {word} {planted}. Use --at {planted}."
            )
        return Mute(who=name, first=number, stop=number + 1, is_rumour=True, from_turn=at)
    name, agents = agents_named(description, who)
    is_talking_member = agents[0] in conversation.members and conversation.columns(conversation.phase)
    if agents[0] != conversation.central and not is_talking_member:
        raise InputError(f"Cannot mute {name}: it sends no messages in this run.")
    return Mute(who=name, first=agents.start, stop=agents.stop, from_turn=at)


def main_phase(description: Description, agent: int) -> int:
    """Return the number of the phase that gives an agent's stance, or else of the first of its role."""
    role, phases = description.agents[agent][1].role, description.phases
    return min(range(len(phases)), key=lambda place: (phases[place].role != role, not phases[place].signals))


def recorded_prompt(run: Run, episode: int, turn: int, agent: int) -> str:
    """Return the prompt of an agent's main decision in a stored turn. It is empty if none was sent."""
    phase = main_phase(run.manifest.cell_of(episode).description, agent)
    with Reader([run]) as reader:
        calls = select(reader, "calls", episode=episode, turn=turn, phase=phase, agent=agent)
        return "".join(call["prompt"] or "" for call in calls.read("prompt", order=["attempt"], limit=1).to_pylist())


def check_asked(run: Run, episode: int, plan: ForkPlan, change: ForkChange, cell: int) -> None:
    """Raise InputError if an agent that one branch forces or tells would not be asked in that turn. Calls no model.

    Who is asked can depend on earlier phases of that turn, which models have yet to answer. For them it is enough
    that the agent is asked after the recorded answers, or after those of rule agents.
    """
    simulation = plan.simulations[cell]
    trials = [simulation]
    if not simulation.batched:
        trials = [
            Simulation.played_by(_RecordedAnswers(run, episode), simulation.world, simulation.description),
            Simulation.of(plan.scenarios[cell].model_copy(update={"model": "rule"}), simulation.world),
        ]
    asked = {choice for trial in trials for choice in run_sync(_asked(plan, trial, cell, change.at))}
    word = simulation.description.turn_word
    for forced in change.forced:
        if (forced.phase, forced.agent) not in asked:
            raise InputError(
                f"Cannot force {forced.text}: it has no such choice in {word} {change.at} of this fork. It may have "
                "left, be committed by then, or not be due."
            )
    for told in change.told:
        if not any(told.first <= agent < told.stop and told.phase in (None, phase) for phase, agent in asked):
            raise InputError(
                f"Cannot tell {told.who} anything in {word} {change.at} of this fork: it is not asked then. It may "
                "have left, be committed by then, or not be due."
            )


class _RecordedAnswers(Policy[Frozen]):
    """Answers as one stored episode did, and gives no answer in a phase that the episode did not have."""

    def __init__(self, run: Run, episode: int) -> None:
        self._episodes = np.array([episode])
        with Reader([run]) as reader:
            [(self._record, _)] = resimulate(run, reader, self._episodes)

    async def decide(self, request: Request) -> Decisions:
        if all(phase.name != request.phase.name for phase in self._record.description.phases):
            return Decisions(request.blank_reply(), np.zeros_like(request.who))
        return await self._record.groups[0].policy.decide(replace(request, episodes=self._episodes))


async def _asked(plan: ForkPlan, simulation: Simulation, cell: int, at: int) -> set[tuple[str, int]]:
    """The (phase, agent) pairs that are asked in turn `at`, when `simulation` plays the fork."""
    assert plan.episode_factory
    async for turn in play(*plan.episode_factory(simulation, np.array([cell]))):
        if turn.batch.turn == at:
            return {
                (step.phase.name, simulation.description.first_agent(step.phase.role) + seat)
                for step in turn.steps
                for seat in np.flatnonzero(step.asked[0]).tolist()
            }
    return set()
