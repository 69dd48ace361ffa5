"""OpenTelemetry traces in OTLP files."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from finsoc_engine.errors import InputError
from finsoc_replays.logs.importer import BATCH_ROWS, Importer, Row
from finsoc_replays.logs.options import LogOptions
from finsoc_replays.logs.parsing.folders import log_files, stem_of
from finsoc_replays.logs.traces.files import is_otlp, requests_in
from finsoc_replays.logs.traces.otlp import OtlpSpan

MAX_LINKS = 500_000
_SPANS = "spans"
FILES_TO_TRY = 10  # so that a large folder of other logs is soon passed over


class OtlpFiles(Importer):
    """Reads spans as the listener does. A span's parents may be in any of the files."""

    def files(self, path: Path) -> list[Path]:
        """Return the file, or those in the folder, that begin as OTLP does."""
        files = log_files([path], with_protobuf=True)
        is_claimed = any(map(is_otlp, files[:FILES_TO_TRY]))
        return list(filter(is_otlp, files)) if is_claimed else []

    def run_name(self, path: Path, files: list[Path]) -> str:
        """Return the name of the folder, or of the file without its endings."""
        return path.resolve().name if path.is_dir() else stem_of(path)

    def rows(self, files: list[Path]) -> Iterator[Row]:
        """Yield a row for each decision."""
        return (row for rows in self.tables(files, LogOptions()) for row in rows.to_pylist())

    def tables(self, files: list[Path], options: LogOptions) -> Iterator[pa.Table]:
        """Yield the decisions in batches. Raises InputError if no span is a model's call or an agent's answer."""
        from finsoc_replays.logs.traces.assembler import SpanAssembler
        from finsoc_replays.logs.traces.cells import cells_of
        from finsoc_replays.logs.traces.spans import SpanReader

        reader, assembler = SpanReader(options, str(files[0])), SpanAssembler(MAX_LINKS)
        counts: Counter[str] = Counter()

        def batches() -> Iterator[list[dict[str, Any]]]:
            spans = _new_spans(files, counts)
            while batch := list(islice(spans, BATCH_ROWS)):
                yield assembler.add(reader.read(batch))
                assembler.changed.clear()
            yield assembler.give_up(step.key for step in assembler.held())

        rows = None
        for rows in filter(None, batches()):
            yield cells_of(rows).drop_columns("id")
        read = counts.pop(_SPANS, 0)
        counts["Answers whose agent no span names, stored under their service's name"] = assembler.unnamed
        notes = [f"{what}: {count:,}." for what, count in counts.items() if count]
        if not rows:
            problem = f"None of the {read:,} spans of {files[0]} is a model's call or an agent's answer."
            raise InputError(" ".join([problem, *notes]))
        self.notes = (f"Read {read:,} spans.", *notes)


def _new_spans(files: list[Path], counts: Counter[str]) -> Iterator[OtlpSpan]:
    """Each valid span once. `counts` gets the number of all spans, and of what is left out."""
    seen: set[int] = set()
    for request in chain.from_iterable(map(requests_in, files)):
        counts["Requests that were cut off or no valid JSON, left out"] += request is None
        counts[_SPANS] += len(request or ())
        for span in request or ():
            if not span.is_valid():
                counts["Spans without an id or a time, left out"] += 1
            elif (key := int(span.trace_id + span.span_id, 16)) in seen:
                counts["Spans that were repeated, and count once"] += 1
            else:
                seen.add(key)
                yield span
