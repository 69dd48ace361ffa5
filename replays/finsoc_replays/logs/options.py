"""The options for reading a log."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from finsoc_engine.errors import InputError, unknown
from finsoc_engine.monitor import DETECTORS, Detector, LogMonitor
from finsoc_engine.user_code import allow_classes
from finsoc_replays.logs.actions import MEANINGS
from finsoc_replays.logs.parsing.advice import OptionSpeller, as_keyword
from finsoc_replays.logs.parsing.fields import Fields
from finsoc_replays.logs.parsing.numbers import MARKS, NumberReader
from finsoc_replays.logs.parsing.price_file import ASSET_NAMES, TIME_NAMES
from finsoc_replays.logs.parsing.times import TimeReader, duration

FIELD_NAMES: dict[str, tuple[str, ...]] = {
    "time": TIME_NAMES,
    "date": (),
    "agent": ("agent name", "agent id", "analyst", "trader"),
    "action": ("decision", "signal", "side", "stance", "recommendation"),
    "turn": (),
    "confidence": ("conviction",),
    "asset": ASSET_NAMES,
    "price": ("close",),
    "model": (),
    "reasoning": ("rationale", "reason", "commentary"),
    "stress": (),
    "error": (),
    "status": (),
    "team": (),
}
AMOUNT_NAMES = {
    "size": ("quantity", "qty"),
    "position": (),
    "weight": ("target weight",),
    "value": ("portfolio value", "nav"),
}
FIELD_NAMES |= AMOUNT_NAMES
DATE_ORDERS = ("dmy", "mdy", "ymd")


@dataclass(frozen=True)
class LogOptions:
    """How to read a log. `import_log` describes each field."""

    columns: Mapping[str, str] = field(default_factory=dict)  # by field
    words: Mapping[str, str] = field(default_factory=dict)  # each with one of MEANINGS
    prices: str | Path | None = None
    turn_window: str | None = None
    dates: str | None = None
    timezone: str | None = None
    decimal: str | None = None
    confidence_scale: float | None = None
    high_stress: float | None = None
    detectors: tuple[str, ...] = ()  # as `detector_names` returns them
    table: str | None = None
    spell: OptionSpeller = field(default=as_keyword, compare=False)  # for advice in errors

    def __post_init__(self) -> None:
        for what, value, known in (("date order", self.dates, DATE_ORDERS), ("decimal mark", self.decimal, MARKS)):
            if value is not None and value not in known:
                raise unknown(what, value, known)
        for name in self.columns.keys() - FIELD_NAMES.keys():
            raise unknown("field", name, FIELD_NAMES)
        for meaning in set(self.words.values()) - set(MEANINGS):
            raise unknown("meaning", meaning, MEANINGS)
        for what, number in (("confidence scale", self.confidence_scale), ("high stress", self.high_stress)):
            if number is not None and not 0 < number < float("inf"):
                raise InputError(f"The {what} must be a number above 0, not {number}.")
        self.times(), self.window()

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> "LogOptions":
        """Return the options among the arguments of a call such as `import_log`. None stands for the default."""
        given = {name: arguments[name] for name in cls.__dataclass_fields__ if arguments.get(name) is not None}
        given["detectors"] = detector_names(given.get("detectors", ()))
        return cls(**given)

    def window(self) -> int | None:
        """Return `turn_window` in microseconds."""
        return duration(self.turn_window.strip()) if self.turn_window else None

    def fields(self) -> Fields:
        """Return the matcher that finds the log's columns."""
        # A column that is mapped is taken, but agents who go by their models' names run on those too.
        model = {"model": "model"} if self.columns.get("agent", "").lower() == "model" else {}
        required = ("agent",), ("action", "position", "weight"), ("time", "turn")
        spare = tuple(name for name in AMOUNT_NAMES if name not in self.columns)
        return Fields(FIELD_NAMES, required, {**model, **self.columns}, self.spell, spare, self.table)

    def times(self) -> TimeReader:
        """Return a new reader of times, with these options' order of dates and time zone."""
        return TimeReader(self.dates, self.timezone, self.spell)

    def numbers(self) -> NumberReader:
        """Return a new reader of numbers, with these options' decimal mark."""
        return NumberReader(self.decimal, self.spell)


def parse_map(pairs: Iterable[str]) -> tuple[dict[str, str], dict[str, str]]:
    """Parse --map options into columns (FIELD=COLUMN) and words (MEANING=WORD,WORD or WORD=MEANING)."""
    columns: dict[str, str] = {}
    words: dict[str, str] = {}
    for pair in pairs:
        left, _, right = (part.strip() for part in pair.partition("="))
        if not (left and right):
            raise InputError(f"Cannot read --map {pair!r}. Write FIELD=COLUMN, as in agent=bot, or sell=WORD.")
        if left.lower() in FIELD_NAMES:
            columns[left.lower()] = right
        elif left.lower() in MEANINGS:
            words |= dict.fromkeys((right, *right.split(",")), left.lower())
        elif right.lower() in MEANINGS:
            words[left] = right.lower()
        elif right.lower() in FIELD_NAMES:
            raise InputError(f"In --map {pair!r} the field comes first: write --map {right.lower()}={left}.")
        else:
            raise unknown("field", left, (*FIELD_NAMES, *MEANINGS), "--map")
    return columns, words


def detector_names(detectors: Iterable[str | type[Detector]]) -> tuple[str, ...]:
    """Return the names of the detectors that the user gave, having imported and checked each."""
    names = DETECTORS.names_of(detectors)
    allow_classes(names)
    LogMonitor(names)
    return names
