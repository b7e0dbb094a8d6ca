"""`@checkpoint`."""

from __future__ import annotations

import asyncio
import functools
import hashlib
import inspect
import typing
from collections.abc import Callable, Coroutine, Iterable
from dataclasses import replace
from typing import Any, Concatenate, Generic, Literal, ParamSpec, Self, TypeVar, overload

from kitaru_zenml.authoring import options
from kitaru_zenml.authoring.functions import Decorated
from kitaru_zenml.engine import futures, offline, scopes, tasks
from kitaru_zenml.engine.calls import Call, Policy
from kitaru_zenml.engine.definitions import define
from kitaru_zenml.engine.futures import Future, Futures
from kitaru_zenml.engine.scopes import Scope
from kitaru_zenml.errors import KitaruUsageError
from kitaru_zenml.runtime.launching import programs

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R", covariant=True)
T = TypeVar("T")


class Checkpoint(Decorated, Generic[P, R]):
    """A function whose calls in a flow are recorded, and never repeated once they have returned."""

    def __init__(
        self,
        function: Callable[P, R],
        policy: Policy,
        cache: bool,
        label: str | None,
        job: dict[str, Any] | None,
    ) -> None:
        super().__init__(function)
        self._policy = replace(policy, coerce=self._from_json)
        self._cache = cache
        self._label = label
        # ZenML's settings for the call's own job, if it asks for one.
        self._job = job
        setattr(self, programs.BODY, function)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        scope = scopes.current(self._title)
        if scope is None:
            return typing.cast(R, self._function(*self._bound, *args, **kwargs))
        # Claimed now, not when awaited: the order of calling is the flow's, that of starting is the loop's.
        call, body = self._claim(scope, args, kwargs)
        return typing.cast(R, call.run_async(body) if self._is_async else call.run(body))

    @overload
    def submit(
        self: Checkpoint[P, Coroutine[Any, Any, T]], *args: P.args, **kwargs: P.kwargs
    ) -> Future[T]: ...
    @overload
    def submit(self, *args: P.args, **kwargs: P.kwargs) -> Future[R]: ...
    def submit(self, *args: Any, **kwargs: Any) -> Future[Any]:
        """Start the call on another thread, and go on."""
        scope = scopes.current(self._title)
        if scope is None:
            return futures.finished(self._blocking(lambda: self._function(*self._bound, *args, **kwargs)))
        call, body = self._claim(scope, args, kwargs)
        return futures.submit(call, self._blocking(body), Future(call.result))

    @overload
    def map(
        self: Checkpoint[P, Coroutine[Any, Any, T]], *items: Iterable[Any], **fixed: Any
    ) -> Futures[T]: ...
    @overload
    def map(self, *items: Iterable[Any], **fixed: Any) -> Futures[R]: ...
    def map(self, *items: Iterable[Any], **fixed: Any) -> Futures[Any]:
        """Submit one call for each item. Several iterables are zipped; keywords go to every call."""
        columns = [options.ordered(column, f"{self.__name__}.map()") for column in items]
        if len({len(column) for column in columns}) != 1:
            raise KitaruUsageError(
                f"{self.__name__}.map() takes one iterable, or several of the same length."
            )
        submit: Callable[..., Future[Any]] = self.submit
        return Futures(submit(*row, **fixed) for row in zip(*columns, strict=True))

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(
        self: Checkpoint[Concatenate[Any, Q], T], instance: object, owner: type
    ) -> Checkpoint[Q, T]: ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self._bound_to(instance)

    def _claim(
        self, scope: Scope, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Call, Callable[[], Any]]:
        execution = scope.execution
        bound = self._bind(args, kwargs)
        named = bound.arguments
        for name, value in named.items():
            if execution.resolve:
                named[name] = execution.resolve(value)
            elif isinstance(value, Future | Futures):
                named[name] = value.result()
        arguments = execution.arguments(named)
        policy = self._policy
        if self._cache:
            key = self._cache_key(scope, bound)
            policy = Policy(policy.retries, policy.retry_delay, key, policy.coerce)
        definition = execution.define(self._definition())
        launch = None if self._job is None else self._in_job(self._job, dict(named))
        launched = True if launch else None
        entry = execution.claim(
            scope, "checkpoint", self._name, arguments, definition=definition, launched=launched
        )
        call = Call(scope, entry, policy)
        if launch:
            return call, lambda: asyncio.to_thread(launch, call) if self._is_async else launch(call)

        def body() -> Any:
            bound.arguments = arguments.copies()
            return self._function(*bound.args, **bound.kwargs)

        return call, body

    def _in_job(self, settings: dict[str, Any], named: dict[str, Any]) -> Callable[[Call], Any] | None:
        if offline.current(self._title):
            return None
        from kitaru_zenml.runtime.workers import isolation  # ZenML takes seconds to import

        launcher = isolation.available()
        if launcher is None:
            return None
        return lambda call: isolation.run_in_job(launcher, call, self._function, named, settings)

    def _blocking(self, body: Callable[[], Any]) -> Callable[[], Any]:
        return (lambda: tasks.run(body())) if self._is_async else body

    def _cache_key(self, scope: Scope, bound: inspect.BoundArguments) -> str:
        """The function's code, the constants that it closes over, and all its arguments."""
        everything = inspect.BoundArguments(bound.signature, bound.arguments.copy())
        everything.apply_defaults()
        arguments = scope.execution.arguments(everything.arguments)
        for name, part in arguments.opaque.items():
            raise KitaruUsageError(
                f"{self._title} has cache=True, but its argument {name!r} cannot be compared with earlier "
                f"ones: {part}. Pass data, or leave the cache off."
            )
        function = inspect.unwrap(self._function)
        closed = inspect.getclosurevars(function).nonlocals.values()
        constants = [value for value in closed if isinstance(value, str | int | float | bytes | None)]
        code = self._definition()["source"] or (function.__code__.co_code, function.__code__.co_consts)
        identity = (self._definition()["function"], code, constants, arguments.fingerprint)
        return hashlib.sha256(ascii(identity).encode()).hexdigest()

    def _definition(self) -> dict[str, Any]:
        # On first use, when the types in its annotations exist. Bound copies share the result.
        if not self._shared:
            self._shared.update(
                define(self._function, type=self._label, cache=self._cache, output=self._output_name())
            )
        return self._shared

    def _output_name(self) -> str | None:
        returns = programs.annotation(self._function, "return")
        names = (getattr(mark, "name", mark) for mark in getattr(returns, "__metadata__", ()))
        name = next((name for name in names if isinstance(name, str)), None)
        return name and options.name(name, f"The artifact of {self.__name__}")

    def _from_json(self, value: Any) -> Any:
        returns = programs.annotation(self._function, "return")
        return programs.from_json(value, returns, f"The override for {self.__name__}")


@overload
def checkpoint(function: Callable[P, T], /) -> Checkpoint[P, T]: ...
@overload
def checkpoint(
    *,
    retries: int = 0,
    retry_delay: options.Duration = 0.5,
    cache: bool = False,
    type: str | None = None,
    runtime: Literal["inline", "isolated"] = "inline",
    settings: dict[str, Any] | None = None,
) -> Callable[[Callable[P, T]], Checkpoint[P, T]]: ...
def checkpoint(
    function: Callable[..., Any] | None = None,
    /,
    *,
    retries: int = 0,
    retry_delay: options.Duration = 0.5,
    cache: bool = False,
    type: str | None = None,
    runtime: str = "inline",
    settings: dict[str, Any] | None = None,
) -> Any:
    """Record a function's calls in a flow. Outside a flow it stays an ordinary function.

    Args:
        retries: How often a failed call is tried again.
        retry_delay: The wait before the first retry. It doubles each time, up to a minute.
        cache: Reuse the result of an equal call, from any execution.
        type: A label for dashboards, such as "llm_call" or "tool_call".
        runtime: "isolated" asks for a job of its own. The local orchestrator has none, and runs it inline.
        settings: ZenML's settings for that job, such as `{"resources": {"gpu_count": 1}}`. They imply one.
    """
    if runtime not in ("inline", "isolated"):
        raise KitaruUsageError(f'runtime must be "inline" or "isolated", not {runtime!r}.')
    policy = Policy(options.count(retries, "retries"), options.seconds(retry_delay, "retry_delay"))
    label = None if type is None else options.name(type, "A checkpoint's type")
    job = settings or ({} if runtime == "isolated" else None)
    decorate = functools.partial(Checkpoint, policy=policy, cache=cache, label=label, job=job)
    return decorate if function is None else decorate(function)
