"""Converting played decisions and events to the rows of their tables."""

import numpy as np

from finsoc_engine.arrays import Array, Bools, Rows
from finsoc_engine.description import Description
from finsoc_engine.loop import Step
from finsoc_engine.schema import DecisionStatus
from finsoc_engine.talk.conversation import Conversation
from finsoc_engine.world import Event

Chunks = list[tuple[str, Rows]]
"""Rows by table, to be stored together or not at all. A table may appear more than once."""


def decision_rows(
    description: Description, episodes: Array, turn: int | Array, step: Step, values: dict[str, Array]
) -> Rows:
    """Return a row of the `decisions` table for each agent who was asked in a phase. `turn` may differ by episode."""
    asked, decisions = _Marked(step.asked), step.decisions
    failed = np.zeros(asked.count, bool) if decisions.ok is step.asked else ~asked.pick(decisions.ok)
    rows: Rows = {
        "episode": asked.by_row(episodes),
        "turn": asked.turns(turn),
        "phase": np.full(asked.count, description.phases.index(step.phase), np.int8),
        "agent": asked.seats(description.first_agent(step.phase.role)),
        "status": failed.view(np.int8),
    }
    if decisions.forced is not None:
        rows["status"] = np.where(asked.pick(decisions.forced), np.int8(DecisionStatus.FORCED), rows["status"])
    masked = failed.any()
    for name, column in values.items():
        rows[name] = np.ma.array(asked.pick(column), mask=failed) if masked else asked.pick(column)
    for name, text in (("reasoning", decisions.reasoning), ("cause", decisions.cause)):
        if text is not None:
            rows[name] = asked.pick(text)
    return rows


def event_rows(description: Description, episodes: Array, turn: int | Array, event: Event) -> Rows:
    """Return a row of the `events` table for each place where the event happened."""
    happened = _Marked(event.happened)
    rows: Rows = {
        "episode": happened.by_row(episodes),
        "turn": happened.turns(turn),
        "kind": np.full(happened.count, [kind.name for kind in description.events].index(event.kind), np.int8),
    }
    if event.happened.ndim == 2 and event.member is None:
        rows["agent"] = happened.seats(event.first_agent)
    for name, column in (("value", event.value), ("text", event.text), ("member", event.member)):
        if column is not None:
            rows[name] = happened.pick(column)
    return rows


def message_rows(
    description: Description, conversation: Conversation, episodes: Array, turn: int, steps: list[Step]
) -> Chunks:
    """Return a row of the `messages` table for each rumour that is planted in a turn, and each message sent in it."""
    muted = conversation.muted(turn)
    chunks: list[tuple[str, Rows]] = []
    for number, rumour in enumerate(conversation.rumours):
        if rumour.turn == turn:
            values = {"turn": turn, "rumour": number, "muted": muted[conversation.rumour_voice(number)]}
            rows = {name: np.full(len(episodes), value) for name, value in values.items()}
            chunks.append(
                ("messages", {"episode": episodes, **rows, "text": np.full(len(episodes), rumour.text, object)})
            )
    for step in steps:
        texts = step.decisions.message
        if texts is None:
            continue
        spoke = _Marked(texts.astype(bool))
        if spoke.count:
            rows = {
                "episode": spoke.by_row(episodes),
                "turn": spoke.turns(turn),
                "phase": np.full(spoke.count, description.phases.index(step.phase), np.int8),
                "agent": spoke.seats(description.first_agent(step.phase.role)),
                "text": spoke.pick(texts),
                "muted": spoke.pick(muted[conversation.columns(step.phase)]),
            }
            chunks.append(("messages", rows))
    return chunks


def turn_of(rows: Rows) -> Array:
    """Return each row's turn. An episode's outcome belongs to its last turn."""
    return rows["turn"] if "turn" in rows else rows["turns"]


def merge_chunks(chunks: Chunks) -> Chunks:
    """Concatenate the chunks that have the same table and columns, since each chunk has a fixed cost to store."""
    alike: dict[tuple[str, ...], list[Rows]] = {}
    for table, rows in chunks:
        alike.setdefault((table, *rows), []).append(rows)
    return [
        (table, {name: concatenate([rows[name] for rows in some]) for name in names})
        for (table, *names), some in alike.items()
    ]


def concatenate(columns: list[Array]) -> Array:
    """Like `np.concatenate`, but keeps masks, and does not copy a single array."""
    if len(columns) == 1:
        return columns[0]
    whole = np.concatenate(columns)
    if type(whole) is np.ndarray:
        return whole
    return np.ma.array(whole.data, mask=np.concatenate(list(map(np.ma.getmaskarray, columns))))


class _Marked:
    """The true cells of a mask, shaped (episodes,) or (episodes, seats), as rows in the order of episode and seat."""

    def __init__(self, mask: Bools) -> None:
        self._shape, self._width = mask.shape, mask[0].size
        self.count = np.count_nonzero(mask)
        self._cells = None if self.count == mask.size else np.flatnonzero(mask)

    def pick(self, values: Array) -> Array:
        every = values if values.shape == self._shape else np.broadcast_to(values, self._shape)
        return every.ravel() if self._cells is None else every.take(self._cells)

    def turns(self, turn: int | Array) -> Array:
        return self.by_row(turn) if isinstance(turn, np.ndarray) else np.full(self.count, turn, np.int32)

    def by_row(self, numbers: Array) -> Array:
        return numbers.repeat(self._width) if self._cells is None else numbers.take(self._cells // self._width)

    def seats(self, first: int) -> Array:
        if self._cells is None:
            return np.arange(first, first + self._width, dtype=np.int32)[None].repeat(self._shape[0], axis=0).ravel()
        cells, width = self._cells.astype(np.int32), np.int32(self._width)
        return cells - (cells // width * width - np.int32(first))  # several times faster than a remainder
