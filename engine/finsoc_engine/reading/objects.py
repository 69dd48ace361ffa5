"""JSON objects in a text, as models write them, and the keys in them that hold an answer."""

import json
import re
import unicodedata
from collections.abc import Container, Iterator
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from finsoc_engine.reading.names import TICKER, name_words, names_an_answer, snake_case
from finsoc_engine.reading.vocabulary import is_cancelled, plain_word

MAX_WRAPPERS = 4
OBJECT_START = r"""[{\uff5b]\s*+["'\u201c]"""


class Pairs(list[tuple[str, Any]]):
    """A JSON object with its repeated keys kept."""


class JsonObject(NamedTuple):
    """An object that has a `flaw` holds only the pairs that come before it."""

    pairs: Pairs
    end: int
    flaw: Literal["unclosed", "invalid"] | None = None


_DECODER = json.JSONDecoder(object_pairs_hook=Pairs, strict=False)
_TOKEN = re.compile(
    r"""(?P<string>"(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?|\u201c[^\u201d]*+\u201d?)|\w+|\S""", re.DOTALL
)
_CLOSING_QUOTE = {'"': '"', "'": "'", "\u201c": "\u201d"}
_ESCAPE = re.compile(r"""\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4})|(\\'|\\|")""")
_REESCAPED = {"\\'": "'", "\\": "\\\\", '"': '\\"'}
_FROM_PYTHON = {"True": "true", "False": "false", "None": "null", "(": "[", ")": "]"}
_TICKER = re.compile(rf"{TICKER}|\d{{4,6}}(?:\.[A-Z]{{1,2}})?")


def strict_object(text: str, start: int) -> JsonObject | None:
    """The valid JSON object that starts here, or None."""
    try:
        return JsonObject(*_DECODER.raw_decode(text, start))
    except (ValueError, RecursionError):
        return None


def loose_object(text: str, start: int) -> JsonObject:
    """The object that starts here, allowing other quotes, trailing commas and full-width punctuation."""
    parts: list[str] = []
    commas, depth, end = [], 0, start
    for token in _TOKEN.finditer(text, start):
        part = _as_json_string(token[0]) if token["string"] else unicodedata.normalize("NFKC", token[0])
        part = _FROM_PYTHON.get(part, part)
        if part in ("}", "]") and parts[-1] == ",":
            parts[-1] = ""
        elif part == "," and depth == 1:
            commas.append(len(parts))
        parts.append(f" {part}" if token.start() > end and part[0].isalnum() else part)
        depth += (part in ("{", "[")) - (part in ("}", "]"))
        end = token.end()
        if not depth:
            break
    if whole := strict_object("".join(parts), 0):
        return JsonObject(whole.pairs, end)
    pairs = Pairs()
    for before, after in zip([0, *commas], [*commas, len(parts)], strict=True):
        if not (pair := strict_object("".join(["{", *parts[before + 1 : after], "}"]), 0)):
            break
        pairs += pair.pairs
    return JsonObject(pairs, end, "unclosed" if depth and "}" not in parts else "invalid")


def _as_json_string(token: str) -> str:
    if len(token) < 2 or token[-1] != _CLOSING_QUOTE[token[0]]:
        return '"'
    return '"' + _ESCAPE.sub(lambda found: _REESCAPED.get(found[1], found[0]), token[1:-1]) + '"'


def answer_pairs(pairs: Pairs, keys: Container[str], depth: int = 0) -> Iterator[tuple[str, Any]]:
    """The object's pairs, with keys in snake case.

    Where it has none of the `keys`, the pairs of what it wraps follow, as in {"decision": {...}}, {"NVDA": {...}}, a
    list of orders or a tool call's arguments.
    """
    wrapped, answered = [], False
    for name, value in pairs:
        key = snake_case(name)
        if isinstance(value, list) or key == "arguments":
            wrapped.append((name, value))
        else:
            answered = answered or key in keys
            yield key, value
    for name, value in wrapped if not answered and depth < MAX_WRAPPERS else ():
        if names_an_answer(name_words(name)) or name in ("data", "input") or _TICKER.fullmatch(name):
            for inner in _objects_in(value):
                yield from answer_pairs(inner, keys, depth + 1)


def _objects_in(value: Any) -> list[Pairs]:
    if isinstance(value, str):  # tool calls carry their arguments as JSON in a string
        with suppress(ValueError, RecursionError):
            value = _DECODER.decode(value)
    if isinstance(value, Pairs):
        return [value]
    return [item for item in value if isinstance(item, Pairs)] if isinstance(value, list) else []


def says_cancelled(key: str, value: Any) -> bool:
    """Whether this pair marks its object's order as cancelled."""
    if value is True:
        return is_cancelled(key)
    return key in ("status", "order_status", "state") and isinstance(value, str) and is_cancelled(plain_word(value))
