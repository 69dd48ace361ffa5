"""What was said in stored episodes, who read it, and what each speaker did. It needs no world's code."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np

from finsoc_engine.arrays import Array, Rows, grouped, take
from finsoc_engine.description import Description
from finsoc_engine.draws import Draws
from finsoc_engine.schema import DecisionStatus
from finsoc_engine.talk.conversation import Conversation, Inbox
from finsoc_engine.talk.network import NOBODY
from finsoc_engine.talk.settings import Mute, rumour_name
from finsoc_engine.talk.words import repeats, urging
from finsoc_replays.forks.spec import ForkSpec
from finsoc_replays.store import KNOWN, Cell, Reader, Run, select
from finsoc_replays.store.columns import to_numpy

MAX_SEAT_TURNS = 300_000  # that are read at once


@dataclass(frozen=True)
class SentMessage:
    """A message, or a rumour, which has no `seat`. `did` is what the speaker did in that turn.

    `readers` counts the agents who were asked something with it in their prompt.
    """

    turn: int
    name: str
    seat: int | None
    text: str
    readers: int
    did: str = ""
    urged_staying_while_leaving: bool = False


@dataclass(frozen=True, eq=False)
class EpisodeTalk:
    """An episode's messages in order, and how far each rumour spread.

    `heard` and `exposed` hold, by rumour and member, the first turn in which that was so, or 0.
    A member has `heard` a rumour on reading it, or a message that repeats its words. It is `exposed` on reading
    anything from a member who was: no retelling in other words can have gone further.
    """

    episode: int
    conversation: Conversation
    messages: list[SentMessage]
    heard: Array
    exposed: Array

    def planted(self, turn: int) -> list[int]:
        """Return the numbers of the rumours that were planted by a turn, and not muted."""
        conversation = self.conversation
        return [
            number
            for number, rumour in enumerate(conversation.rumours)
            if rumour.turn <= turn and not conversation.muted(rumour.turn)[conversation.rumour_voice(number)]
        ]

    def recent(self, turn: int, most: int) -> list[SentMessage]:
        """Return the last `most` messages and rumours up to a turn."""
        end = bisect_right(self.messages, turn, key=attrgetter("turn"))
        return self.messages[max(0, end - most) : end]

    def hearers(self, rumour: int, turn: int) -> list[tuple[int, int]]:
        """Return the agents who had heard a rumour by a turn, each with the turn in which it did, the latest first."""
        since = zip(self.conversation.members, self.heard[rumour].tolist(), strict=True)
        return sorted(((agent, first) for agent, first in since if 0 < first <= turn), key=lambda pair: -pair[1])


def conversation_of(cell: Cell) -> Conversation | None:
    """Return the conversation of a stored cell, or None if it has no talk and no rumours."""
    scenario = cell.scenario
    talk = scenario.talk if scenario and scenario.talk and scenario.talk.is_on else None
    if not scenario or not (talk or scenario.rumours):
        return None
    roles: Counter[str] = Counter()
    for seats in cell.description.seats:
        roles[seats.role] += seats.count
    return Conversation.of(talk, scenario.rumours, cell.description, roles)


def has_talk(run: Run) -> bool:
    """Return whether any cell of a run has talk or rumours."""
    return any(map(conversation_of, run.manifest.cells))


def seat_turns(description: Description) -> int:
    """Return the size of an episode, to compare with MAX_SEAT_TURNS."""
    return description.seat_count * (description.horizon or 1)


def read_talk(run: Run, reader: Reader, episodes: list[int]) -> Iterator[EpisodeTalk]:
    """Yield the talk of some episodes of one cell, as far as they are stored. The cell must have a conversation."""
    cell, spec = run.manifest.cell_of(episodes[0]), ForkSpec.of(run)
    conversation = conversation_of(cell)
    assert conversation and cell.scenario
    unknown = dict.fromkeys(("agent", "rumour", "action", "probability"), -1) | {"stance": 0}
    wanted = (
        (select(reader, "messages", muted=False), ("rumour", "text")),
        (select(reader, "decisions"), ("phase", "status", "action", "probability", "stance")),
        (select(reader, "events", agent=KNOWN), ("kind",)),
    )
    keys = ("episode", "turn", "agent")
    tables = [
        to_numpy(rows.where(episode=episodes).read(*keys, *columns, fill=unknown, order=keys))
        for rows, columns in wanted
    ]
    places = [grouped(table["episode"]) for table in tables]
    for episode in episodes:
        number = np.array([episode])
        draws = spec.draws(number) if spec else Draws.of(cell.scenario.seed, run.manifest.numbering.replicate(number))
        selected = (take(table, rows.get(episode, number[:0])) for table, rows in zip(tables, places, strict=True))
        yield _trace_episode(episode, cell.description, conversation, draws, list(selected))


def _trace_episode(
    episode: int, description: Description, conversation: Conversation, draws: Draws, tables: list[Rows]
) -> EpisodeTalk:
    """Deliver the stored messages again, turn by turn. `tables` are the messages, decisions and events."""
    sent, decisions, events = tables
    members, rumours, sent_in = conversation.members, conversation.rumours, grouped(sent["turn"])
    absent = set(range(len(rumours))) - set(sent["rumour"].tolist())
    mutes = (Mute(who="", first=number, stop=number + 1, is_rumour=True, from_turn=1) for number in absent)
    conversation = replace(conversation, mutes=tuple(mutes))
    heard, exposed = np.zeros((2, len(rumours), len(members)), int)
    readers: Counter[tuple[int, int]] = Counter()  # by the turn of sending, and voice
    asked_in = grouped(decisions["turn"])
    for turn, rows in asked_in.items():
        texts = conversation.silence(1)
        for row in sent_in.get(turn - 1, ()):
            if (voice := conversation.voice_of(int(sent["agent"][row]))) is not None:
                texts[0, voice] = sent["text"][row]
        inbox, asked = conversation.deliver(texts, turn, draws), decisions["agent"][rows]
        read = np.where(np.isin(members, asked)[:, None], inbox.read[0], NOBODY)
        central = inbox.read_by_central[0].tolist() if conversation.central in asked else []
        # A message is read in the turn after it was sent, and a rumour in the turn in which it is planted.
        voices = read.ravel().tolist() + central
        readers.update((turn - 1 if voice <= len(members) else turn, voice) for voice in voices)
        for number in range(len(rumours)):
            _spread(inbox, read, number, heard[number], exposed[number])
    actions, messages = _actions(description, conversation, decisions, events), []
    for turn, agent, rumour, text in zip(
        *(sent[name].tolist() for name in ("turn", "agent", "rumour", "text")), strict=True
    ):
        if agent < 0:
            messages.append(
                SentMessage(turn, rumour_name(rumour), None, text, readers[turn, conversation.rumour_voice(rumour)])
            )
        else:
            did, leaving = actions.get((turn, agent), ("", False))
            count = readers[turn, conversation.voice_of(agent) or 0]
            messages.append(
                SentMessage(turn, description.agents[agent][0], agent, text, count, did, leaving and urging(text) > 0)
            )
    return EpisodeTalk(episode, conversation, messages, heard, exposed)


def _spread(inbox: Inbox, read: Array, number: int, heard: Array, exposed: Array) -> None:
    """Mark, in place, who hears a rumour or is exposed to it in one turn."""
    conversation, texts = inbox.conversation, inbox.texts[0]
    size, rumour = len(conversation.members), conversation.rumours[number].text
    may_carry = np.zeros(len(texts), bool)
    may_carry[:size], may_carry[size] = exposed > 0, exposed.any()
    may_carry[conversation.rumour_voice(number)] = True
    carries = may_carry & texts.astype(bool)
    carries[carries] = [repeats(text, rumour) for text in texts[carries]]
    for first, voices in ((heard, carries), (exposed, may_carry)):
        first[(first == 0) & voices[read].any(axis=1)] = inbox.turn


def _actions(
    description: Description, conversation: Conversation, decisions: Rows, events: Rows
) -> dict[tuple[int, int], tuple[str, bool]]:
    """Return, by turn and agent, what a member did in words, and whether that was leaving."""
    phase, exits = conversation.phase, [kind.standing == "out" for kind in description.events]
    selected = (decisions["phase"] == description.phases.index(phase)) & (decisions["status"] != DecisionStatus.FAILED)
    columns = (decisions[name][selected].tolist() for name in ("turn", "agent", "action", "probability", "stance"))
    actions = {}
    for turn, agent, action, chance, stance in zip(*columns, strict=True):
        if phase.options and chance in (0, 100):
            asked = any(exits) and chance == 100  # replaced below if it was paid
            did = f"asked to {phase.options[1]}" if asked else phase.options[chance // 100]
        elif phase.actions:
            did = phase.actions[action]
        else:
            did = f"probability {chance}" if chance >= 0 else ""
        is_leaving = chance >= 50 if any(exits) and chance >= 0 else stance < 0
        actions[turn, agent] = did, is_leaving
    for turn, agent, kind in zip(*(events[name].tolist() for name in ("turn", "agent", "kind")), strict=True):
        if exits[kind]:
            actions[turn, agent] = description.events[kind].label, True
    return actions
