"""What an action cell means. Only a plainly stated buy, sell or hold is a stance."""

from collections.abc import Mapping
from enum import IntEnum
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from finsoc_engine.reading.objects import JsonObject, answer_pairs, says_cancelled
from finsoc_engine.reading.tags import ONLY_OBJECT, final_text
from finsoc_engine.reading.vocabulary import CODES, SIDES, UNDIRECTED, plain_word
from finsoc_replays.logs.parsing.cells import NOTHING

if TYPE_CHECKING:
    from finsoc_engine.reading.statements import Said


class CallOutcome(IntEnum):
    """The first three are the stances -1, 0 and +1, plus one. From FAILED on, the reply counts as failed."""

    SELL = 0
    HOLD = 1
    BUY = 2
    NONE = 3
    FAILED = 4
    UNREAD = 5
    AMBIGUOUS = 6
    TRUNCATED = 7


class ParsedAction(NamedTuple):
    """What one action cell means."""

    outcome: CallOutcome
    cause: str | None = None  # of the outcome NONE


MEANINGS = ("buy", "sell", "hold", "none", "failed")
MAX_CHARACTERS = 100_000
MAX_CACHED_CHARACTERS = 100
CANCELLED = ParsedAction(CallOutcome.NONE, "order cancelled or rejected")
NO_OPINION = ParsedAction(CallOutcome.NONE, "no opinion")
NO_SIDE = ParsedAction(CallOutcome.NONE, "trade without a side")

_ONE_DIGIT = str.maketrans("0123456789", "1111111111")
_BY_MEANING = {meaning: ParsedAction(CallOutcome[meaning.upper()]) for meaning in MEANINGS}
_BY_MEANING["none"] = NO_OPINION
_UNREAD, _AMBIGUOUS = ParsedAction(CallOutcome.UNREAD), ParsedAction(CallOutcome.AMBIGUOUS)
_WORDS = {
    **{word: _BY_MEANING[side] for word, side in (SIDES | CODES).items()},
    **dict.fromkeys(UNDIRECTED, NO_SIDE),
    **dict.fromkeys((*NOTHING, "{}", "no trade", "no opinion", "abstain"), _BY_MEANING["none"]),
    "[]": ParsedAction(CallOutcome.NONE, "no orders"),
    **dict.fromkeys(("error", "failed", "fail", "failure", "timeout", "timed out", "exception"), _BY_MEANING["failed"]),
}
_ACTION_KEYS = frozenset({"action", "decision", "signal", "final_action", "final_decision", "final_answer"})
_OTHER_KEYS = frozenset({"side", "stance", "recommendation", "rating", "outcome", "answer"})


class ActionReader:
    """Reads the texts of a log's action column. `words` gives more words one of the MEANINGS."""

    def __init__(self, words: Mapping[str, str]) -> None:
        given = {plain_word(word): meaning for word, meaning in words.items()}
        self._words = _WORDS | {word: _BY_MEANING[meaning] for word, meaning in given.items()} if given else _WORDS
        self._vocabulary = SIDES | {word: given[word] for word in given.keys() & SIDES.keys()} if given else SIDES
        self._longest = 40 + max(map(len, given), default=0)
        self._ignores_digits = not any(character.isdigit() for word in given for character in word)
        self._cached = lru_cache(maxsize=4096)(self._text)

    def read(self, text: str) -> CallOutcome:
        """Return what an action cell means: a stance, no opinion, or a kind of failure."""
        return self.parse(text).outcome

    def parse(self, text: str) -> ParsedAction:
        """Return what `read` does, with the cause where the agent gave no opinion."""
        if len(text) > MAX_CHARACTERS:
            return _UNREAD
        if self._ignores_digits and len(text) < MAX_CACHED_CHARACTERS and "\\" not in text:
            return self._cached(text.translate(_ONE_DIGIT))  # orders that differ only in size or price read alike
        return self._text(text)

    def _text(self, text: str, nested: bool = False) -> ParsedAction:
        known = self._words.get(text) or (len(text) <= self._longest and self._words.get(plain_word(text)))
        return known or self._reply(text, nested)

    def _reply(self, text: str, nested: bool) -> ParsedAction:
        final = final_text(text)
        if final.ends_in_draft:
            return ParsedAction(CallOutcome.TRUNCATED)
        if not final.prose:
            return _UNREAD if text.strip() else _BY_MEANING["none"]
        if final.prose == ONLY_OBJECT and not nested:
            actions = set(self._in_object(final.objects[0]))
            return _AMBIGUOUS if len(actions) > 1 else actions.pop() if actions else _UNREAD
        if not final.objects and final.prose != text and (known := self._words.get(plain_word(final.words))):
            return known if final.words else _UNREAD
        from finsoc_engine.reading.statements import what_was_said  # slow to import, and most logs hold no prose

        said = what_was_said(final, self._vocabulary)
        if said.cancelled:
            return _BY_MEANING["failed"] if said.failed else CANCELLED
        in_objects = set() if nested else {action for found in said.objects for action in self._in_object(found)}
        return _settled(said, in_objects)

    def _in_object(self, found: JsonObject) -> list[ParsedAction]:
        values, others, cancelled = [], [], False
        for key, value in answer_pairs(found.pairs, _ACTION_KEYS):
            if key in _ACTION_KEYS and (value is None or isinstance(value, str)):
                values.append(value or "")
            elif key in _OTHER_KEYS and isinstance(value, str):
                others.append(value)
            else:
                cancelled = cancelled or says_cancelled(key, value)
        if cancelled:
            return [CANCELLED]
        return [self._text(value, nested=True) for value in values or others]


def _settled(said: "Said", in_objects: set[ParsedAction]) -> ParsedAction:
    """The one action that a reply's objects and statements agree on."""
    statements = [statement for statement in said.statements if not statement.weak]
    if not statements and not in_objects:
        statements = said.statements
    last_word = next((place for place, statement in enumerate(statements) if statement.final), None)
    meanings = {statement.meaning for statement in statements[last_word:]}
    stated = in_objects | {_BY_MEANING[meaning] if meaning else _AMBIGUOUS for meaning in meanings}
    # Unless the answer is marked as such, talk of another action leaves it in doubt.
    in_doubt = not in_objects and last_word is None and len(said.mentioned | meanings) > 1
    if len(stated) > 1 or in_doubt or said.retracted or any(_BY_MEANING[meaning] in stated for meaning in said.denied):
        return _AMBIGUOUS
    return stated.pop() if stated else _UNREAD
