"""Following a log file through growth, truncation, rewriting and rotation."""
