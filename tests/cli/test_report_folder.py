import re
import shutil
import subprocess
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from finsoc_replays import Run
from finsoc_replays.output.latex import escaped, tabular
from finsoc_replays.output.pages import Dot, DotPlot, Note, Plot, Table
from finsoc_replays.output.plotting import draw
from finsoc_replays.queries.result_page import result_page
from finsoc_replays.report import folder
from finsoc_replays.report.contents import run_pages
from finsoc_replays.report.course import course_page
from playing import stored

AWKWARD = [r"\input{/none} 50% $1 #2 a_b & ^^5c ~", "[1ex] *x --y <a|b> !`", 'λ ≥ −1 é 清仓 "q"\n\x1b']


@pytest.mark.slow
def test_a_folder_moved_elsewhere_verifies_plays_again_and_shows_an_edit(store, finsoc, monkeypatch):
    monkeypatch.setattr("finsoc_replays.report.course.MAX_CHARTED_CELLS", 0)
    run = finsoc("sweep", "bank-run", "--vary", "mechanism=none,paid", "--episodes", 4, "--json").json["run"]
    assert "finsoc redraw paper" in finsoc("report", run, "-o", "paper").out
    shutil.rmtree(store.path)
    monkeypatch.chdir(Path("paper").rename("moved"))
    table = Path("tables/survived-by-cell.tex")
    table.write_text(table.read_text().replace("none & 4", "none & 40"))
    Path("data", run, "turns.parquet").write_bytes(b"PAR1")
    checked = finsoc("redraw", ".", "--json")
    assert checked.status == 1 and checked.json["verified"] == [run] and not checked.json["other_figures"]
    assert checked.json["differences"] == [f"{table} differs.", f"data/{run}/turns.parquet differs."]
    assert Path("redrawn/figures/survived-by-cell.pdf").read_bytes().startswith(b"%PDF")

    again = finsoc("run", f"{run}-cell-1", "--scenarios", "scenarios.toml", "--json").json["run"]
    first = Run.open(Path("runs", run)).episodes["welfare"].to_pylist()[1::2]
    assert store.find(again).episodes["welfare"].to_pylist() == first


def test_a_folder_that_is_no_report_is_refused(finsoc):
    refused = finsoc("redraw", ".")
    assert refused.status == 2 and "report.json" in refused.err


def test_a_forks_folder_holds_the_run_that_it_came_from(store, finsoc):
    run = stored(store, "bank-run", episodes=1)
    fork = store.find(finsoc("fork", run.id, "--at", 1, "--commit", 0.5, "--json").json["run"])
    assert [source.id for source in folder.with_sources([fork])] == [fork.id, run.id]
    assert folder.with_sources([run]) == [run]


def test_a_report_leads_with_findings_sums_up_alarms_and_bands_the_course(store, finsoc):
    run = store.find(finsoc("sweep", "bank-run", "--vary", "seed=1,2", "--episodes", 10, "--json").json["run"])
    lead, *pages = run_pages(run)
    assert f"{len(run.alarms)} alarms in {len(set(run.alarms['episode'].to_pylist()))} of 20 episodes" in str(lead)
    assert all(isinstance(block, Note) for block in lead.blocks) and not any(page.findings for page in pages)
    (alarms,) = [page for page in pages if page.title == "Alarms"]
    assert sum(len(block.rows) for block in alarms.blocks if isinstance(block, Table)) < 10 < len(run.alarms)

    curve = next(block for block in course_page(run).blocks if isinstance(block, Plot)).curves[0]
    series = run.manifest.cells[0].description.charts[0].series[0]
    last = run.sql(f"SELECT arg_max({series}, turn) AS value FROM turns WHERE episode % 2 = 0 GROUP BY episode")
    assert [curve.low[-1], curve.y[-1], curve.high[-1]] == pytest.approx(np.quantile(last["value"], (0.1, 0.5, 0.9)))


def test_text_is_no_command_in_latex():
    assert escaped(r"\def{a} 5% $ ^^5c") == r"\textbackslash{}def\{a\} 5\% \$ \textasciicircum{}\textasciicircum{}5c"


@given(st.lists(st.text("".join(AWKWARD)), min_size=2, max_size=2))
@example(AWKWARD[:2])
@example(AWKWARD[1:])
def test_a_row_of_any_text_is_well_formed_latex(cells):
    """This holds where pdflatex is absent too."""
    *_, row, _, _ = tabular(Table("", ["a", "b"], [cells])).splitlines()
    bare = re.sub(r"\\[#$%&{}_^~]|\$(\\[A-Za-z]+|[-<>|]|\^2)\$", "", row.removesuffix(r" \\"))
    assert bare.count("&") == 1 and bare.count("{") == bare.count("}") and not set(bare) & set("#$%_^~")
    assert not re.search(r"\\(input|def|end|\\)", bare) and not row.lstrip().startswith(("[", "*"))


@pytest.mark.filterwarnings("error")
def test_a_figure_tells_apart_letters_that_its_font_lacks_and_marks_an_unknown_row():
    svg = BytesIO()
    draw([DotPlot("清", ["name"], [Dot(["仓 é"], 1.0), Dot(["b"], None)], "value")], svg, "svg")
    assert {"[U+6E05]", "[U+4ED3] é", "unknown"} <= set(re.findall("<!-- (.*) -->", svg.getvalue().decode()))


def test_a_forks_report_draws_its_effect(store, finsoc):
    run = stored(store, "bank-run", episodes=1)
    result = finsoc("fork", run.id, "--at", 1, "--commit", 0.9, "--repeats", 4, "--json").json
    page = result_page(store.find(result["run"]))
    assert "Survived over 4 pairs" in page.findings[-1].text
    plot = next(block for block in page.blocks if isinstance(block, DotPlot))
    assert (plot.dots[0].value, *plot.dots[0].bounds) == tuple(
        result["effect"][key] for key in ("effect", "low", "high")
    )


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_tables_of_any_text_and_length_compile():
    short = Table(AWKWARD[0], ["a", "n"], [[text, "-1"] for text in AWKWARD])
    long = Table("", AWKWARD, [[" ".join(AWKWARD), "x", "2"]] * 30)
    row = ["openai:jumpy", "mech:Bonus4", "ring", "40", "18.59 ± 1.21", "86% ± 24%", "2.92 ± 0.10", "51% to 100%"]
    wide = Table("", ["model", "mechanism", "talk.network", "episodes", *"abcd", "survived"], [[*row, "100%"]])
    Path("t.tex").write_text(
        "\n\n".join([folder.PREAMBLE, *map(tabular, (short, long, wide)), r"\end{document}"]), "utf-8"
    )
    compiled = subprocess.run(["pdflatex", "-halt-on-error", "t.tex"], capture_output=True, stdin=subprocess.DEVNULL)
    assert compiled.returncode == 0 and b"Overfull" not in compiled.stdout, compiled.stdout[-800:]
