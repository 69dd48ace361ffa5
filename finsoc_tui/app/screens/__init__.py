"""The full screens, and the keys that they share."""
