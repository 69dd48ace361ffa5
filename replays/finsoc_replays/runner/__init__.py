"""Playing episodes into the store: plans, jobs, sweeps, scheduling, executors, dry runs and resume."""
