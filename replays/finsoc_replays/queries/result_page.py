"""Choosing the page that shows a run's result. Each analysis is imported only when it is needed."""

from typing import Any

from finsoc_engine.worlds.funding import measures
from finsoc_replays.output.pages import Note, Page, counted
from finsoc_replays.queries.alarm_coverage import unjudged_warnings
from finsoc_replays.queries.run_summary import summarise, summary_page
from finsoc_replays.store import Run


def has_commitments(run: Run) -> bool:
    """Return whether the run's agents can commit, so that it has a threshold."""
    return measures.has_commitments(run.manifest.cells[0].description)


def is_survey(run: Run) -> bool:
    """Return whether the run's episodes are questions, with no course of events to watch."""
    return run.manifest.world == "panel"


def outcome_of(run: Run) -> tuple[Any, Page]:
    """Return what a run's episodes, labels or forks gave: the value that `--json` prints, and its page."""
    manifest = run.manifest
    if manifest.kind == "label":
        from finsoc_replays.labels.result import summarise_labels

        return (labels := summarise_labels(run.reloaded())), labels.page()
    if "blame" in manifest.details:
        from finsoc_replays.forks.blame import blame, record_of

        return (causes := blame(record_of(run), unfinished=True)), causes.page()
    if manifest.kind == "sweep":
        from finsoc_replays.queries.sweep_summary import summarise_sweep

        return summarise_sweep(run)
    if manifest.kind == "fork":
        from finsoc_replays.queries.fork_effect import fork_effect, has_control

        if has_control(run):
            return fork_effect(run)
    return (summary := summarise(run)), summary_page(run, summary)


def result_page(run: Run) -> Page:
    """Return the page that the command which made the run printed."""
    run = run.reloaded()
    manifest = run.manifest
    if manifest.study == "fragility":
        from finsoc_replays.studies.fragility.study import scorecard

        return scorecard([run]).page()
    if manifest.study in ("capability", "society"):
        from finsoc_replays.studies.registry import reproduce

        return reproduce(manifest.study, run=run).page()
    if manifest.kind == "probe":
        calls, origin = counted(manifest.summary.get("calls", 0), "call"), manifest.details.get("probe", {}).get("run")
        said = f"{calls} to the agents of run {origin}, at views that its forks visit. For the threshold:"
        return Page("Probes", [Note(said, "strong"), Note(f"finsoc threshold {run.id}", "code")])
    if is_survey(run) and manifest.kind in ("panel", "run"):
        from finsoc_replays.correlated.panel import analyse_panel

        return analyse_panel(run).page()
    if manifest.world is None and "summary" in manifest.details:
        from finsoc_replays.logs.summary import stored_summary

        return stored_summary(run).page()
    return outcome_of(run)[1]


def preview(run: Run) -> Page:
    """Return a short page for the home screen: the narrative of a run's only episode, or else its summary."""
    from finsoc_replays.queries.narrative import read_narrative

    if not run.manifest.has_episodes:
        return result_page(run)
    if (
        is_survey(run) or (run.manifest.kind == "fork" and run.manifest.episodes > 1)
    ) and run.manifest.status == "complete":
        return result_page(run)
    if run.manifest.episodes == 1:
        return read_narrative(run, 0)[1]
    page = summary_page(run, summarise(run))
    return Page(page.title, [*unjudged_warnings(run), *page.blocks])
