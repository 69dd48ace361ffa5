"""A report as a folder for a paper: LaTeX tables, PDF figures, the data, the scenarios and the runs themselves."""

import json
import re
import shutil
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from finsoc_engine.errors import InputError
from finsoc_replays.output.export import write_view
from finsoc_replays.output.figures import write_numbers
from finsoc_replays.output.files.writing import WriteTo
from finsoc_replays.output.html import document
from finsoc_replays.output.latex import escaped, tabular
from finsoc_replays.output.pages import DotPlot, Drawing, Note, Table
from finsoc_replays.output.plotting import draw, is_drawable
from finsoc_replays.report.contents import run_pages
from finsoc_replays.report.rerun_command import scenarios_toml
from finsoc_replays.runner.term_options import code_options
from finsoc_replays.store import Reader, Run, Store
from finsoc_replays.store.manifest import FILE_NAME
from finsoc_replays.store.views import VIEWS

INDEX, RUNS = "report.json", "runs"
PREAMBLE = r"""\documentclass{article}
\usepackage[margin=2.5cm]{geometry}
\usepackage{array,booktabs,longtable,graphicx}
\setlength{\parindent}{0pt}
\setlength{\parskip}{6pt}
\raggedright
\begin{document}"""
README = """# A finsoc report

To check it and draw it again, install finsoc and run this here. It needs no key, and calls no model.

    finsoc redraw .{options}
{code}
| | |
|---|---|
| `report.html` | the whole report, findings first |
| `report.tex` | the same for `pdflatex report.tex` |
| `tables/` | each table, for `\\input`. They need the packages array, booktabs, graphicx and longtable |
| `figures/` | each figure as a PDF, beside a CSV file of its numbers |
| `data/` | each run's episodes as CSV, and its other rows as Parquet |
| `scenarios.toml` | each simulated set-up. `finsoc run NAME` plays it anew |
| `runs/` | the whole record, with every prompt and reply. Try `finsoc --store runs` |
"""
OWN_CODE = """
That imports the authors' own Python modules, which finsoc does not copy. Put their files here, and read them first.
"""


def redraw_options(runs: Sequence[Run]) -> str:
    """Return the options that `finsoc redraw` needs for the runs' own classes."""
    return code_options(cell.scenario for run in with_sources(runs) for cell in run.manifest.cells)


def derived_files(runs: Sequence[Run]) -> dict[Path, WriteTo]:
    """Return a writer for each file that follows from the runs, by its path within the folder."""
    pages = {run.id: run_pages(run) for run in runs}
    texts = {"report.html": document(pages), "scenarios.toml": scenarios_toml(with_sources(runs))}
    files: dict[Path, WriteTo] = {}
    paper = [PREAMBLE]
    names = Counter[str]()
    for run in runs:
        for place, page in enumerate(pages[run.id]):
            paper.append(rf"\{'subsection' if place else 'section'}*{{{escaped(page.title)}}}")
            for block in page.blocks:
                if isinstance(block, Note):
                    paper.append(
                        rf"{{\ttfamily {escaped(block.text)}}}" if block.tone == "code" else escaped(block.text)
                    )
                    continue
                name = _file_name(run.id if len(runs) > 1 else "", block.title or page.title, names)
                if isinstance(block, Drawing) and is_drawable(block):
                    files[Path(f"figures/{name}.pdf")] = partial(draw, [block], file_format="pdf")
                    files[Path(f"figures/{name}.csv")] = partial(write_numbers, [block])
                    paper.append(
                        rf"\includegraphics[width=.8\linewidth,height=.9\textheight,keepaspectratio]{{figures/{name}}}"
                    )
                elif block.title:
                    paper.append(rf"\subsubsection*{{{escaped(block.title)}}}")
                if isinstance(block, Table | DotPlot):
                    texts[f"tables/{name}.tex"] = tabular(block.table if isinstance(block, DotPlot) else block)
                    paper.append(rf"{{\small\input{{tables/{name}}}}}")
        for view in (view for view in VIEWS if view != "runs"):
            kind = "csv" if view == "episodes" else "parquet"
            files[Path("data", run.id, f"{view}.{kind}")] = partial(_write_data, run, view, kind)
    texts["report.tex"] = "\n\n".join([*paper, "\\end{document}\n"])
    return {Path(name): partial(_write_text, text) for name, text in texts.items()} | files


def record_files(runs: Sequence[Run]) -> dict[Path, WriteTo]:
    """Return a writer for each file that `redraw` starts from. Raise InputError while a run is being written."""
    options = redraw_options(runs)
    files: dict[Path, WriteTo] = {
        Path("README.md"): partial(_write_text, README.format(options=options, code=OWN_CODE if options else "")),
        Path(INDEX): partial(_write_text, json.dumps({"runs": [run.id for run in runs]})),
    }
    for run in with_sources(runs):
        if run.has_writer():
            raise InputError(f"Run {run.id} is still being written. Wait for its end, or name an .html file.")
        for file in (run.folder / FILE_NAME, *run.folder.glob("part-*.duckdb*")):
            if not file.is_symlink():
                files[Path(RUNS, run.id, file.name)] = partial(shutil.copyfile, file)
    return files


def with_sources(runs: Sequence[Run]) -> list[Run]:
    """Return the runs with the others that their results read: those they were forked from, and their probes."""
    stored = {run.id: run for run in Store(runs[0].folder.parent).runs()}
    needed = list(dict.fromkeys(runs))
    for run in needed:  # which grows
        origins = [stored[name] for name in sorted(_origins(run)) if name in stored]
        analyses = [other for other in stored.values() if run.id in _origins(other) and not _is_plain_fork(other)]
        needed += [other for other in origins + analyses if other.id not in {known.id for known in needed}]
    return needed


def _origins(run: Run) -> set[str]:
    specs = [spec for spec in run.manifest.details.values() if isinstance(spec, dict) and "run" in spec]
    return {str(spec["run"]) for spec in specs} - {run.id}


def _is_plain_fork(run: Run) -> bool:
    return run.manifest.kind == "fork" and not {"threshold", "blame"} & run.manifest.details.keys()


def _file_name(run: str, title: str, used: Counter[str]) -> str:
    name = "-".join(re.findall(r"[a-z0-9]+", f"{run} {title}".lower()))[:80].strip("-") or "untitled"
    used[name] += 1
    return name if used[name] == 1 else f"{name}--{used[name]}"


def _write_text(text: str, file: Path) -> None:
    file.write_bytes(text.encode())


def _write_data(run: Run, view: str, file_format: str, file: Path) -> None:
    with Reader([run], own_files=True) as reader:
        write_view(reader, view, file_format, file)
