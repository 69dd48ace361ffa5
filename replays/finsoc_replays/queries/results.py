"""Which page shows a run's result. Each analysis is imported only when it is asked for."""

from finsoc_engine.worlds.funding import measures
from finsoc_replays.output.pages import Page
from finsoc_replays.queries.run_summary import summarise, summary_page
from finsoc_replays.store import Run


def has_commitments(run: Run) -> bool:
    return measures.has_commitments(run.manifest.cells[0].description)


def is_survey(run: Run) -> bool:
    """Its episodes are questions, with no course of events to watch."""
    return run.manifest.world == "panel"


def results(run: Run) -> Page:
    """What the command that made the run printed."""
    run = run.reloaded()
    manifest = run.manifest
    if manifest.study == "fragility":
        from finsoc_replays.studies.fragility.study import scorecard

        return scorecard([run]).page()
    if manifest.kind == "sweep":
        from finsoc_replays.queries.sweep_results import sweep_result

        return sweep_result(run)[1]
    if is_survey(run):
        from finsoc_replays.correlated.panel import analyse_panel

        return analyse_panel(run).page()
    if manifest.world is None and "summary" in manifest.details:
        from finsoc_replays.logs.summary import stored_summary

        return stored_summary(run).page()
    return summary_page(run, summarise(run))
