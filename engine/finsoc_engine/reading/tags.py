"""Taking the drafts out of a reply. A tag is known by its shape, and holds a draft unless it names an answer."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from finsoc_engine.reading.labels import after_label, without_log_prefixes
from finsoc_engine.reading.names import ANSWER_NOUNS, name_words, names_an_answer, word_set
from finsoc_engine.reading.objects import OBJECT_START, JsonObject, Pairs, loose_object, strict_object
from finsoc_engine.reading.vocabulary import is_cancelled

MAX_LOOSE_OBJECTS = 100  # each costs a pass over the whole reply
OBJECT_MARK = "\ufffc"  # on both sides of an object's number
ANSWER_MARK = "\ufff9"  # where a tag such as <answer> opened
ONLY_OBJECT = f"{OBJECT_MARK}0{OBJECT_MARK}"

_NAME = r"[^\W\d][\w:.\u2581-]{0,60}+(?: [^\W\d][\w-]{0,30}+(?!=)){0,3}"
_BAR = r"[|\uff5c]"
_TAG = (
    r"(?:<\|channel\|?>|<\|(?:im_)?start\|>|<start_of_turn>|<\|start_header_id\|>) ?(?P<channel>\w+)"
    r"(?: to=[\w.]+)?(?: ?<\|constrain\|>\w+| json)?"
    r"|(?P<channel_end><channel\|>)"
    rf"|<<?{_BAR}?(?P<slash>/?){_BAR}?(?P<angled>{_NAME})(?P<attributes>(?: [\w:-]{{1,40}})?=[^<>\n]{{0,200}}+)?"
    rf"(?P<void> ?/)?{_BAR}?>>?"
    rf"|[\[\u3010](?P<square>/?{_NAME})[\]\u3011](?!\()"
    rf"|[\u25c1\u27e8\u300a](?P<other>/?{_NAME})[\u25b7\u27e9\u300b]"
    r"|(?P<delimiter><!--|-->|~~(?<!~~~)(?!~))"
    r"|```(?:[A-Za-z][\w-]{0,30}+(?=[ \t]*+\r?\n(?!\s*+```))|json)?"
)
_FIRST_CHARACTER = re.compile(r"[<\[{`~\-\u3010\u25c1\u27e8\u300a\uff5b]")
_TAG_OR_OBJECT = re.compile(f"(?P<object>{OBJECT_START})|{_TAG}")
_INLINE = word_set("b code em i span strong u")
# Tokens that end a message or a line, and enclose nothing.
_SEPARATORS = word_set("br endoftext eom eos eot header hr id im message return s sentence turn")
_LANGUAGES = word_set("bash javascript js json5 jsonc jsonl markdown md plaintext py python text txt xml yaml")
_TOOL_CALL = word_set("function invoke parameter tool")
_DRAFT_MARK = re.compile(r"draft|think|thought|example|previous|tentative", re.IGNORECASE)
_STRIKE = "<s>"  # HTML's strikethrough where it closes, and otherwise the token that starts a text
_START_OF_PROMPT = re.compile(r"<s>(?= ?(?:\[INST\]|<\|))")
_VENDOR_PREFIX = re.compile(r"/?(?:[A-Za-z]{1,2}\d?)?")
_VISIBLE = re.compile(r"\S")
_CLOSING_MARKS = re.compile(r"""[\s`'"]*+\Z""")
_MARKS = re.compile(rf"{OBJECT_MARK}\d+{OBJECT_MARK}|{ANSWER_MARK}")
_SENTENCE_START = re.compile(r"(?:^|[\n.!?}>\]])[ \t]*\Z")


class FinalText(NamedTuple):
    """A reply without its drafts. In `prose`, marks stand for the objects and for the tags that name an answer."""

    prose: str
    objects: list[JsonObject]
    ends_in_draft: bool = False

    @property
    def words(self) -> str:
        """The prose without marks."""
        return _MARKS.sub(" ", self.prose).strip()


class _Tag(NamedTuple):
    name: tuple[str, ...]
    closes: bool
    holds_draft: bool
    replacement: str = ""  # for a tag that holds no draft


def final_text(text: str, fields: tuple[str, ...] = ()) -> FinalText:
    """Return a reply without its thinking and drafts. `fields` are more tag names that hold an answer.

    It reads from left to right, so a tag inside a JSON string is only a word.
    """
    text = without_log_prefixes(text)
    start = 0 if text.startswith("{") else after_label(text)
    if start is not None and (whole := strict_object(text, start)) and _CLOSING_MARKS.match(text, whole.end):
        return FinalText(ONLY_OBJECT, [whole])
    text = _START_OF_PROMPT.sub("", text)
    # "assistantfinal" is what is left of channel markers where a server strips their special tokens.
    text = text.replace(OBJECT_MARK, " ").replace(ANSWER_MARK, " ").replace("assistantfinal", "<channel|>")
    prose: list[str] = []
    objects: list[JsonObject] = []
    at = loose = rescanned = 0
    last_closed: dict[tuple[str, ...], int] | None = None  # spares a search for each tag that never closes
    while found := _next(text, at):
        prose.append(text[at : found.start()])
        at = found.end()
        if found["object"]:
            if not (parsed := strict_object(text, found.start())):
                if (loose := loose + 1) > MAX_LOOSE_OBJECTS or rescanned > 2 * len(text):
                    return FinalText(ONLY_OBJECT, [JsonObject(Pairs(), len(text), "invalid")])
                parsed = loose_object(text, found.start())
            prose.append(f"{OBJECT_MARK}{len(objects)}{OBJECT_MARK}")
            objects.append(parsed)
            at = _end_of_broken(text, at, parsed.end, fields) if parsed.flaw else parsed.end
            rescanned += parsed.end - at
        elif not (tag := _tag(found[0], fields)).holds_draft:
            prose.append(tag.replacement)
        elif tag.closes:  # some chat templates open the thinking in the prompt
            prose, objects = [], []
        elif (last_closed is None or found["channel"] or last_closed.get(tag.name, 0) >= at) and (
            end := _end_of_draft(text, found, fields)
        ):
            prose.append("\n" if _starts_sentence(text, found) else " ")
            at = end
        elif _opens_draft(text, found):
            return FinalText("", [], ends_in_draft=True)
        else:
            if last_closed is None:
                tags = _tags(text, at, fields)
                last_closed = {other.name: match.start() for match, other in tags if _may_close(match, other)}
            prose.append("" if found["angled"] else found[0])
    return FinalText("".join([*prose, text[at:]]).strip(), objects)


def _next(text: str, start: int) -> re.Match[str] | None:
    """The next tag or start of an object. Looking for its first character is many times quicker."""
    for candidate in _FIRST_CHARACTER.finditer(text, start):
        if found := _TAG_OR_OBJECT.match(text, candidate.start()):
            return found
    return None


def _tags(text: str, start: int, fields: tuple[str, ...]) -> Iterator[tuple[re.Match[str], _Tag]]:
    while found := _next(text, start):
        start = found.end()
        if not found["object"]:
            yield found, _tag(found[0], fields)


@lru_cache(maxsize=1024)
def _tag(spelled: str, fields: tuple[str, ...]) -> _Tag:
    """What a tag does, given its text."""
    if spelled.startswith("```"):
        language = name_words(spelled)
        return _Tag(("```",), not language, not _LANGUAGES.issuperset(language) and not names_an_answer(language))
    if spelled == _STRIKE:
        return _Tag(("s",), False, True)
    found = _TAG_OR_OBJECT.match(spelled)
    if not found or found["channel_end"] or found["delimiter"]:
        return _Tag(("-->" if spelled == "<!--" else spelled,), spelled == "<channel|>", spelled != "-->", spelled)
    text = found["channel"] or found["angled"] or found["square"] or found["other"]
    namespace, _, local_name = text.rstrip(":").rpartition(":")
    words = name_words(local_name)
    closes = bool(found["slash"]) or text[0] == "/" or "end" in words
    name = tuple(word for word in words if word not in ("begin", "start", "end", "of"))
    ends_message = _SEPARATORS.issuperset(name) or words in (("begin", "of", "text"), ("end", "of", "text"))
    if found["void"] or (ends_message and not found["channel"]):
        return _Tag(name, True, False, "\n")
    calls_tool = " to=" in spelled or name == ("python", "tag")
    is_answer = calls_tool or spelled == "<start_of_turn>model" or names_an_answer(name) or "_".join(name) in fields
    # Vendors put their names before tool calls. Before an answer, a word may as well mark a draft: <plan:answer>.
    if not _VENDOR_PREFIX.fullmatch(namespace) and _TOOL_CALL.isdisjoint(name):
        is_answer = is_answer and names_an_answer(name_words(namespace))
    holds_draft = not is_answer or bool(_DRAFT_MARK.search(f"{namespace} {found['attributes'] or ''}"))
    if "final" in name or not ANSWER_NOUNS.isdisjoint(name):
        return _Tag(name, closes, holds_draft, " " if closes else ANSWER_MARK)
    return _Tag(name, closes, holds_draft, "" if _INLINE.issuperset(name) else "\n" if closes else " ")


def _may_close(found: re.Match[str], tag: _Tag) -> bool:
    return tag.closes or found["delimiter"] in ("~~", "-->")


def _end_of_draft(text: str, opening: re.Match[str], fields: tuple[str, ...]) -> int | None:
    name = _tag(opening[0], fields).name
    for found, tag in _tags(text, opening.end(), fields):
        if opening["channel"]:
            if found["channel"] or found["channel_end"]:
                return found.end() if found["channel_end"] else found.start()
        elif tag.name == name and _may_close(found, tag):
            return found.end()
    return None


def _end_of_broken(text: str, start: int, end: int, fields: tuple[str, ...]) -> int:
    """Where to go on after a broken object: it may be a draft that a closing tag cut short."""
    tags = _tags(text[start:end], 0, fields)
    return next((start + found.start() for found, tag in tags if tag.closes and tag.holds_draft), end)


def _opens_draft(text: str, found: re.Match[str]) -> bool:
    """Whether a tag that never closes hides what follows. Prose also uses brackets, as in `[Reuters]` or `[SEC]`."""
    followed = bool(_VISIBLE.search(text, found.end()))
    if name := found["square"] or found["other"]:
        leads = not text[max(found.start() - 20, 0) : found.start()].strip()
        shaped = leads or (len(name) > 4 and (name.isupper() or (name.islower() and _starts_sentence(text, found))))
        return shaped and followed and not is_cancelled(name.lower())
    is_token = found[0][1] in "|\uff5c"  # at the very end, one only ends the message
    return found[0] not in ("~~", _STRIKE) and (followed or not is_token)


def _starts_sentence(text: str, found: re.Match[str]) -> bool:
    return bool(_SENTENCE_START.search(text[max(found.start() - 20, 0) : found.start()]))
