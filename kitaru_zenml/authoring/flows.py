"""`@flow`."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, Self, TypeVar, cast, overload

from kitaru_zenml.authoring import config, options
from kitaru_zenml.authoring.functions import Decorated
from kitaru_zenml.engine import offline, scopes
from kitaru_zenml.engine.values import stop_if_importing
from kitaru_zenml.errors import KitaruContextError, KitaruUsageError
from kitaru_zenml.runtime.launching import programs
from kitaru_zenml.runtime.launching.images import Image, image_settings
from kitaru_zenml.runtime.launching.programs import Program
from kitaru_zenml.runtime.launching.run_options import RunOptions
from kitaru_zenml.runtime.tracebacks import users_frames

if TYPE_CHECKING:
    from kitaru_zenml.authoring.handles import FlowHandle

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R", covariant=True)
T = TypeVar("T")


class Flow(Decorated, Generic[P, R]):
    """A function that runs as a durable execution."""

    def __init__(
        self, function: Callable[P, R], run_options: RunOptions, retries: int, allow_pickle: bool
    ) -> None:
        super().__init__(function)
        self._options = run_options
        self.program = Program(function, self._name, retries, allow_pickle)
        # Under its name there may be this object, a decorator around it, or the bare function.
        for holder in (self, getattr(function, "__func__", function)):
            setattr(holder, programs.ATTRIBUTE, self.program)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        """Inside another flow, run as a part of it."""
        if scopes.current(self._title) is None:
            raise KitaruUsageError(
                f"Start a flow with {self.__name__}.run(...). Only another flow may call it."
            )
        return cast(R, self._function(*self._bound, *args, **kwargs))

    def with_options(
        self,
        *,
        stack: str | None = None,
        image: Image | None = None,
        settings: dict[str, Any] | None = None,
        idempotency_key: str | None = None,
    ) -> Self:
        """A copy with other options. Starts with the same `idempotency_key` give one execution."""
        if idempotency_key is not None and not (isinstance(idempotency_key, str) and idempotency_key):
            raise KitaruUsageError(f"idempotency_key must be text, and not empty: {idempotency_key!r}.")
        changed = self._copy()
        changed._options = RunOptions(stack, image_settings(image), idempotency_key, settings or {}).over(
            self._options
        )
        return changed

    @overload
    def run(self: Flow[P, Coroutine[Any, Any, T]], *args: P.args, **kwargs: P.kwargs) -> FlowHandle[T]: ...
    @overload
    def run(self, *args: P.args, **kwargs: P.kwargs) -> FlowHandle[R]: ...
    @users_frames
    def run(self, *args: Any, **kwargs: Any) -> FlowHandle[Any]:
        """Run until the flow completes or pauses. Raises `KitaruExecutionError` if it fails."""
        return self._launcher(args, kwargs)(False)

    @overload
    def start(self: Flow[P, Coroutine[Any, Any, T]], *args: P.args, **kwargs: P.kwargs) -> FlowHandle[T]: ...
    @overload
    def start(self, *args: P.args, **kwargs: P.kwargs) -> FlowHandle[R]: ...
    @users_frames
    def start(self, *args: Any, **kwargs: Any) -> FlowHandle[Any]:
        """Return once the execution exists. The process does not exit before it completes or pauses."""
        return self._launcher(args, kwargs)(True)

    @overload
    async def run_async(
        self: Flow[P, Coroutine[Any, Any, T]], *args: P.args, **kwargs: P.kwargs
    ) -> FlowHandle[T]: ...
    @overload
    async def run_async(self, *args: P.args, **kwargs: P.kwargs) -> FlowHandle[R]: ...
    async def run_async(self, *args: Any, **kwargs: Any) -> FlowHandle[Any]:
        """`run`, without blocking the event loop. An async flow gets a loop of its own."""
        from kitaru_zenml.runtime.workers.threads import in_background

        with users_frames:
            launch = self._launcher(args, kwargs)
            return await asyncio.wrap_future(in_background(lambda: launch(False)))

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self: Flow[Concatenate[Any, Q], T], instance: object, owner: type) -> Flow[Q, T]: ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self._bound_to(instance)

    def _launcher(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Callable[[bool], FlowHandle[Any]]:
        stop_if_importing()
        scope = scopes.active.get()
        if scope and not scope.call:
            raise KitaruContextError(
                f"{self.__name__} was started inside a flow, which would start it again on every resume. "
                f"Call {self.__name__}(...) to make it a part of this flow, or start it in a checkpoint."
            )
        scopes.mark_launcher()
        offline.forbid(f"To start {self.__name__}")
        own = self._signature.parameters
        given = {name: kwargs.pop(name) for name in ("stack", "image") if name in kwargs and name not in own}
        chosen = self.with_options(**given)._options.over(config.defaults())
        arguments = named_arguments(self, args, kwargs)

        def launch(background: bool) -> FlowHandle[Any]:
            from kitaru_zenml.authoring import handles  # ZenML takes seconds to import

            return handles.launch(self.program, arguments, chosen, background)

        return launch


def named_arguments(called: Flow[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    return dict(called._bind(args, kwargs).arguments)


@overload
def flow(function: Callable[P, T], /) -> Flow[P, T]: ...
@overload
def flow(
    *,
    stack: str | None = None,
    image: Image | None = None,
    settings: dict[str, Any] | None = None,
    retries: int = 0,
    allow_pickle: bool = False,
) -> Callable[[Callable[P, T]], Flow[P, T]]: ...
def flow(
    function: Callable[..., Any] | None = None,
    /,
    *,
    stack: str | None = None,
    image: Image | None = None,
    settings: dict[str, Any] | None = None,
    retries: int = 0,
    allow_pickle: bool = False,
) -> Any:
    """Make a function durable. Its body runs again from the top on every resume, with calls replayed.

    Args:
        stack: The ZenML stack to run on, in place of the active one.
        image: Its packages, variables and secrets: `ImageSettings`, a dict of its fields, or an image's name.
        settings: ZenML's settings for the flow's job, such as `{"resources": {"memory": "2GB"}}`.
        retries: How often a failed execution is retried by itself. Finished calls do not run again.
        allow_pickle: Store with pickle what nothing else can. Loading a pickle can run any code.
    """
    decorate = functools.partial(
        Flow,
        run_options=RunOptions(stack, image_settings(image), settings=settings or {}),
        retries=options.count(retries, "retries"),
        allow_pickle=allow_pickle,
    )
    return decorate if function is None else decorate(function)
