"""What a user sees of an error that comes out of Kitaru."""

from __future__ import annotations

import sys
import traceback
from contextlib import ContextDecorator
from typing import Any

from kitaru_zenml.engine.failures import chain, hide_machinery, printed
from kitaru_zenml.errors import KitaruBackendError, KitaruError, KitaruPausedError
from kitaru_zenml.runtime.notices import printable


class _UsersFrames(ContextDecorator):
    """Marks a public entry point. A failure of ZenML keeps all its frames, which a bug report needs."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, frames: object) -> None:
        if _is_outage(error):
            _prepare_for_uncaught()
        elif isinstance(error, KitaruError | KeyboardInterrupt) and not isinstance(error, KitaruBackendError):
            hide_machinery(error)
            _prepare_for_uncaught()


users_frames = _UsersFrames()


def _is_outage(error: BaseException | None) -> bool:
    """A network or a disk has failed, and frames would only bury the message."""
    return isinstance(error, KitaruBackendError) and (
        error.__cause__ is None or any(isinstance(link, OSError) for link in chain(error))
    )


def _prepare_for_uncaught() -> None:
    previous = sys.excepthook
    if getattr(previous, "__module__", None) == __name__:
        return

    def hook(kind: type[BaseException], error: BaseException, frames: Any) -> None:
        if isinstance(error, KitaruPausedError):
            # A pause is how a script is meant to end, so it gets status 0 and no traceback.
            print(error)
            if not (sys.flags.interactive or hasattr(sys, "ps1")):
                sys.exit(0)
        elif isinstance(error, KitaruError) and previous is sys.__excepthook__:
            # Its cause may quote a model or a tool, whose text must not drive the terminal.
            text = "".join(traceback.format_exception_only(error)) if _is_outage(error) else printed(error)
            sys.stderr.write(printable(text))
        else:
            previous(kind, error, frames)

    sys.excepthook = hook
