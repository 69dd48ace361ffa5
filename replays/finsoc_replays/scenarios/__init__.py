"""Reading scenarios from files and the command line."""
