"""The screens that start a run or a fork."""
