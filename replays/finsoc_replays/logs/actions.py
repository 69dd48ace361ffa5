"""What an action cell means. Only a plainly stated buy, sell or hold is a stance."""

import re
from collections.abc import Mapping
from enum import IntEnum

from finsoc_replays.files.cells import NOTHING, tidy


class Verdict(IntEnum):
    """The first three are the stances -1, 0 and +1, plus one. From FAILED on, the reply counts as failed."""

    SELL = 0
    HOLD = 1
    BUY = 2
    NONE = 3
    FAILED = 4
    UNREAD = 5
    AMBIGUOUS = 6
    TRUNCATED = 7


MEANINGS = ("buy", "sell", "hold", "none", "failed")
MOST_CHARACTERS = 100_000

_WORDS = {
    **dict.fromkeys(
        ("buy", "bought", "strong buy", "long", "go long", "bullish", "overweight", "accumulate"), Verdict.BUY
    ),
    **dict.fromkeys(("sell", "sold", "strong sell", "short", "go short", "bearish", "underweight"), Verdict.SELL),
    **dict.fromkeys(("hold", "neutral"), Verdict.HOLD),
    **dict.fromkeys((*NOTHING, "[]", "{}", "no trade", "no opinion", "abstain"), Verdict.NONE),
    **dict.fromkeys(("error", "failed", "fail", "failure", "timeout", "timed out", "exception"), Verdict.FAILED),
}
_IN_JSON = re.compile(r"""["'](?:action|decision|signal)["'] ?: ?(?:["']([^"']*)["']|null)""")
_ACTION = re.compile(r"\b(buy|sell|hold)\b(?!-)")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")
_CLAUSE_END = re.compile(r"[,;—]| - |\bbut\b")
_UNSURE = re.compile(r"\?|\b(?:if|unless|when|once|until|maybe|perhaps|might|could|may|whether)\b")
_NEGATED = re.compile(r"n['’]t\b|\b(?:not|no|never|dont|cannot|avoid|neither|nor|against|rather than|instead of)\b")
_STATED = re.compile(
    r"(?:(?:i|we|i'd|would|will|should|recommend|my|our|final|action|decision|rating|recommendation|verdict|answer"
    r"|transaction|proposal|is|to|a|so|just|strong):? )*(buy|sell|hold)"
    r"(?: (?:now|here|it|more|today|instead|all|everything|half|some|for now|shares|\$?[\d.]+%?|\([^()]*\))){0,3}"
)


def plain_word(text: str) -> str:
    return tidy(text.replace("_", " ")).casefold().strip(" .!*`\"'。")


class ActionReader:
    def __init__(self, words: Mapping[str, str]) -> None:
        self._words = _WORDS | {plain_word(word): Verdict[meaning.upper()] for word, meaning in words.items()}

    def read(self, text: str) -> Verdict:
        if len(text) > MOST_CHARACTERS:
            return Verdict.UNREAD
        if (known := self._words.get(plain_word(text))) is not None:
            return known
        _, thought, answer = text.casefold().rpartition("</think>")
        if "<think>" in answer:
            return Verdict.TRUNCATED
        if not answer.strip():
            return Verdict.UNREAD
        if stated := {self._phrase(word) for word in _IN_JSON.findall(tidy(answer))}:
            return stated.pop() if len(stated) == 1 else Verdict.AMBIGUOUS
        return self._phrase(answer) if thought else _prose(answer)

    def _phrase(self, text: str) -> Verdict:
        known = self._words.get(plain_word(text))
        return _prose(text) if known is None else known


def _prose(text: str) -> Verdict:
    stated: set[str] = set()
    mentioned: set[str] = set()
    for sentence in _SENTENCE_END.split(text):
        matters = stated or "buy" in sentence or "sell" in sentence or "hold" in sentence
        for clause in _CLAUSE_END.split(sentence) if matters and not _UNSURE.search(sentence) else ():
            if not _NEGATED.search(clause):
                mentioned.update(_ACTION.findall(clause))
                if found := _STATED.fullmatch(plain_word(clause.replace("*", ""))):
                    stated.add(found[1])
            elif len(clause.split()) == 1 and stated:  # "Buy, no, ..." takes it back
                return Verdict.AMBIGUOUS
    if len(mentioned) > 1:
        return Verdict.AMBIGUOUS
    return Verdict[stated.pop().upper()] if stated else Verdict.UNREAD
