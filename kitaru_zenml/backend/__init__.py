"""The only place that imports ZenML."""

import sys

from kitaru_zenml.backend.side_effects import keeping_logging

if "zenml" not in sys.modules:
    with keeping_logging():
        import zenml  # noqa: F401
