"""A stretch of flow code that is skipped once it has finished, such as a node of a graph."""

from __future__ import annotations

import threading
from dataclasses import replace

from kitaru_zenml.engine.calls import Call
from kitaru_zenml.engine.history import enclosing
from kitaru_zenml.engine.scopes import Scope


class Span(Call):
    """Unlike a checkpoint's body, a span's may pause, and its calls are no children.

    Claim it with `span=True`, in a scope that it has to itself.
    """

    def _begin(self) -> Scope:
        return replace(self.scope, thread=threading.get_ident(), futures={}, notes={})

    def _pass_signal_on(self) -> None:
        execution = self.execution
        if execution.signal and any(self.scope.path in enclosing(path) for path in execution.stopped_in):
            raise execution.signal.with_traceback(None)
        if execution.cancelled and not self._exempt:
            execution.cancel()
