"""Stored runs and episodes, read and laid out for the app, `replay` and `compare`."""
