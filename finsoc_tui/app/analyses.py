"""The analyses that open from a run. Each is imported when asked for, on its own thread."""

from collections.abc import Iterator

from finsoc_replays import Run
from finsoc_replays.account import read_account
from finsoc_replays.pages import Page


def _summary(run: Run) -> Page:
    from finsoc_replays.summary import summarise, summary_page

    return summary_page(run, summarise(run))


def is_survey(run: Run) -> bool:
    """Its episodes are questions, with no course of events to watch."""
    return run.manifest.world == "panel"


def results(run: Run) -> Page:
    """What the command that made the run printed."""
    run = run.reloaded()
    manifest = run.manifest
    if manifest.name == "fragility":
        from finsoc_replays.fragility.measures import fragility
        from finsoc_replays.fragility.page import fragility_page

        return fragility_page(fragility([run]))
    if manifest.kind == "sweep":
        from finsoc_replays.sweep_results import sweep_result

        return sweep_result(run)[1]
    if is_survey(run):
        from finsoc_replays.correlated.panel import analyse_panel
        from finsoc_replays.correlated.panel_page import panel_page

        return panel_page(analyse_panel(run))
    if manifest.world is None and "summary" in manifest.details:
        from finsoc_replays.logs.report import STORED, log_page

        return log_page(STORED.validate_python(manifest.details["summary"]))
    return _summary(run)


def glance(run: Run) -> Page:
    """What home shows of the run in hand: the account of its only episode, or else its summary."""
    return _summary(run) if run.manifest.episodes > 1 else read_account(run, 0)[1]


def audit(run: Run, episode: int) -> Page:
    from finsoc_replays.audit import audit_page, audit_run

    return audit_page(audit_run(run.reloaded(), cell=episode % len(run.manifest.cells)))


def has_commitments(run: Run) -> bool:
    return any(one.name == "early_commitment" for one in run.manifest.cells[0].description.outcomes)


def threshold(run: Run, episode: int | None) -> Iterator[Page]:
    from finsoc_replays.threshold import threshold_pages

    return threshold_pages(run.reloaded(), episode)


def no_return(run: Run, episode: int) -> int | None:
    from finsoc_replays.threshold import point_of_no_return

    return point_of_no_return(run, episode)
