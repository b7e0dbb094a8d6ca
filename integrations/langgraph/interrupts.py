"""`interrupt()` as a gate. It is answered in place, so LangGraph never sees the graph stop."""

from __future__ import annotations

import json
import sys
from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter

from kitaru_zenml.authoring.agents.invocations import approval, as_name
from kitaru_zenml.engine import gates
from kitaru_zenml.engine.scopes import Scope
from kitaru_zenml.engine.values import view

from . import positions, values
from .positions import Position

_MAX_QUESTION = 2000


class Answers(list[Any]):
    """Stands in for a task's list of resume values, and has one for every `interrupt()`."""

    def __init__(self, position: Position) -> None:
        self._position = position

    def __len__(self) -> int:
        return sys.maxsize

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return []
        # Users import `interrupt` by name, so it cannot be replaced, and it passes its arguments to no hook.
        asked = sys._getframe(1).f_locals
        inner = positions.active_scope()
        # A tool is a checkpoint. LangGraph's rule is that it starts again after its interrupt.
        scope = replace(inner, call=None) if self._position.run.may_pause else inner
        try:
            return self._answer(scope, values.pack(asked["value"]), asked["response_schema"])
        except BaseException as error:
            if error is scope.execution.signal:
                scope.execution.cut_short.add(inner.parent)
            raise

    def _answer(self, scope: Scope, value: Any, schema: Any) -> Any:
        match value:
            case {"type": "tool_approval", "name": str(), "args": dict()}:
                return self._decision(scope, value)
            case {"action_requests": actions, "review_configs": reviews} if all(map(_is_yes_or_no, reviews)):
                return {"decisions": [self._decision(scope, action) for action in actions]}
        readable = view(scope.execution.codec.argument(value).data)
        question = readable if isinstance(readable, str) else json.dumps(readable, ensure_ascii=False)
        adapter = None if isinstance(schema, dict | None) else TypeAdapter(schema)
        gate = gates.Gate(
            name=f"{as_name(self._position.node)}_interrupt",
            question=question if len(question) <= _MAX_QUESTION else f"{question[:_MAX_QUESTION]}…",
            schema=adapter.json_schema() if adapter else schema or {},
            adapter=adapter,
            metadata={"value": readable},
        )
        return gates.wait(scope, gate)

    def _decision(self, scope: Scope, action: dict[str, Any]) -> dict[str, str]:
        """For `HumanInTheLoopMiddleware`."""
        agent, description = self._position.run.settings.name, action.get("description")
        gate = approval(scope.execution, agent, action["name"], action["args"], description=description)
        return {"type": "approve" if gates.wait(scope, gate) is True else "reject"}


def _is_yes_or_no(review: dict[str, Any]) -> bool:
    return {"approve", "reject"} <= set(review["allowed_decisions"])
