"""What the funding worlds share: the round, the mechanisms and the rule agents."""
