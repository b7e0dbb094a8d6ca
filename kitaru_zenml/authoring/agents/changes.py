"""What tools change in the object that an agent shares with them. A replayed tool does not change it."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import ModuleType, SimpleNamespace
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from kitaru_zenml.engine.values import Codec, Modules, Unstorable

Path = list[Any]
Change = tuple[Literal["set", "delete", "extend", "add"], Path, Any]


class _Node(NamedTuple):
    """How a value stood at one moment."""

    type: type
    # The value. A list or a set is copied, since a tool on another thread may be changing it.
    value: Any
    # Its encoding, unless it has parts or cannot be stored.
    data: bytes | None = None
    parts: dict[Any, _Node] | None = None


class Changes:
    """Tools that run side by side share one baseline, so each change is recorded once."""

    def __init__(self, state: Any, modules: Modules) -> None:
        self._state = state
        # With no materializers: a data frame would be saved again for every call.
        self._codec = Codec(modules)
        self._baseline: _Node | None = None
        self._watchers = 0

    def digestible(self) -> Any:
        """The storable content of the state, in a form that has a fingerprint."""
        return _content(self._snapshot())

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Spans all the attempts of a call. What changes between calls is flow code's doing, and recurs."""
        self._watchers += 1
        try:
            yield
        finally:
            self._watchers -= 1
            if not self._watchers:
                self._baseline = None

    def begin(self) -> None:
        self._baseline = self._baseline or self._snapshot()

    def take(self) -> str | None:
        """What has changed since it was last taken, encoded."""
        before, self._baseline = self._baseline, self._snapshot()
        assert before
        encoded = (self._encode(list(change)) for change in _differences(before, self._baseline, []))
        storable = b",".join(filter(None, encoded))
        return f"[{storable.decode()}]" if storable else None

    def put_back(self, changes: list[Change]) -> None:
        for action, path, value in changes:
            # The state may have lost this part since, with a change to the code.
            with suppress(LookupError, AttributeError):
                _apply(self._state, action, path, value)
        if self._baseline:
            self._baseline = self._snapshot()

    def _snapshot(self) -> _Node:
        return self._node(self._state, frozenset())

    def _node(self, value: Any, above: frozenset[int]) -> _Node:
        if id(value) in above:
            return _Node(type(value), value)
        parts = _parts(value, is_root=not above)
        if parts is not None:
            above |= {id(value)}
            return _Node(type(value), value, parts={key: self._node(part, above) for key, part in parts})
        copy = value.copy() if type(value) in (list, set) else value
        return _Node(type(value), copy, self._encode(copy))

    def _encode(self, value: Any) -> bytes | None:
        try:
            return self._codec.encode(value)
        except Unstorable:
            return None


def _parts(value: Any, *, is_root: bool) -> list[tuple[Any, Any]] | None:
    """Only data is looked into. The insides of a client change by themselves."""
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, type | ModuleType):
        return None
    if dataclasses.is_dataclass(value):
        return [(field.name, getattr(value, field.name, None)) for field in dataclasses.fields(value)]
    if isinstance(value, BaseModel):
        return [*value, *(value.__pydantic_private__ or {}).items()]
    if isinstance(value, SimpleNamespace) or (is_root and hasattr(value, "__dict__")):
        return list(vars(value).items())
    return None


def _content(node: _Node) -> Any:
    if node.parts is None:
        return node.value if node.data else None
    return {key: _content(part) for key, part in node.parts.items()}


def _differences(old: _Node | None, new: _Node, path: Path) -> Iterator[Change]:
    if old is None or old.type is not new.type:
        yield "set", path, new.value
    elif old.parts is not None and new.parts is not None:
        yield from (("delete", [*path, key], None) for key in old.parts if key not in new.parts)
        for key, part in new.parts.items():
            yield from _differences(old.parts.get(key), part, [*path, key])
    elif new.data is None or new.data == old.data:
        return
    elif new.type is list and old.data and new.data.startswith(old.data[:-1] + b"," * bool(old.value)):
        yield "extend", path, new.value[len(old.value) :]
    elif new.type is set and old.value <= new.value:
        yield "add", path, new.value - old.value
    else:
        yield "set", path, new.value


def _apply(state: Any, action: str, path: Path, value: Any) -> None:
    holder, target = None, state
    for key in path:
        holder = target
        target = holder.get(key) if isinstance(holder, dict) else getattr(holder, key, None)
    if action == "extend":
        target.extend(value)
    elif action == "add":
        target.update(value)
    elif type(target) is type(value) and isinstance(target, list):
        target[:] = value  # in place, since the flow may hold the list too
    elif type(target) is type(value) and isinstance(target, set):
        target.clear()
        target.update(value)
    elif action == "delete" and isinstance(holder, dict):
        del holder[path[-1]]
    elif action == "delete":
        delattr(holder, path[-1])
    elif isinstance(holder, dict):
        holder[path[-1]] = value
    else:
        setattr(holder, path[-1], value)
