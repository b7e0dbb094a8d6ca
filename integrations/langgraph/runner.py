"""`KitaruGraphRunner`."""

from __future__ import annotations

import asyncio
import uuid
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Mapping
from contextlib import aclosing
from typing import Any, Literal

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.constants import START
from langgraph.pregel import Pregel
from langgraph.types import Command

from kitaru_zenml.authoring.agents import CheckpointConfig, Settings, Standalone
from kitaru_zenml.engine import scopes, tasks
from kitaru_zenml.engine.cleanup import cleaning_up
from kitaru_zenml.errors import KitaruContextError, KitaruUsageError
from kitaru_zenml.runtime.launching.programs import Program

from . import graphs, patches, positions, setups, values
from .calls import is_retryable
from .positions import Graph, Position, Run
from .threads import Thread


class KitaruGraphRunner:
    """A graph whose nodes, model requests and tool calls are recorded, and whose interrupts are gates.

    Its methods take and give what the graph's own do.

    Args:
        graph: A compiled graph, an agent from `create_agent`, or an `@entrypoint`. It is not changed.
        name: What its model requests are named after, in place of the graph's own name.
        granular_checkpoints: False records only whole nodes.
        model_checkpoint_config: Options for model requests, such as `{"retries": 2}`.
        tool_checkpoint_config: The same for tool calls.
        tool_checkpoint_config_by_name: What differs for single tools. False makes one a part of its node.
    """

    def __init__(
        self,
        graph: Graph,
        *,
        name: str | None = None,
        granular_checkpoints: bool = True,
        model_checkpoint_config: CheckpointConfig | None = None,
        tool_checkpoint_config: CheckpointConfig | None = None,
        tool_checkpoint_config_by_name: Mapping[str, CheckpointConfig | Literal[False]] | None = None,
    ) -> None:
        if not isinstance(graph, Pregel):
            raise KitaruUsageError(f"KitaruGraphRunner takes a compiled graph, not a {type(graph).__name__}.")
        for part in graphs.with_subgraphs(graph):
            graphs.check(part, {})
        patches.install()
        self.graph = graph
        self._settings = Settings(
            name or graph.get_name(),
            granular_checkpoints=granular_checkpoints,
            model_checkpoint_config=model_checkpoint_config,
            tool_checkpoint_config=tool_checkpoint_config,
            tool_checkpoint_config_by_name=tool_checkpoint_config_by_name,
            is_retryable=is_retryable,
        )
        self._standalone = Standalone(
            self,
            self._settings.name,
            start=self._start,
            output_of=lambda result: result,
            result_of=lambda output: output,
        )

    @property
    def __kitaru_program__(self) -> Program:
        return self._standalone.program

    def invoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        if self._standalone.is_needed:
            return self._standalone.run_sync(input, {"config": config, "is_sync": True, **options}, tasks.run)
        turn = _Turn(self.graph, self._settings, input, config, options)
        with positions.at(turn.begin(), turn.scope):
            result = turn.call("invoke")
        turn.end()
        return result

    # Not `async def`: runs are told apart by the order of calling, which is the flow's own.
    def ainvoke(
        self, input: Any, config: RunnableConfig | None = None, **options: Any
    ) -> Coroutine[Any, Any, Any]:
        if self._standalone.is_needed:
            return self._standalone.run(input, {"config": config, **options})
        return _Turn(self.graph, self._settings, input, config, options).ainvoke()

    def stream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Iterator[Any]:
        return _Turn(self.graph, self._settings, input, config, options).stream()

    def astream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> AsyncIterator[Any]:
        return _Turn(self.graph, self._settings, input, config, options).astream()

    async def _start(self, input: Any, given: dict[str, Any]) -> Any:
        options = dict(given)
        if options.pop("is_sync", False):
            return await asyncio.to_thread(self.invoke, input, **options)
        return await self.ainvoke(input, **options)


class _Turn:
    """What happens around one call of the graph."""

    def __init__(
        self,
        graph: Graph,
        settings: Settings,
        input: Any,
        config: RunnableConfig | None,
        options: dict[str, Any],
    ) -> None:
        if scopes.active.get() is None:
            raise KitaruContextError(
                f"Graph {settings.name} was asked to stream outside a flow. Your code between its chunks "
                "could not be resumed, so put that code in a @flow. `invoke` and `ainvoke` need none."
            )
        graphs.check(graph, options)
        if isinstance(input, Command) and input.resume is not None:
            raise KitaruUsageError("An interrupt is a gate here. Answer it with `kitaru executions input`.")
        caller, outer = scopes.required(f"Graph {settings.name}"), positions.current.get()
        self.scope = caller.branch(f"graph {settings.name}")
        # The stacks of LangGraph's threads and tasks do not show that the flow is in a `finally` block.
        self.scope.exempt = caller.exempt or cleaning_up()
        may_pause = outer.run.may_pause if outer else caller.call is None
        self._run = run = Run(settings, self.scope, caller, may_pause, values.Digests(caller.execution))
        self._graph, self._input, self._config, self._options = graph, input, config, options
        configurable = {
            **(graph.config or {}).get("configurable", {}),
            **(config or {}).get("configurable", {}),
        }
        own = {key: value for key, value in configurable.items() if not key.startswith(("__", "checkpoint_"))}
        run.given = run.digest([options.get("context"), own])
        self._thread = None
        # As a subgraph, it has the checkpointer of the graph around it.
        if isinstance(graph.checkpointer, BaseCheckpointSaver) and not outer:
            self._thread = Thread(run, graph, graph.checkpointer, configurable)
            self._graph = graph.copy({"checkpointer": self._thread.copy})
            self._options = {**options, "durability": "exit"}

    def begin(self) -> Position:
        run = self._run
        # With the input in its identity, another input on resume is a divergence.
        run.seed = run.constant(
            "input", uuid.uuid4, setups.of_input(run, self._input), digest=run.digest(self._input)
        )
        if not isinstance(self._input, Command | None):
            self._input = values.with_message_ids(self._graph.channels, START, self._input, run.seed)
        return Position(run, self._thread.read() if self._thread else "")

    def call(self, method: str) -> Any:
        return getattr(self._graph, method)(self._input, self._config, **self._options)

    def end(self) -> None:
        if self._thread:
            self._thread.write()

    def stream(self) -> Iterator[Any]:
        with positions.at(self.begin(), self.scope):
            chunks = self.call("stream")
        yield from chunks
        self.end()

    async def ainvoke(self) -> Any:
        with positions.at(await self._aside(self.begin), self.scope):
            result = await self.call("ainvoke")
        await self._aside(self.end)
        return result

    async def astream(self) -> AsyncIterator[Any]:
        with positions.at(await self._aside(self.begin), self.scope):
            chunks = self.call("astream")
        async with aclosing(chunks):
            async for chunk in chunks:
                yield chunk
        await self._aside(self.end)

    async def _aside(self, work: Callable[[], Any]) -> Any:
        """An async checkpointer answers its sync methods only on another thread than its loop's."""
        return await asyncio.to_thread(work) if self._thread else work()
