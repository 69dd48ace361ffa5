"""Branching a stored episode. A fork is a run of its own, which replays and verifies like any other."""

from finsoc_replays.forks.planning import fork, fork_plan

__all__ = ["fork", "fork_plan"]
