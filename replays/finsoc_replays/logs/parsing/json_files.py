"""Files of JSON that are read value by value: documents, and the lines that an importer reads."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from finsoc_engine.errors import InputError
from finsoc_replays.logs.parsing.json_lines import check_nesting, parse_json
from finsoc_replays.logs.parsing.limits import MAX_DOCUMENT_BYTES, MAX_LINE_BYTES, past_limit
from finsoc_replays.logs.parsing.streams import chunks_of, opened

_SPACE = re.compile(r"\s*")


def json_document(path: Path) -> Any:
    """Parse a file that is one JSON value."""
    return parse_json(_document_text(chunks_of(path, str(path)), str(path)), str(path))


def _document_text(chunks: Iterator[bytes], where: str) -> str:
    data = bytearray()
    for chunk in chunks:
        data += chunk
        if len(data) > MAX_DOCUMENT_BYTES:
            raise past_limit(where, MAX_DOCUMENT_BYTES, "bytes in one JSON value", "Write it as JSON Lines.")
    return data.decode("utf-8-sig", "replace")


def json_records(text: str, where: str) -> list[Any]:
    """Return the values that follow one another in a text, with a list's items in its place. Raises InputError."""
    records, end, decoder = [], 0, json.JSONDecoder()
    while (space := _SPACE.match(text, end)) and space.end() < len(text):
        try:
            value, end = decoder.raw_decode(text, space.end())
        except (ValueError, RecursionError) as error:
            raise InputError(f"{where} is not valid JSON: {error}.") from None
        records += value if isinstance(value, list) else [value]
    return records


def as_json_lines(chunks: Iterator[bytes], where: str) -> bytes:
    """Return a line for each of a file's `json_records`."""
    text = _document_text(chunks, where)
    check_nesting(text, where)
    lines = "".join(f"{json.dumps(record, ensure_ascii=False)}\n" for record in json_records(text, where))
    return lines.encode(errors="backslashreplace")  # half of a surrogate pair stays a JSON escape


def json_objects(path: Path) -> Iterator[tuple[int, dict[str, Any] | None]]:
    """Each line's number and object, or None for a line that holds none."""
    with opened(path) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), b""), 1):
            if len(line) > MAX_LINE_BYTES:
                raise past_limit(f"{path}, line {number},", MAX_LINE_BYTES, "bytes")
            if line.strip():
                try:
                    value = parse_json(line.decode("utf-8-sig", "replace"), f"{path}, line {number},")
                except InputError:
                    value = None
                yield number, value if isinstance(value, dict) else None
