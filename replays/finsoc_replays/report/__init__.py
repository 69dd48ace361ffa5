"""A report: runs as one self-contained HTML file."""

from collections.abc import Sequence
from pathlib import Path

from finsoc_engine.errors import InputError
from finsoc_replays.report.contents import run_pages
from finsoc_replays.report.html import document
from finsoc_replays.store import Run


def write_report(runs: Sequence[Run], path: Path) -> None:
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
    text = document({run.id: run_pages(run) for run in runs})
    try:
        path.write_text(text, encoding="utf-8", errors="replace")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
