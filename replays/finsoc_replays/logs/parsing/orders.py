"""Finding the orders in one nested record, each with the fields that stand around it."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

from finsoc_engine.errors import InputError
from finsoc_engine.reading.names import TICKER, name_words, names_an_answer, word_set
from finsoc_engine.reading.objects import Pairs, loose_object, says_cancelled
from finsoc_engine.reading.tags import ONLY_OBJECT, final_text
from finsoc_replays.logs.parsing.advice import as_keyword
from finsoc_replays.logs.parsing.fields import Fields
from finsoc_replays.logs.parsing.limits import MAX_COLUMNS, MAX_NESTING

Row = dict[str, Any]
MAX_LOOSE_CHARACTERS = 100_000  # of text that is not plain JSON, and is slow to search

# What stands under such a key is not what the agent decided now. Only --map reaches it.
_NOT_ORDERS = word_set(
    "alternatives analysts cancelled canceled candidates considered consensus context draft drafts earlier example"
    " examples history holdings hypothetical last memory old others past peers pending positions prev previous prior"
    " prompt recent rejected request scenarios schema thinking thoughts yesterday"
)
_CALL_FIELDS = word_set("time date turn team model")  # an order changes these only if it names its own agent
_FINAL_KEYS = ("final action", "final decision", "final answer", "rating")
_CUT_LIST = re.compile(r"\s*\[\s*\{[^\]]*+")
_TICKER_KEY = re.compile(f"(?!BULL|BEAR|RISK){TICKER}")
_FENCE = re.compile(r"\A\s*```\w*|```\s*\Z")


_NOTHING, _NO_ORDERS, _ACTIONS = range(3)  # what a value holds
_Orders = tuple[int, list[Row]]


def parsed(value: Any) -> Any:
    """Return the JSON that a string holds, bare or as a model's whole answer. Any other value is returned as it is."""
    if type(value) is not str or not ("{" in value or "[" in value):
        return value
    bare = _FENCE.sub("", value).strip() if "```" in value else value.strip()
    with suppress(ValueError, RecursionError):
        return json.loads(bare)
    with suppress(RecursionError):
        if len(bare) > MAX_LOOSE_CHARACTERS:
            return value
        if bare.startswith("[{") and bare.endswith("]"):  # as Python prints it, or with a comma too many
            text = f'{{"list": {bare}}}'
            wrapper = loose_object(text, 0)
            return value if wrapper.flaw or wrapper.end < len(text) else _as_dicts(wrapper.pairs[0][1])
        final = final_text(value)
        if final.prose == ONLY_OBJECT and not (final.ends_in_draft or final.objects[0].flaw):
            return _as_dicts(final.objects[0].pairs)
    return value


def _as_dicts(value: Any) -> Any:
    if isinstance(value, Pairs):
        return {key: _as_dicts(inner) for key, inner in value}
    return list(map(_as_dicts, value)) if isinstance(value, list) else value


class OrderFinder:
    """Reads the records of one log. A path is written as in `orders[].side`.

    `columns` has the path of each nested field so far, and `headers` every path beside those.
    """

    def __init__(self, fields: Fields, where: str) -> None:
        self._fields, self._where = fields, where
        self._mapped = {name: _plain_path(path) for name, path in fields.mapped.items()}
        self.nested_fields = [name for name, path in self._mapped.items() if "." in path]
        # The path to the orders, where the user gave one.
        listed = [name for name in self.nested_fields if name == "action" or "[]" in fields.mapped[name]]
        paths = [self._mapped[name] for name in (["action"] if "action" in listed else listed)]
        self._orders_path = max((path[: path.rindex(".") + 1] for path in paths), key=len, default="")
        self.columns: dict[str, str] = {}
        self.headers: dict[str, None] = {}
        self.has_empty_list = self.has_actions = False
        self._column = ""  # of the file, in which actions were found
        self._lists: set[str] = set()  # those that have held actions
        self._keys_of_fields = lru_cache(1024)(self._match_keys)
        self._noted: set[tuple[str, tuple[str, ...]]] = set()

    def as_record(self, cell: str) -> dict[str, Any]:
        """Wrap an action cell that has no file header in a record, so that mapped paths lead to their values."""
        first = self._orders_path.partition(".")[0]
        if isinstance(inner := parsed(cell), dict) and first in map(str.lower, inner):
            return inner
        return {first or self._fields.mapped.get("action", "action"): cell}

    def rows(self, record: dict[str, Any], outer: Row) -> list[Row]:
        """Return a row for each order, with the `outer` fields, or none if nothing nested adds to those.

        Raises InputError if actions stand in several places.
        """
        holds, rows = self._in_object(record, "", outer, in_reply=False)
        self.has_actions |= holds == _ACTIONS
        return rows if holds or rows != [outer] else []

    def known_list(self, keys: list[str]) -> tuple[str, list[str]]:
        """Return which of a record's keys has held the lists of orders so far, or "", and the others that could."""
        onward = self._keys_of_fields("", tuple(keys), False)[1]
        is_known = self._column in onward and self._column in self._lists and not self.nested_fields
        return self._column if is_known else "", [key for key in onward if key != self._column]

    def known_keys(self, column: str, keys: list[str]) -> dict[str, str]:
        """Return the key of each field in that list's orders, or nothing if such orders must be read one by one."""
        path = f"{column}[]."
        fields = self._keys_of_fields(path, tuple(keys), False)[0]
        duplicates = self._keys_of_fields(path, tuple(key for key in keys if key not in fields.values()), False)[0]
        is_known = fields.keys() <= self.columns.keys() and all(path + key in self.headers for key in keys)
        return fields if is_known and "action" in fields and not duplicates and _CALL_FIELDS.isdisjoint(fields) else {}

    def _in_value(self, value: Any, path: str, outer: Row, in_reply: bool) -> _Orders:
        value = parsed(value)
        if type(value) is str and _CUT_LIST.fullmatch(value) and (in_reply or self._is_for_orders(path)):
            self.columns.setdefault("action", path)
            return _NO_ORDERS, [outer | {"action": value, "error": "a list of orders that is cut off"}]
        is_text = type(value) is str and "action" not in outer
        if is_text and ("action" in self.nested_fields or ("{" in value and self._is_for_orders(path))):
            self.columns.setdefault("action", path)
            return _NO_ORDERS, [outer | {"action": value}]  # damaged or in prose: the reader of replies judges it
        if path.count(".") + path.count("[") > MAX_NESTING or not isinstance(value, dict | list):
            return _NOTHING, []
        if isinstance(value, dict):
            if not self._is_by_ticker(value, path):
                return self._in_object(value, f"{path}.", outer, in_reply)
            value = [{"asset": ticker} | order for ticker, order in value.items() if order]
        if not value:
            self.has_empty_list = True
            if self._is_for_orders(path) and not outer.keys() & {"position", "weight"}:
                self.columns.setdefault("action", path)
                return _NO_ORDERS, [outer | {"action": "[]"}]
        if in_reply or "{" in str(outer.get("action")):
            outer = {name: cell for name, cell in outer.items() if name != "action"}
        holds, rows, within = _NOTHING, [], f"{path}[]"
        for item in value:
            if type(item) is dict:
                item_holds, item_rows = self._in_object(item, f"{within}.", outer, in_reply)
            else:
                item_holds, item_rows = self._in_value(item, within, outer, in_reply)
            holds = max(holds, item_holds)
            rows += item_rows
        if holds == _ACTIONS and len(self._lists) < MAX_COLUMNS:
            self._lists.add(path)
        return holds, rows

    def _is_by_ticker(self, node: dict[str, Any], path: str) -> bool:
        """Whether an object has the form `{"AAPL": {...}, "MSFT": {...}}`, and --map picks none of its keys."""
        if not all(_TICKER_KEY.fullmatch(key) and isinstance(inner, dict | None) for key, inner in node.items()):
            return False
        return any(node.values()) and not any(
            self._orders_path.startswith(_plain_path(f"{path}.{key}.")) for key in node
        )

    def _is_for_orders(self, path: str) -> bool:
        is_known = bool(self._orders_path) or path in self._lists or path == self._column
        return is_known or names_an_answer(name_words(path.rpartition(".")[2]))

    def _in_object(self, node: dict[str, Any], path: str, outer: Row, in_reply: bool) -> _Orders:
        shape = path, tuple(node)
        keys, onward = self._keys_of_fields(*shape, in_reply)
        own = {}
        for name, key in keys.items():
            cell = node.get(key) or _value_at(node, key)
            if cell not in (None, ""):
                own[name] = cell
        is_item = path.endswith("[].")
        row = outer | own if is_item else own | outer
        if is_item and "agent" not in own and not _CALL_FIELDS.isdisjoint(own):
            row |= {name: outer[name] for name in _CALL_FIELDS if name in outer}
        holds, rows = self._below(node, onward, path, row, in_reply) if onward else (_NOTHING, [row])
        if not holds and ("action" in keys or (self._orders_path and _plain_path(path) == self._orders_path)):
            action = own.get("action", "")
            if type(action) is not str or "{" in action or "[" in action:
                holds, rows = self._in_value(action, path + keys["action"], row, in_reply=True)
            if not holds:
                rows = [row]
            holds = _ACTIONS
            if True in node.values() and any(cell is True and says_cancelled(key, cell) for key, cell in node.items()):
                rows = [row | {"status": "cancelled"} for row in rows]
        if (holds or not path) and shape not in self._noted and len(self._noted) < MAX_COLUMNS:
            self._note(shape, {name: key for name, key in keys.items() if name in own})
        return holds, rows

    def _below(self, node: dict[str, Any], keys: list[str], path: str, outer: Row, in_reply: bool) -> _Orders:
        """Search the values of these keys, and return the rows of the one that holds actions."""
        inner = {key: self._in_value(node[key], path + key, outer, in_reply) for key in keys}
        holds = max(holds for holds, _ in inner.values())
        places = [key for key in keys if inner[key][0] == holds]
        if holds == _ACTIONS and not in_reply:
            self._refuse_several([path + key for key in places], is_column=not path)
        return inner[places[0]] if holds and (holds < _ACTIONS or len(places) == 1) else (_NOTHING, [outer])

    def _match_keys(self, path: str, keys: tuple[str, ...], in_reply: bool) -> tuple[dict[str, str], list[str]]:
        """The key or dotted path of each field in an object with these keys, and the keys that may lead to orders."""
        here, names = _plain_path(path), self._fields.names
        mapped = {name: whole.removeprefix(here) for name, whole in self._mapped.items()}
        if in_reply:
            names = {**names, "action": (*names["action"], *_FINAL_KEYS)}
            if mapped.get("action", "") not in map(str.lower, keys):
                mapped.pop("action", None)
        alike = replace(self._fields, names=names, mapped=mapped).spellings(keys)
        matched = {name: same[0] for name, same in alike.items() if len(same) == 1 or name not in self._fields.spare}
        for name in mapped.keys() - matched.keys() - {"action"}:
            if "." in mapped[name] and self._mapped[name].startswith(here):
                matched[name] = mapped[name]
        if onward := [key for key in keys if self._orders_path.startswith(f"{here}{key.lower()}.")]:
            return matched, onward
        if "action" in matched or (self._orders_path and not in_reply):
            return matched, []
        return matched, [key for key in keys if key not in matched.values() and _NOT_ORDERS.isdisjoint(name_words(key))]

    def _note(self, shape: tuple[str, tuple[str, ...]], keys: dict[str, str]) -> None:
        path, headers = shape
        if len(keys) == len(self._keys_of_fields(*shape, False)[0]):
            self._noted.add(shape)
        for name, key in keys.items():
            if (path or "." in key) and self.columns.get(name, "") in ("", *self._lists, path.removesuffix("[].")):
                self.columns[name] = self._fields.mapped[name] if name in self.nested_fields else path + key
        if path and len(self.headers) < MAX_COLUMNS:
            self.headers |= dict.fromkeys(path + header for header in headers)

    def _refuse_several(self, places: list[str], is_column: bool) -> None:
        if is_column:
            self._column = self._column or places[0]
            places = list(dict.fromkeys([self._column, *places]))
        if len(places) > 1:
            listed = " and ".join(map(repr, places[:4]))
            example = f"{places[0]}{'[]' if places[0] in self._lists else ''}.KEY"
            option = (self._fields.spell or as_keyword)("columns", {"action": example})
            raise InputError(f"{self._where} has actions in {listed}. Choose one, as in {option}.")


def _plain_path(path: str) -> str:
    return path.replace("[]", "").lower()


def _value_at(node: Any, path: str) -> Any:
    """The value under a key, or at a dotted path in lower case."""
    if path in node:
        return node[path]
    for step in path.split("."):
        if not isinstance(node := parsed(node), dict):
            return None
        node = next((inner for key, inner in node.items() if key.lower() == step), None)
    return node
