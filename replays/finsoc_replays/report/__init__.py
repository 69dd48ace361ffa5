"""A report on some runs: one self-contained HTML file, or a folder for a paper."""

from collections.abc import Sequence
from pathlib import Path

from finsoc_engine.errors import InputError
from finsoc_replays.output.files import Outputs, is_folder
from finsoc_replays.output.html import document
from finsoc_replays.report.contents import run_pages
from finsoc_replays.report.folder import derived_files, record_files
from finsoc_replays.store import Run


def write_report(runs: Sequence[Run], path: Path, overwrite: bool = False) -> None:
    """Write a report on `runs` to `path`. Without `overwrite`, only files that finsoc wrote are replaced."""
    if not runs:
        raise InputError("A report needs a run.")
    runs = list(dict.fromkeys(runs))
    outputs = Outputs(runs[0].folder.parent, overwrite, make_folders=is_folder(path))

    def write_html(draft: Path) -> None:
        draft.write_text(document({run.id: run_pages(run) for run in runs}), encoding="utf-8")

    if is_folder(path):
        outputs.write({path / name: write for name, write in (record_files(runs) | derived_files(runs)).items()})
    else:
        outputs.write({path: write_html})
