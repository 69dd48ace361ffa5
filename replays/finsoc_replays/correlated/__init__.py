"""How correlated agents' errors are: the audit of a run, the decomposition of actions, and the model panel."""
