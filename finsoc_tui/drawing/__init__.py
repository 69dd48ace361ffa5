"""Drawing in character cells, for the command line and the app alike."""
