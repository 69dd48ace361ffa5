"""The published studies. `registry.py` lists them, and runs one by name."""
