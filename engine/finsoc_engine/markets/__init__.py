"""What the market-like worlds share."""
