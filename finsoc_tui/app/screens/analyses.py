"""The analyses that open from a run. Each is imported when asked for, on its own thread."""

from collections.abc import Iterator

from finsoc_replays import Run
from finsoc_replays.pages import Page
from finsoc_replays.replay.account import read_account
from finsoc_replays.results import has_commitments, is_survey, results
from finsoc_replays.summary import summarise, summary_page

__all__ = ["audit", "glance", "has_commitments", "is_survey", "no_return", "results", "threshold"]


def glance(run: Run) -> Page:
    """What home shows of the run in hand: the account of its only episode, or else its summary."""
    return summary_page(run, summarise(run)) if run.manifest.episodes > 1 else read_account(run, 0)[1]


def audit(run: Run, episode: int) -> Page:
    from finsoc_replays.audit import audit_page, audit_run

    return audit_page(audit_run(run.reloaded(), cell=episode % len(run.manifest.cells)))


def threshold(run: Run, episode: int | None) -> Iterator[Page]:
    from finsoc_replays.threshold import threshold_pages

    return threshold_pages(run.reloaded(), episode)


def no_return(run: Run, episode: int) -> int | None:
    from finsoc_replays.threshold import point_of_no_return

    return point_of_no_return(run, episode)
