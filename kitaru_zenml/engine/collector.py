"""Keeps the garbage collector from walking again and again over the objects that loading ZenML makes."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_is_our_process = False


def claim_process() -> None:
    """Say that this process is Kitaru's own, and loads a user's code only once ZenML is open."""
    global _is_our_process
    _is_our_process = True


@contextmanager
def paused() -> Iterator[None]:
    """For code that makes many objects which stay. The collector's settings are as before afterwards."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if _is_our_process:
            gc.freeze()
        elif not gc.get_freeze_count():
            # This makes them old without a walk. Left frozen, a user's cycles would never be finalized.
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()
