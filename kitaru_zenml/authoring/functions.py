"""What flows and checkpoints share: passing for the function that they wrap, as a method too."""

from __future__ import annotations

import copy
import functools
import inspect
from collections.abc import Callable
from typing import Any, Self

from kitaru_zenml.authoring import options
from kitaru_zenml.errors import KitaruUsageError


class Decorated:
    __name__: str
    __qualname__: str
    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any]) -> None:
        kind = type(self).__name__.lower()
        if isinstance(function, staticmethod | classmethod):
            raise KitaruUsageError(f"Put @{type(function).__name__} above @{kind}, not below it.")
        if not (callable(function) and hasattr(function, "__name__")):
            raise KitaruUsageError(f"@{kind} takes a function, not {function!r}. Its options are keywords.")
        inner = inspect.unwrap(function)
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise KitaruUsageError(f"@{kind} cannot record the generator {function.__name__}. Return a list.")
        functools.update_wrapper(self, function)  # type: ignore[arg-type]
        # With these, `inspect` takes this for a function, and sees whether it is async.
        for name in ("__code__", "__defaults__", "__kwdefaults__", "__globals__"):
            setattr(self, name, getattr(inner, name, None))
        self._function = function
        self._signature = inspect.signature(function)
        self._is_async = inspect.iscoroutinefunction(function)
        self._name = options.fitted(self.__name__.strip("<>"))
        self._title = f"{type(self).__name__} {self._name}"
        self._bound: tuple[Any, ...] = ()
        self._shared: dict[str, Any] = {}

    def __repr__(self) -> str:
        return f"<{self._title}>"

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def _copy(self) -> Self:
        return copy.copy(self)

    def _bound_to(self, instance: object) -> Self:
        if instance is None or self._bound:
            return self
        method = self._copy()
        method._bound = (instance,)
        method.__wrapped__ = self._function.__get__(instance)
        return method

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> inspect.BoundArguments:
        try:
            return self._signature.bind(*self._bound, *args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self.__name__}() {error}") from None
