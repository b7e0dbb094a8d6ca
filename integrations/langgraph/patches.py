"""Where LangGraph and LangChain hand their work over. Outside a recorded graph they are unchanged."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool
from langgraph.pregel import Pregel, _runner

from . import graphs, models, nodes, positions, tools


def _patch(owner: object, name: str, recorded: Callable[..., Any]) -> None:
    original = getattr(owner, name)

    def patched(*args: Any, **options: Any) -> Any:
        position = positions.current.get()
        return recorded(position, original, *args, **options) if position else original(*args, **options)

    async def patched_async(*args: Any, **options: Any) -> Any:
        return await patched(*args, **options)

    setattr(
        owner,
        name,
        functools.wraps(original)(patched_async if inspect.iscoroutinefunction(original) else patched),
    )


@functools.cache
def install() -> None:
    _patch(Pregel, "stream", graphs.stream)
    _patch(Pregel, "astream", graphs.stream)
    _patch(_runner, "run_with_retry", nodes.run_task)
    _patch(_runner, "arun_with_retry", nodes.run_task_async)
    _patch(BaseChatModel, "_generate_with_cache", models.generate)
    _patch(BaseChatModel, "_agenerate_with_cache", models.generate_async)
    _patch(BaseChatModel, "stream", models.stream)
    _patch(BaseChatModel, "astream", models.stream_async)
    _patch(BaseTool, "run", tools.run)
    _patch(BaseTool, "arun", tools.run_async)
