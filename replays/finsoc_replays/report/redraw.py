"""Checking a report's folder against the runs that it holds, and drawing it again. No model is called."""

import filecmp
import json
from dataclasses import dataclass
from pathlib import Path

import duckdb

from finsoc_engine.errors import InputError
from finsoc_replays.output.files import Outputs
from finsoc_replays.output.pages import Note, Page, PageBlock, counted
from finsoc_replays.output.result import Result
from finsoc_replays.progress_line import progress_line
from finsoc_replays.report.folder import INDEX, RUNS, derived_files, with_sources
from finsoc_replays.store import Run, Store
from finsoc_replays.store.columns import connect
from finsoc_replays.verify import verify


@dataclass(frozen=True, repr=False)
class Redrawing(Result):
    """What `redraw` found. `ok` says that there are no `differences`."""

    ok: bool
    output: Path
    verified: list[str]  # runs that `verify` has checked
    logs: list[str]  # runs that have no world to check them against
    compared: int  # files
    differences: list[str]
    other_figures: list[str]  # PDF files that are not the same byte for byte

    def page(self) -> Page:
        """Return the verdict, each difference, and what could not be checked."""
        verdict = "The report does not follow from its runs:"
        if self.ok:
            verdict = f"The report follows from its runs: {counted(self.compared, 'file')} came out the same."
        blocks: list[PageBlock] = [Note(verdict, "finding"), *(Note(text, "caution") for text in self.differences)]
        if self.verified:
            blocks.append(Note(f"Verified: {', '.join(self.verified)}."))
        if self.logs:
            blocks.append(
                Note(f"Taken as recorded, since a log has no world to check it against: {', '.join(self.logs)}.")
            )
        if self.other_figures:
            why = "Another version of matplotlib does that too, so compare by eye"
            blocks.append(
                Note(f"Some figures came out differently. {why}: {', '.join(self.other_figures)}.", "caution")
            )
        return Page("", [*blocks, Note(f"Drawn again in {self.output}.")])


@progress_line()
def redraw(folder: str | Path, output: str | Path | None = None, *, overwrite: bool = False) -> Redrawing:
    """Verify the runs in a report's folder, compute its tables and figures again, and compare them with those there.

    The new files go to `output`, by default the folder "redrawn" within `folder`.
    """
    folder = Path(folder).expanduser()
    output = Path(output).expanduser() if output else folder / "redrawn"
    if output.resolve() == folder.resolve():
        raise InputError(f"Drawing into {folder} itself would replace the files to check. Name another folder.")
    runs = _reported_runs(folder)
    every = with_sources(runs)
    checks = [verify(run) for run in every if run.manifest.world]
    differences = [f"{check.run}: {difference}" for check in checks for difference in check.differences]
    files = derived_files(runs)
    Outputs(folder / RUNS, overwrite, make_folders=True).write({output / name: write for name, write in files.items()})
    # The HTML holds the same tables, with pictures that differ at each drawing.
    compared = [name for name in files if name.suffix not in (".html", ".pdf")]
    for name in compared:
        if not _same(folder / name, output / name):
            differences.append(f"{name} {'differs' if (folder / name).exists() else 'is missing'}.")
    figures = [str(name) for name in files if name.suffix == ".pdf" and not _same(folder / name, output / name)]
    logs = [run.id for run in every if not run.manifest.world]
    return Redrawing(
        not differences, output, [check.run for check in checks], logs, len(compared), differences, figures
    )


def _reported_runs(folder: Path) -> list[Run]:
    try:
        first, *others = map(str, json.loads((folder / INDEX).read_bytes())["runs"])
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        raise InputError(
            f"{folder} has no readable {INDEX}. Name a folder that `finsoc report -o FOLDER` wrote."
        ) from None
    return list(map(Store(folder / RUNS).find, (first, *others)))


def _same(old: Path, new: Path) -> bool:
    """Parquet files may hold the same rows in different bytes."""
    if not old.is_file():
        return False
    same_bytes = filecmp.cmp(old, new, shallow=False)
    if same_bytes or old.suffix != ".parquet":
        return same_bytes
    try:
        with connect() as db:
            query = "SELECT count(*), sum(hash(rows)) FROM read_parquet(?) AS rows"
            return db.execute(query, [str(old)]).fetchall() == db.execute(query, [str(new)]).fetchall()
    except duckdb.Error:
        return False
