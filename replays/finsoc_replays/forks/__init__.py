"""Branching a stored episode. A fork is a run of its own, which replays and verifies like any other."""

from collections.abc import Mapping
from typing import Any

from finsoc_replays.forks.planning import fork_plan
from finsoc_replays.runner.job import Job
from finsoc_replays.store import Run, Store

__all__ = ["fork", "fork_plan"]


def fork(
    store: Store,
    run: Run,
    episode: int,
    at: int,
    commit: float | None = None,
    changes: Mapping[str, Any] | None = None,
    force: Mapping[str, str] | None = None,
) -> Run:
    """Play a stored episode again with a change from turn `at` on. The branch is episode 0 of a new run.

    `changes` holds `mechanism` or `params.NAME`; `force` maps agents to their answers in that turn.
    It calls no model: a fitted surrogate takes a model's seats.
    """
    return Job(fork_plan(run, episode, at, commit, changes, force), store).play()
