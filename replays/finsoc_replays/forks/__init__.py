"""Playing a stored episode again with a change. A fork is a run, which replays and verifies like any other."""

from finsoc_replays.forks.planning import experiment_plan, fork, fork_change

__all__ = ["experiment_plan", "fork", "fork_change"]
