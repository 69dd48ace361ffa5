"""Where a live log's rows come from: a growing file, or a `Recorder` in the user's program."""
