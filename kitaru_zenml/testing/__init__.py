"""Runs flows in memory, with no ZenML: what is behind `kitaru.testing`."""
