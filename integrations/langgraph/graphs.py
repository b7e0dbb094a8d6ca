"""A pass through a graph or a subgraph, and the graphs that cannot be made durable."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable, Generator
from dataclasses import replace
from typing import Any, NoReturn

from langgraph.pregel import Pregel
from langgraph.store.memory import InMemoryStore

from kitaru_zenml.errors import KitaruUsageError

from . import positions
from .positions import Graph, Position, Steps

_END: Any = object()


def stream(
    position: Position, start: Callable[..., Any], graph: Graph, input: Any, *args: Any, **options: Any
) -> Any:
    """Stands in for `Pregel.stream` and `astream`."""
    check(graph, options)
    digest = position.run.digest(input)
    # The outermost graph has its run to itself, and the run has recorded its input.
    scope = positions.scope_for(graph.get_name(), digest if position.steps else "")
    steps = Steps(graph, scope, position.state + digest)
    chunks = start(graph, input, *args, **options)
    follow = _follow_async if isinstance(chunks, AsyncGenerator) else _follow
    return follow(replace(position, steps=steps, called=None), steps, chunks)


# A generator has no context of its own, so the position is set for each chunk and never reaches the reader.
def _follow(position: Position, steps: Steps, chunks: Any) -> Generator[Any, None, None]:
    try:
        while True:
            with positions.at(position, steps.scope):
                chunk = next(chunks, _END)
            if chunk is _END:
                break
            yield chunk
    finally:
        chunks.close()
    _finish(steps)


async def _follow_async(position: Position, steps: Steps, chunks: Any) -> AsyncGenerator[Any, None]:
    try:
        while True:
            with positions.at(position, steps.scope):
                chunk = await anext(chunks, _END)
            if chunk is _END:
                break
            yield chunk
    finally:
        await chunks.aclose()
    _finish(steps)


def _finish(steps: Steps) -> None:
    """LangGraph ignores a write to a node that is gone, and would end early as if all were well."""
    execution = steps.scope.execution
    if missed := execution.expected.span_below(steps.scope.path):
        execution.diverge(missed, "the graph ends")


def check(graph: Graph, options: dict[str, Any]) -> None:
    asked = options.get("interrupt_before") or options.get("interrupt_after")
    if asked or graph.interrupt_before_nodes or graph.interrupt_after_nodes:
        refuse(graph, "a static breakpoint", "Call interrupt() in the node, which becomes a gate.")
    if graph.cache is not None:
        refuse(graph, "a node cache", "Use a @checkpoint(cache=True) in the node.")
    if isinstance(graph.store, InMemoryStore):
        refuse(
            graph,
            "an InMemoryStore, which a resume would find empty",
            "Use a store that outlives the process.",
        )


def with_subgraphs(graph: Graph) -> list[Graph]:
    return [graph, *(inner for _, inner in graph.get_subgraphs(recurse=True) if isinstance(inner, Pregel))]


def refuse(graph: Graph, what: str, advice: str) -> NoReturn:
    raise KitaruUsageError(f"Graph {graph.get_name()} cannot be made durable: it has {what}. {advice}")
