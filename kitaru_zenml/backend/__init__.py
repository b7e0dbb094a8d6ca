"""The only place that imports ZenML.

Importing ZenML lowers the root logger to INFO, prints its records and replaces the traceback display.
A program that has not imported ZenML itself did not ask for that, so it is undone here.
"""

import logging
import sys

if "zenml" not in sys.modules:
    _before = logging.root.level, logging.root.handlers[:], sys.excepthook
    import zenml  # noqa: F401

    _level, logging.root.handlers[:], sys.excepthook = _before
    logging.root.setLevel(_level)
    logging.captureWarnings(False)
