"""What screens and commands read from stored runs: episodes, alarms, summaries, comparisons and lists."""
