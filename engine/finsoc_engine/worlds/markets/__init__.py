"""The market, billing, desk and panel worlds, and the parts that they share."""
