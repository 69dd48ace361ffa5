"""A report: runs as one self-contained HTML file."""

from collections.abc import Sequence
from pathlib import Path

from finsoc_replays.output.files import Outputs
from finsoc_replays.output.html import document
from finsoc_replays.report.contents import run_pages
from finsoc_replays.store import Run


def write_report(runs: Sequence[Run], path: Path, overwrite: bool = False) -> None:
    """Write an HTML report on `runs` to `path`. Without `overwrite`, only a file that finsoc wrote is replaced."""

    def write(draft: Path) -> None:
        draft.write_text(document({run.id: run_pages(run) for run in runs}), encoding="utf-8")

    Outputs(runs[0].folder.parent, overwrite).write({path: write})
