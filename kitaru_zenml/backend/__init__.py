"""The only place that imports ZenML."""

import sys

if "zenml" not in sys.modules:
    from kitaru_zenml.backend.side_effects import keeping_logging

    with keeping_logging():
        import zenml  # noqa: F401
