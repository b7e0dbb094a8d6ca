"""The only place that imports ZenML."""

import sys

if "zenml" not in sys.modules:
    from kitaru_zenml.backend.side_effects import keeping_logging
    from kitaru_zenml.engine import collector

    with keeping_logging(), collector.paused():
        import zenml  # noqa: F401
