"""Which tags, JSON keys and labels name an answer. What stands under any other name is never read for one."""

import re
from functools import lru_cache


def word_set(words: str) -> frozenset[str]:
    """Return the set of the words in a text, split at spaces."""
    return frozenset(words.split())


ANSWER_NOUNS = word_set(
    "action actions answer call calls choice conclusion decision decisions move order orders output rating"
    " recommendation reply response result signal solution stance trade trades verdict vote"
)
QUALIFIERS = word_set("final investment json my our overall portfolio structured the trading transaction")
# A ticker, unless it is a word that people write in capitals.
TICKER = (
    r"\$?(?!(?:BUY|SELL|HOLD|ON|OFF|UP|OUT|IN|NO|NOT|NONE|IF|OR|IS|WAS|PUTS?|SIDE|DIPS?|SOON|LOW|HIGH|ZONE|WALL"
    r"|TODO|TBD|WIP|XXX|TEST|MOCK|FAKE|DEMO|STUB|OLD|PREV|LAST|PLAN|IDEA|NOTE|COT|SKIP|VOID|WARN|ERR|FAIL|USER)\b)"
    r"(?:GOOGL|[A-Z]{1,4}(?:[-/.]?USD[TC]?|\.[A-Z]{1,2})?)\b"
)
# What chat templates, tool calls and HTML put around an answer.
_WRAPPERS = word_set(
    "args arguments assistant box function functions invoke parameter parameters properties tool use"
    " b body code div em h1 h2 h3 h4 html i li ol p pre span strong u ul"
)
_ANSWER_WORDS = ANSWER_NOUNS | QUALIFIERS | _WRAPPERS
_TOOL_OUTPUT = word_set("output response result")
_WORD = re.compile(r"[A-Z]?[a-z]+\d*|[A-Z]+\d*(?![a-z])|[^\W_]+")


@lru_cache(maxsize=1024)
def name_words(name: str) -> tuple[str, ...]:
    """The lower-case words of a name such as `finalAnswer`, `FINAL_ANSWER` or `final answer`."""
    return tuple(word.lower() for word in _WORD.findall(name[:100]))


@lru_cache(maxsize=1024)
def snake_case(name: str) -> str:
    return "_".join(name_words(name))


def names_an_answer(words: tuple[str, ...]) -> bool:
    """True for `final answer` or `tool call`; false for `think`, `draft answer`, `tool result` or any unknown word."""
    from_a_tool = ("tool" in words or "function" in words) and not _TOOL_OUTPUT.isdisjoint(words)
    return bool(words) and _ANSWER_WORDS.issuperset(words) and not from_a_tool
