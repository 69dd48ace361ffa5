"""What a logger writes before an agent's reply: a time, a level, and a label that names the agent's role."""

import re

from finsoc_engine.reading.names import name_words, word_set

MAX_LABEL = 80  # characters

_TIME = r"\[?(?:\d{4}-\d\d-\d\d[ T])?\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?\]?"
_LEVEL = (
    r"(?:\[(?i:info|debug) *+\]|INFO:[\w.]++:|DEBUG:[\w.]++:|(?:INFO|DEBUG)\b(?: in \w+)?:?|level=(?i:info|debug)\b)"
)
_GAP = r"[ \t|-]*+"
_PREFIX = re.compile(rf"^(?:{_TIME}{_GAP}(?:(?:[\w.]++ - )?{_LEVEL})?|{_LEVEL}){_GAP}", re.MULTILINE)
# Any other word may be another's name or mark a draft.
_LABEL_WORDS = word_set(
    "agent ai analyst bot llm manager model researcher trader"
    " fundamental fundamentals macro market news portfolio quant research risk sentiment technical trading"
    " action answer data decision final msg output parsed payload raw reply response result returned signal verdict"
)


def without_log_prefixes(text: str) -> str:
    """Where the text starts as a log's line does, its lines without their times and levels."""
    return _PREFIX.sub("", text) if _PREFIX.match(text) else text


def after_role_label(text: str) -> int | None:
    """Where the first object starts, if nothing but a label such as `Analyst decision:` or `[agent-3]` is before it."""
    start = text.find("{", 0, MAX_LABEL)
    if start < 0 or not text[:start].rstrip().endswith((":", "=", "]")) or text[0] in "/<>":
        return None
    words = [word for word in name_words(text[:start]) if not word.isdigit()]
    return start if words and _LABEL_WORDS.issuperset(words) else None
