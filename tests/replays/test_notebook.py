"""finsoc in a real Jupyter kernel, which has an event loop of its own and no ipywidgets."""

import nbformat
import pytest
from nbclient import NotebookClient


@pytest.mark.slow
def test_runs_and_results_draw_themselves(store, monkeypatch, tmp_path):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    sources = [
        "import finsoc; run = finsoc.run('bank-run', episodes=6); run",
        "finsoc.threshold(run, rounds=[1, 2])",
        "run.sql(\"SELECT current_setting('enable_progress_bar')\")[0][0].as_py()",
    ]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in sources])
    NotebookClient(notebook, timeout=120).execute()
    # A line of progress is left empty.
    [run], [threshold], [progress_bar] = ([out for out in cell.outputs if out.data] for cell in notebook.cells)
    assert run.data["text/plain"] == f"<Run {store.find('latest').id}: 6 episodes, complete>"
    assert "<table" in run.data["text/html"] and "<img" in threshold.data["text/html"]
    assert progress_bar.data["text/plain"] == "False"
