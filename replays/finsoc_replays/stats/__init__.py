"""Intervals, resampling and regressions that the analyses share. They read no store."""
