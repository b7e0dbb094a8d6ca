"""Makes asyncio safe to replay: a scope for each task, results in their recorded order, no call cut short."""

from __future__ import annotations

import asyncio
import contextvars
import functools
import heapq
import sys
from collections.abc import Collection, Coroutine, Iterable
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakKeyDictionary

from kitaru_zenml.engine import scopes
from kitaru_zenml.engine.signals import Signal
from kitaru_zenml.errors import KitaruContextError

if TYPE_CHECKING:
    from kitaru_zenml.engine.calls import Call
    from kitaru_zenml.engine.execution import Execution
    from kitaru_zenml.engine.scopes import Scope

T = TypeVar("T")

# Turns of the loop that let a result pass through `wait`, `wait_for` or `as_completed` to its reader.
_SETTLING_TURNS = 12
# Before Python 3.13, and since.
_AS_COMPLETED = ("as_completed", "_AsCompletedIterator.__init__")


class TaskTree:
    """A task that synchronous code started, such as `asyncio.run`'s, and every task under it."""

    def __init__(self, scope: Scope) -> None:
        self.in_flight: set[asyncio.Task[None]] = set()
        self.failed: list[asyncio.Task[Any]] = []
        self.has_branches = False
        self._call = scope.call
        self._ended = False

    def has_ended_for(self, scope: Scope) -> bool:
        return self._ended and scope.call is self._call

    async def around(self, main: Coroutine[Any, Any, T]) -> T:
        """Run the first task. The loop cancels the rest when it ends, so their calls finish first."""
        try:
            value = await main
            if self.has_branches:
                await asyncio.sleep(0)  # a call that was handed to a task just now has yet to start
        finally:
            self._ended = True
            while self.has_branches and await self._any_in_flight():
                await asyncio.wait(self.in_flight)
        for task in self.failed:
            # asyncio clears this flag when somebody reads the task's exception.
            if getattr(task, "_log_traceback", False):
                task.result()
        return value

    async def _any_in_flight(self) -> bool:
        for _ in range(_SETTLING_TURNS):
            await asyncio.sleep(0)
        return bool(self.in_flight)


@functools.cache
def scope_new_tasks() -> None:
    """Give each task that a flow starts a scope of its own.

    A flow may make its own loop, as `asyncio.run` and an agent's `run_sync` do, so a task factory
    would come too late. Outside a flow, the wrapper only passes the call on.
    """
    original = asyncio.BaseEventLoop.create_task

    @functools.wraps(original)
    def create_task(loop: asyncio.BaseEventLoop, coro: Any, **options: Any) -> asyncio.Task[Any]:
        given = options.get("context")
        parent = scopes.active.get() if given is None else given.get(scopes.active)
        if parent is None or not asyncio.iscoroutine(coro):
            return original(loop, coro, **options)
        scope = parent.branch(getattr(coro, "__qualname__", "task"))
        scope.exempt = parent.execution.is_cleanup(parent)
        coro = parent.execution.as_branch(scope, loop, coro)
        if scope.tree and loop.is_running():
            scope.tree.has_branches = True
        else:
            scope.tree = TaskTree(scope)
            loop.set_exception_handler(loop.get_exception_handler() or _report_unless_signal)
            coro = scope.tree.around(coro)
        context = options["context"] = contextvars.copy_context() if given is None else given.copy()
        context.run(scopes.active.set, scope)
        return original(loop, coro, **options)

    asyncio.BaseEventLoop.create_task = create_task  # type: ignore[method-assign,assignment]
    # Not a wrapper of `as_completed`, which a flow's module may have imported by now.
    vars(asyncio.tasks)["set"] = _set_for_asyncio


def _set_for_asyncio(items: Iterable[T] = ()) -> Collection[T]:
    """`as_completed` starts its coroutines in a set's order, which would number their scopes by chance."""
    if scopes.active.get() and sys._getframe(1).f_code.co_qualname in _AS_COMPLETED:
        return dict.fromkeys(items)
    return set(items)


def _report_unless_signal(loop: asyncio.AbstractEventLoop, report: dict[str, Any]) -> None:
    """A pause ends every task, and the flow reads the exception of only one."""
    if not isinstance(report.get("exception"), Signal):
        loop.default_exception_handler(report)


def run(main: Coroutine[Any, Any, T]) -> T:
    """`asyncio.run`, on the standard loop even where another has been made the default."""
    with asyncio.Runner(loop_factory=asyncio.DefaultEventLoopPolicy().new_event_loop) as runner:
        return runner.run(main)


def current_tree() -> TaskTree | None:
    scope = scopes.active.get()
    return scope.tree if scope else None


async def shielded(execution: Execution, work: Coroutine[Any, Any, None]) -> None:
    """Run a call's attempts. A cancel of the caller reaches them only if it is the flow's own doing."""
    loop = asyncio.get_running_loop()
    if not isinstance(loop, asyncio.BaseEventLoop):
        work.close()
        raise KitaruContextError(
            f"A checkpoint was awaited on a {type(loop).__module__} event loop, whose tasks cannot be told "
            "apart on replay. Make the flow itself async, or use asyncio's standard loop."
        )
    task = asyncio.Task(work, loop=loop)  # not `create_task`: this is no branch of the flow
    if tree := current_tree():
        tree.in_flight.add(task)
        task.add_done_callback(tree.in_flight.discard)
    cancellation = None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            stopping = execution.cancelled or isinstance(execution.signal, Signal)
            if not (cancellation or stopping):
                task.cancel()
            cancellation = error
    if cancellation:
        _ = task.cancelled() or task.exception()  # or asyncio logs it as never read
        raise cancellation
    task.result()


def watch_if_failed(call: Call) -> None:
    if call.has_failed and (tree := current_tree()) and (task := asyncio.current_task()):
        tree.failed.append(task)


_Turns = list[tuple[int, int, asyncio.Future[None]]]
_turns: WeakKeyDictionary[asyncio.AbstractEventLoop, _Turns] = WeakKeyDictionary()


async def in_recorded_order(seq: int) -> None:
    """Wait until the results that were recorded before this one have reached their readers.

    A flow that races its calls, or takes them as they complete, then sees on replay what it saw live.
    """
    tree = current_tree()
    if not (tree and tree.has_branches):
        return
    loop = asyncio.get_running_loop()
    if loop not in _turns:
        _turns[loop] = []
        loop.call_soon(_release_next, loop, _SETTLING_TURNS)
    turn = loop.create_future()
    heapq.heappush(_turns[loop], (seq, id(turn), turn))
    await turn


async def after_recorded(seq: int) -> None:
    """Keep a new result behind those still being replayed, or a call that lost a race could now win it."""
    if asyncio.get_running_loop() in _turns:
        await in_recorded_order(seq)


def _release_next(loop: asyncio.AbstractEventLoop, turns_left: int) -> None:
    # With nothing else ready to run, every reader has had its turn already.
    if turns_left and getattr(loop, "_ready", True):
        loop.call_soon(_release_next, loop, turns_left - 1)
    elif _turns[loop]:
        turn = heapq.heappop(_turns[loop])[-1]
        if not turn.done():
            turn.set_result(None)
        loop.call_soon(_release_next, loop, _SETTLING_TURNS)
    else:
        del _turns[loop]
