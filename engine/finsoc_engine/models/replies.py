"""Reading a model's reply. What is not stated plainly, once and in range is never guessed."""

import ast
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from finsoc_engine.description import Field, Phase
from finsoc_engine.models.prompts import wanted

LONGEST_REPLY = 500_000
LONGEST_LITERAL = 20_000
MOST_BROKEN_DRAFTS = 100  # each costs a pass over the whole reply
TRUNCATED = ("length", "max_tokens", "model_context_window_exceeded", "pause_turn")
REFUSED = ("refusal", "content_filter")
BROKEN_OFF = ("error", "abort", "schema_enforcement_failed")
UNANSWERED = "unanswered"  # our own stop reason, where the raw text says why no reply came
EXPLANATION_KEYS = ("explanation", "reasoning", "reason")

_TAGS = ("think", "thinking", "thought", "reasoning", "reflection", "scratchpad", "analysis", "seed:think")
_BRACKETS = {f"<{tag}>": f"</{tag}>" for tag in _TAGS}
_BRACKETS |= {"[think]": "[/think]", "<|channel|>analysis": "<|channel|>final<|message|>"}
_BRACKETS |= {"◁think▷": "◁/think▷", "<|begin_of_thought|>": "<|end_of_thought|>"}
_ANY_CASE = re.IGNORECASE | re.ASCII
_CLOSING = {opens: re.compile(re.escape(closes), _ANY_CASE) for opens, closes in _BRACKETS.items()}
_CLOSES = re.compile("|".join(map(re.escape, _BRACKETS.values())), _ANY_CASE)
_LANDMARK = re.compile(
    rf"""(?P<opens>{"|".join(map(re.escape, _BRACKETS))})|(?P<closes>{_CLOSES.pattern})|\{{\s*["']""", _ANY_CASE
)
_NUMBER = re.compile(r"([+-]?(?:\d{1,20}(?:\.\d{0,20})?|\.\d{1,20})) ?(%|percent)?", _ANY_CASE)
_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class UnreadableError(Exception):
    """Its text starts with the kind of failure, and is fit to tell the model."""


@dataclass(frozen=True)
class Answer:
    values: dict[str, float]
    reasoning: str | None


class _Pairs(list[tuple[str, Any]]):
    """A JSON object with its repeated keys kept."""


_DECODER = json.JSONDecoder(object_pairs_hook=_Pairs, strict=False)


def read_reply(raw: str, stop: str | None, phase: Phase) -> Answer:
    if stop == UNANSWERED:
        raise UnreadableError(f"unanswered: {raw}")
    if stop in TRUNCATED or stop in BROKEN_OFF:
        raise UnreadableError(f"truncated: the reply was cut off ({stop})")
    if stop in REFUSED:
        raise UnreadableError("refused: the model declined to answer")
    if len(raw) > LONGEST_REPLY:
        raise UnreadableError(f"unreadable: over {LONGEST_REPLY:,} characters")
    fields = {item.name: item for item in phase.fields}
    names = [*(["action"] if phase.actions else []), *fields]
    pairs, prose = _stated(raw.strip(), names)

    values: dict[str, float] = {}
    for name, value in pairs:
        if name in names:
            coded = _number(fields[name], value) if name in fields else _action(phase, value)
            if values.setdefault(name, coded) != coded:
                raise UnreadableError(f"contradictory: two different values of {name}")
    for name in names:
        if name not in values:
            raise UnreadableError(f"unreadable: {name} is missing")
    _check_agreement(values, prose, phase)
    reasons = [value for name, value in pairs if name in EXPLANATION_KEYS and isinstance(value, str)]
    return Answer(values, reasons[-1] if reasons else prose.replace("```json", "").strip("` \n") or None)


def _stated(text: str, names: list[str]) -> tuple[list[tuple[str, Any]], str]:
    """The keys and values that the reply gives outside its thinking, and the prose around them."""
    objects, prose = _outside_thinking(text)
    if objects:
        return [pair for pairs in objects for pair in _flattened(pairs, names)], prose
    if not prose:
        raise UnreadableError("empty: the reply holds no answer")
    if len(names) == 1 and (lone := re.fullmatch(rf"(?:{names[0]} ?[:=] ?)?([\w.+-]+(?: ?%)?)", _bare(prose))):
        return [(names[0], lone[1])], ""
    raise UnreadableError("unreadable: no JSON object")


def _outside_thinking(text: str) -> tuple[list[_Pairs], str]:
    """Read from left to right, so that a tag inside a JSON string is only a word."""
    objects: list[_Pairs] = []
    prose, at, broken = [], 0, 0
    while found := _LANDMARK.search(text, at):
        prose.append(text[at : found.start()])
        if found["opens"]:
            closing = _CLOSING[found["opens"].lower()].search(text, found.end())
            if not closing:
                raise UnreadableError("truncated: the reasoning never ends")
            at = closing.end()
        elif found["closes"]:  # some chat templates open the thinking in the prompt
            objects, prose, at = [], [], found.end()
        else:
            try:
                pairs, at = _object_at(text, found.start())
                objects.append(pairs)
            except UnreadableError:
                broken += 1
                if broken > MOST_BROKEN_DRAFTS or not (closing := _CLOSES.search(text, found.end())):
                    raise
                at = closing.start()
    return objects, " ".join([*prose, text[at:]]).strip()


def _object_at(text: str, start: int) -> tuple[_Pairs, int]:
    try:
        pairs, end = _DECODER.raw_decode(text, start)
        return pairs, end
    except (ValueError, RecursionError):
        end = text.rfind("}") + 1
    if end <= start:
        raise UnreadableError("truncated: the JSON object never closes")
    try:  # single quotes and trailing commas change no meaning
        node = ast.parse(text[start:end] if end - start < LONGEST_LITERAL else "", mode="eval").body
        if isinstance(node, ast.Dict):
            keys = [str(ast.literal_eval(key)) if key else "" for key in node.keys]
            pairs = _Pairs(zip(keys, map(ast.literal_eval, node.values), strict=True))
            repr(pairs)  # fails on a hexadecimal number too long to print
            return pairs, end
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        pass
    raise UnreadableError("unreadable: the JSON is not valid")


def _flattened(pairs: _Pairs, names: list[str]) -> Iterator[tuple[str, Any]]:
    """A lone wrapper, as in {"decision": {...}}, is opened."""
    if len(pairs) == 1 and isinstance(pairs[0][1], _Pairs) and _bare(pairs[0][0]) not in (*names, *_TAGS):
        pairs = pairs[0][1]
    return ((_bare(name).replace(" ", "_"), value) for name, value in pairs)


def _bare(text: str) -> str:
    return text.replace("*", "").strip("`\"' \n").rstrip(".!").lower()


def _action(phase: Phase, value: Any) -> int:
    words = [action.lower().replace("_", " ") for action in phase.actions]
    if not isinstance(value, str) or (word := _bare(value).replace("_", " ")) not in words:
        raise UnreadableError(f"out of range: action must be one of {', '.join(phase.actions)}, not {value!r:.40}")
    return words.index(word)


def _number(item: Field, value: Any) -> float:
    number: Any = value
    if item.kind == "flag":
        number = _FLAGS.get(_bare(str(value)))
    elif isinstance(value, bool):
        number = None
    elif isinstance(value, str) and (found := _NUMBER.fullmatch(_bare(value))):
        number = float(found[1]) if found[2] or "." in found[1] else int(found[1])
        if found[2]:
            return _in_range(item, number / 100 if item.high <= 1 else number if item.high == 100 else None, value)
    if item.high == 100 and isinstance(number, float) and 0 < number <= 1:
        raise UnreadableError(f"ambiguous: {item.name} {number:g} could be a share or a percentage; use {wanted(item)}")
    return _in_range(item, number, value)


def _in_range(item: Field, number: Any, value: Any) -> float:
    usable = isinstance(number, int | float) and item.low <= number <= item.high
    if not usable or (item.kind == "integer" and number % 1):
        raise UnreadableError(f"out of range: {item.name} must be {wanted(item)}, not {value!r:.40}")
    return float(number)


def _check_agreement(values: dict[str, float], prose: str, phase: Phase) -> None:
    if len(phase.actions) == 3 and "quantity" in values:  # the middle action is the one that changes nothing
        action, idle = phase.actions[int(values["action"])], phase.actions[1]
        if (action == idle) != (values["quantity"] == 0):
            fix = f"{action} takes 0" if action == idle else f"{action} takes 1 or more, or answer {idle}"
            raise UnreadableError(f"contradictory: {action} with a quantity of {values['quantity']:g}; {fix}")
    fields = {item.name: item for item in phase.fields}
    for name, value in re.findall(r"\b(\w{1,40})\W{0,2}[:=]\W{0,3}(\w[\w.]{0,40}%?)", prose.lower()):
        if name in values:
            try:
                said = _number(fields[name], value) if name in fields else _action(phase, value)
            except UnreadableError:
                continue
            if said != values[name]:
                raise UnreadableError(f"contradictory: two different values of {name}")
