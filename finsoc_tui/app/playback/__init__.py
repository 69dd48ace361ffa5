"""Reads episodes in the background, and tracks the turn and agent that the panels draw."""
