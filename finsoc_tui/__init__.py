"""The `finsoc` command line and its app. They show things, and compute nothing."""
