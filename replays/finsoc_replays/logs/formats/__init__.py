"""The built-in log formats, one module each."""
