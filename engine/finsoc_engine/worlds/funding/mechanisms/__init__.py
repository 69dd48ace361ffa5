"""The mechanisms of the funding worlds: three ways to commit, and the bank's circuit breakers."""
