"""The published studies that `finsoc reproduce` reruns."""
