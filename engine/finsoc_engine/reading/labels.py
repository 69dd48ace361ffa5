"""What a program writes around an agent's reply: a time, a level, a label, or the string that holds the reply."""

import re

from finsoc_engine.reading.names import ANSWER_NOUNS, QUALIFIERS, TICKER, name_words, word_set

MAX_LABEL = 100  # characters

_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?"
_TIME = rf"\[?(?:\d{{4}}[-/]\d\d[-/]\d\d[ T])?{_CLOCK}\]?"
_LEVEL = (
    r"(?:\[(?i:info|debug) *+\]|INFO:[\w.]++:|DEBUG:[\w.]++:|(?:INFO|DEBUG)\b(?: in \w+)?:?|level=(?i:info|debug)\b)"
)
_GAP = r"[ \t|-]*+"
_GLOG = rf"I\d{{4,8}} {_CLOCK} ++\w++ [\w.-]++:\d++\]"
_SYSLOG = rf"[A-Z][a-z]{{2}} ++\d\d? {_CLOCK} [\w.-]++ [\w.-]++(?:\[\d++\])?:"
_SOURCE_LINE = r"[\w.]++:(?:[\w<>]++:)?\d++ - "
_PREFIX = re.compile(
    rf"^(?:{_GLOG}|{_SYSLOG}|{_TIME}{_GAP}(?:(?:[\w.]++ - )?{_LEVEL})?|{_LEVEL}){_GAP}(?:{_SOURCE_LINE})?", re.MULTILINE
)
# A message as Python prints it: content='...' and then other fields.
_PRINTED_MESSAGE = re.compile(
    r"""(?:(?:AI|Assistant|ChatCompletion)?Message\((?:role='assistant', )?|TextBlock\((?:citations=None, )?)?"""
    r"""(?:content|text)=(?:'((?:[^'\\]|\\.)*+)'|"((?:[^"\\]|\\.)*+)")(?:\)?\s*+\Z"""
    r"|,? (?:additional_kwargs=|response_metadata=|refusal=None|role='assistant'|type='text'))"
)
_ESCAPE = re.compile(r"""\\(['"\\n])""")

# A label is made of these parts and of _LABEL_WORDS. Any other word may be another's name or mark a draft.
_LABEL_PART = re.compile(
    r"(?<![\w-])(?:(?i:(?:\w+/)?(?:(?:chat)?gpt|claude|gemini|gemma|llama|qwen|deepseek|mi[sx]tral|grok|glm|kimi"
    r"|minimax|sonnet|opus|haiku|phi|o\d)(?![a-z])[\w.:-]*+(?: (?:sonnet|opus|haiku|pro|flash|mini))?"
    r"|(?:agent|model|symbol|ticker|asset|turn|step|round|time|ts|id)=[\w.:/-]++(?= )|level=(?:info|debug)"
    r"|from (?:the )?(?:model|llm)|[\w-]+[_-](?:agent|analyst|bot|investor|manager|trader)|\d+(?:[mhdw]|st|nd|rd|th)?)"
    rf"|(?:Agent|Trader) [A-Z][a-z]+|{TICKER})(?!\w)"
)
_NOT_OWN_NAME = re.compile(r"draft|example|other|prev", re.IGNORECASE)  # within a part, as in `draft_agent`
_LABEL_WORDS = (
    ANSWER_NOUNS
    | QUALIFIERS
    | word_set(
        "agent ai analyst assistant bot investor llm manager model researcher trader for turn round step day"
        " contrarian fundamental fundamentals growth macro market momentum news quant research risk sentiment technical"
        " value completion content data message msg parsed payload raw returned text got received decided"
    )
)
# "Decision", "answer" and "result" in other languages of the Latin script.
_ANSWER_IN_OTHER_LANGUAGES = re.compile(
    r"(?:entscheidung|antwort|ergebnis|empfehlung|décision|réponse|résultat|decisión|respuesta|resultado|decisão"
    r"|resposta|decisione|risposta|risultato|beslissing|besluit|antwoord|beslut|beslutning|svar|päätös|vastaus|decyzja"
    r"|odpowiedź|rozhodnutí|döntés|decizia?|karar\w*|cevap|keputusan|jawaban|desisyon|uamuzi|odluka)"
    r"(?: finale?| saya| wangu)?\W*$"
)
_MY_OR_FINAL = word_set("mein meine unsere finale endgültige ma mon notre mi nuestra minha la mia mijn min mitt moja")
_LABEL_END = re.compile(r"(?:[:=|→]|[-=]>|\] | - |=[\w.-]++ )\s*+\Z")
_OPENING_MARKS = re.compile(r"""(?:```(?:json)?\s*|['"`])?\Z""")


def without_log_prefixes(text: str) -> str:
    """The reply without the times and levels of a log's lines, and out of a printed message's `content='...'`."""
    text = _PREFIX.sub("", text) if _PREFIX.match(text) else text
    if found := _PRINTED_MESSAGE.match(text):
        return _ESCAPE.sub(lambda escape: escape[1].replace("n", "\n"), found[1] or found[2] or "")
    return text


def after_label(text: str) -> int | None:
    """Where the first object starts, if nothing but a label such as `GPT-4o:` or `[AAPL]` is before it."""
    start = text.find("{", 0, MAX_LABEL)
    if start < 0 or text[0] in "/<>#~":
        return None
    label = _OPENING_MARKS.sub("", text[:start], 1)
    if not _LABEL_END.search(label):
        return None
    return start if is_label(label) or _names_own_answer(label) else None


def is_label(text: str) -> bool:
    """Whether the text only names an agent, a model, an asset, a turn or an answer."""
    if len(text) > MAX_LABEL or _NOT_OWN_NAME.search(text):
        return False
    return all(word in _LABEL_WORDS or word.isdigit() for word in name_words(_LABEL_PART.sub(" ", text)))


def _names_own_answer(label: str) -> bool:
    """True for `Entscheidung:` or `Meine Antwort:`, with nothing else but "my" or "final" in that language."""
    lower = label.lower()
    found = _ANSWER_IN_OTHER_LANGUAGES.search(lower)
    return found is not None and _MY_OR_FINAL.issuperset(lower[: found.start()].split())
