"""The studies of correlated agents that `finsoc reproduce` reruns."""
