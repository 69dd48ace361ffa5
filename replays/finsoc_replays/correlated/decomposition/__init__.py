"""Splitting actions into a corrective part, a bias and a residual. `correlated/stored.py` applies it to a run."""
