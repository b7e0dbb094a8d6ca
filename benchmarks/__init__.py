"""Times Kitaru beside other ways to record a call. Run `python -m benchmarks`."""
