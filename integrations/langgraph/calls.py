"""A model request or a tool call in a node, as a checkpoint."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import Any

from langgraph.errors import GraphBubbleUp
from pydantic import ValidationError

from kitaru_zenml.authoring.agents.providers import may_pass
from kitaru_zenml.authoring.agents.settings import CallSettings
from kitaru_zenml.authoring.agents.units import definition
from kitaru_zenml.engine.calls import Call
from kitaru_zenml.engine.scopes import Scope

from .positions import Run
from .values import pack


class Recorded:
    """One call. Like a checkpoint's body, a node may make other calls when it starts again."""

    def __init__(
        self,
        run: Run,
        scope: Scope,
        label: str,
        arguments: Mapping[str, Any],
        settings: CallSettings,
        *,
        context: str | None = None,
        function: Callable[..., Any] | None = None,
        **policy: Any,
    ) -> None:
        self._run, self._call = run, None
        if run.settings.granular:
            scope, execution = run.here(scope), scope.execution
            source = execution.define(definition(function, settings.type))
            named = execution.arguments(pack(dict(arguments)))
            entry = execution.claim(
                scope, "checkpoint", label, named, soft=True, context=context, definition=source
            )
            self._call = Call(scope, entry, replace(settings.policy, passes=(GraphBubbleUp,), **policy))

    def run(self, body: Callable[[], Any]) -> Any:
        return self._seen(self._call.run(body) if self._call else body())

    async def run_async(self, body: Callable[[], Awaitable[Any]]) -> Any:
        return self._seen(await (self._call.run_async(body) if self._call else body()))

    def _seen(self, value: Any) -> Any:
        if self._call:
            self._run.saw(self._call)
        return value


def is_retryable(error: Exception) -> bool:
    status = getattr(error, "status_code", None)
    if isinstance(status, int):
        return may_pass(status)
    return not isinstance(error, ValidationError)
