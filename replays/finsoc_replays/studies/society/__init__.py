"""The society study, and the history of any member of a stored society."""
