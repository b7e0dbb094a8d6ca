"""Undoes what importing ZenML or a cloud's SDK does to the program around it."""

import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def keeping_logging() -> Iterator[None]:
    """They lower the root logger to INFO, print its records and replace the traceback display."""
    level, handlers, hook = logging.root.level, logging.root.handlers[:], sys.excepthook
    showing = warnings.showwarning
    try:
        yield
    finally:
        logging.root.handlers[:], sys.excepthook = handlers, hook
        logging.root.setLevel(level)
        if warnings.showwarning is not showing:
            logging.captureWarnings(False)
