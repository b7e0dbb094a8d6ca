"""A flow's function and settings, as a worker needs them."""

from __future__ import annotations

import inspect
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import orjson
from pydantic import PydanticUserError, TypeAdapter, ValidationError

from kitaru_zenml.errors import KitaruUsageError

# The attribute by which a worker gets from whatever bears the flow's name to its program.
ATTRIBUTE = "__kitaru_program__"
# And the one by which a job gets from whatever bears a checkpoint's name to its function.
BODY = "__kitaru_body__"


@dataclass(frozen=True, eq=False)
class Program:
    function: Callable[..., Any]
    name: str
    retries: int = 0
    allow_pickle: bool = False

    def bind(self, stored: dict[str, Any], given_as_json: dict[str, Any]) -> Callable[[], Any]:
        """The flow's body with an execution's arguments. A replay's `--args` take their declared types."""
        signature = inspect.signature(self.function)
        named = stored | {
            name: from_json(value, annotation(self.function, name), f"Argument {name} of {self.name}")
            for name, value in given_as_json.items()
        }
        bound = inspect.BoundArguments(signature, named)
        unknown = named.keys() - signature.parameters.keys()
        bound.apply_defaults()
        if missing := signature.parameters.keys() - bound.arguments.keys():
            raise KitaruUsageError(
                f"{self.name} now needs {', '.join(sorted(missing))}, which it was not given."
            )
        if unknown:
            raise KitaruUsageError(f"{self.name} no longer takes {', '.join(sorted(unknown))}.")
        return lambda: self.function(*bound.args, **bound.kwargs)


def annotation(function: Callable[..., Any], name: str) -> Any:
    """One annotation, evaluated alone: the others may name types that exist only for type checkers."""
    function = inspect.unwrap(function)
    written = getattr(function, "__annotations__", {}).get(name, Any)
    holder = type("Holder", (), {"__annotations__": {name: written}})
    names = getattr(function, "__globals__", {})
    try:
        return typing.get_type_hints(holder, names, _Lenient(names), include_extras=True)[name]
    except Exception:
        return Any


class _Lenient(dict[str, Any]):
    """Reads an unknown name as `Any`, so that `Annotated[LocalClass, "name"]` keeps its name."""

    def __missing__(self, name: str) -> Any:
        return __builtins__.get(name, getattr(typing, name, Any))  # type: ignore[attr-defined]


def from_json(value: Any, declared: Any, what: str) -> Any:
    try:
        return TypeAdapter(declared).validate_json(orjson.dumps(value))
    except ValidationError as error:
        raise KitaruUsageError(f"{what} does not fit its type. {error}") from None
    except (PydanticUserError, TypeError):  # a type that JSON cannot describe
        return value
