"""A task of a graph as a span: once it has finished, its writes are replayed and its body is skipped."""

from __future__ import annotations

import uuid
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any, NoReturn

from langchain_core.runnables.config import get_callback_manager_for_config
from langgraph._internal._constants import CONFIG_KEY_CALL, CONFIG_KEY_SCRATCHPAD, RESUME, RETURN
from langgraph.constants import TAG_HIDDEN
from langgraph.errors import GraphBubbleUp, ParentCommand
from langgraph.types import Command, PregelExecutableTask

from kitaru_zenml.authoring.agents.invocations import as_name
from kitaru_zenml.authoring.agents.units import definition
from kitaru_zenml.engine.calls import Policy
from kitaru_zenml.engine.spans import Span
from kitaru_zenml.errors import KitaruUsageError

from . import positions, setups, values
from .interrupts import Answers
from .positions import Position


def run_task(
    position: Position, run: Callable[..., Any], task: PregelExecutableTask, *args: Any, **options: Any
) -> Any:
    node = _Node(position, task)

    def body() -> Any:
        with positions.at(node.inside):
            try:
                run(task, *args, **node.options(options))
            except ParentCommand as raised:
                return values.Jump.of(raised)
        return node.writes()

    return node.apply(node.span.run(body))


async def run_task_async(
    position: Position,
    run: Callable[..., Awaitable[Any]],
    task: PregelExecutableTask,
    *args: Any,
    **options: Any,
) -> Any:
    node = _Node(position, task)

    async def body() -> Any:
        with positions.at(node.inside):
            try:
                await run(task, *args, **node.options(options))
            except ParentCommand as raised:
                return values.Jump.of(raised)
        return node.writes()

    return node.apply(await node.span.run_async(body))


class _Node:
    def __init__(self, position: Position, task: PregelExecutableTask) -> None:
        assert position.steps
        self._task, self._run, self._steps = task, position.run, position.steps
        self._is_called = position.called is not None
        self._has_run = False
        if position.called:
            scope, state = position.called, position.state
        else:
            step = task.config["metadata"]["langgraph_step"]
            # The index tells the `Send`s to one node apart.
            index = [part for part in task.path if type(part) is int]
            scope, state = self._steps.scope.keyed(f"{step} {task.name} {index}"), self._steps.state_at(step)
        self.inside = Position(self._run, state, self._steps, task.name)
        scope, execution = self._run.here(scope), scope.execution
        is_agents = self._is_agents()
        is_step = not (is_agents or TAG_HIDDEN in task.config.get("tags", ()))
        entry = execution.claim(
            scope,
            "checkpoint" if is_step else "value",
            as_name(task.name if is_step else f"{self._run.settings.name}.{task.name}"),
            execution.arguments({}),
            span=True,
            context=state + self._run.given,
            sent=setups.of_node(self._run, self._steps.graph, task.name),
            definition=execution.define(definition(None, None)) if is_step else None,
        )
        # An agent's node ends just after its call has been synced, and a second wait would double the cost.
        self.span = Span(scope, entry, replace(_POLICY, waits_for_sync=not is_agents))

    def options(self, given: dict[str, Any]) -> dict[str, Any]:
        """LangGraph's options for the task, with our hooks for `interrupt()` and for calls of a `@task`."""
        self._has_run = True
        configurable = given["configurable"]
        scratchpad = self._task.config["configurable"][CONFIG_KEY_SCRATCHPAD]

        def call(function: Callable[..., Any], arguments: Any, **options: Any) -> Any:
            scope = positions.scope_for(getattr(function, "__name__", "task"), self._run.digest(arguments))
            with positions.at(replace(self.inside, called=scope)):
                return configurable[CONFIG_KEY_CALL](function, arguments, **options)

        hooks = {
            CONFIG_KEY_CALL: call,
            CONFIG_KEY_SCRATCHPAD: replace(scratchpad, resume=Answers(self.inside)),
        }
        return {**given, "configurable": configurable | hooks}

    def writes(self) -> list[list[Any]]:
        channels, writes = self._steps.graph.channels, list[list[Any]]()
        for channel, value in self._task.writes:
            if channel != RESUME:
                seed = uuid.uuid5(self._run.seed, f"{self.span.entry.key} {len(writes)}")
                writes.append([channel, values.pack(values.with_message_ids(channels, channel, value, seed))])
        return writes

    def apply(self, recorded: Any) -> Any:
        """Hand the writes to LangGraph, and give what a `@task` returned."""
        self._run.saw(self.span)
        task, outcome = self._task, self.span.entry.outcome
        assert outcome
        if not self._is_called:
            self._steps.wrote(self.span.execution.read(outcome))
        task.writes.clear()
        task.writes.extend((channel, value) for channel, value in values.unpack(recorded))
        if not self._has_run:
            # `stream_mode="messages"` finds a node's messages through its callbacks.
            callbacks = get_callback_manager_for_config(task.config)
            output: list[Command[Any]] = [Command(update={channel: value}) for channel, value in task.writes]
            callbacks.on_chain_start(None, task.input, name=task.name).on_chain_end(output)
        return next((value for channel, value in task.writes if channel == RETURN), None)

    def _is_agents(self) -> bool:
        """Whether it is a node of `create_agent` that only holds calls, which are steps already."""
        return setups.is_agent(self._steps.graph) and self._run.settings.granular and not self._is_called


def _refuse_override(value: Any) -> NoReturn:
    raise KitaruUsageError("A node takes no override. Override a model request or a tool call in it.")


_POLICY = Policy(coerce=_refuse_override, passes=(GraphBubbleUp,))
