"""Turns one value into a tree that JSON can hold."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import lru_cache
from itertools import chain
from math import isfinite
from typing import Any

import orjson

from kitaru_zenml.engine.values import containers, exceptions, records, scalars, tags
from kitaru_zenml.engine.values.classes import Classes, derives, has_finalizer
from kitaru_zenml.engine.values.foreign import Foreign, Unstorable
from kitaru_zenml.engine.values.modules import Modules
from kitaru_zenml.engine.values.tags import Tag

_NO_STEP: Any = object()
# Rough sizes in JSON. They stop a value that is far too large before its bytes are made.
_ITEM_BYTES, _CONTAINER_BYTES = 4, 16
_SLICE, _WORTH_KEEPING = 1 << 20, 256


class _TooLarge(Unstorable):
    def __init__(self) -> None:
        super().__init__("the value is over the limit of 1 GiB")


class _Cycle(Unstorable):
    start = 0
    """The id of the object that contains itself."""


class Writer:
    """Writes a value that must come back, and refuses one that cannot."""

    drops_parts = True
    """Whether an exception may lose a part that cannot be stored."""

    def __init__(self, classes: Classes, foreign: Foreign | None) -> None:
        self.classes = classes
        self.size = 0
        self.in_error = False
        self.saved: list[tuple[Any, type, str]] = []
        """The reference, type and place of each foreign part."""
        self._foreign = foreign
        self._path: dict[int, tuple[Any, bool]] = {}
        # A part that is shared is walked once for each depth. Holding it keeps its id from being reused.
        self._written: dict[tuple[int, int], tuple[Any, int, Any]] = {}

    def dumps(self, value: Any) -> bytes:
        try:
            tree = self.write(value)
            if self.size > tags.MAX_BYTES // tags.WIDEST and _json_size(tree, {}) > tags.MAX_BYTES:
                raise _TooLarge
            data = orjson.dumps(tree)
        except (RecursionError, orjson.JSONEncodeError) as error:
            raise Unstorable(f"the value cannot be written as JSON: {error}") from error
        if len(data) > tags.MAX_BYTES:
            raise _TooLarge
        return data

    def write(self, value: Any, step: Any = _NO_STEP, attribute: bool = False) -> Any:
        """The value's tree. `step` is the index, key or attribute that leads to it from its parent."""
        cls: type = type(value)
        if cls is str:
            self.size += len(value) + _ITEM_BYTES
            if value.isascii():
                return value
            self.grow(0)  # before the look at each character
            if containers.is_text(value):
                return value
        elif (
            value is None
            or cls is bool
            or (cls is int and -(1 << 63) <= value < 1 << 64)
            or (cls is float and isfinite(value))
        ):
            self.size += _ITEM_BYTES
            return value

        path, identity, before = self._path, id(value), self.size
        if identity in path:
            cycle = _Cycle(f"a {cls.__qualname__} contains itself", self._place((step, attribute)))
            cycle.start = identity
            raise cycle
        depth = len(path)
        if known := self._written.get((identity, depth)):
            self.grow(known[1])
            return known[0]
        path[identity] = step, attribute
        try:
            handler, nests = _handler(cls)
            if nests and depth >= tags.MAX_DEPTH:
                raise Unstorable(f"the value is nested more than {tags.MAX_DEPTH} levels deep")
            tree = handler(self, value)
        except Unstorable as error:
            error.place = error.place or self._place()
            tree = self.refused(value, error)
        finally:
            del path[identity]
        self.grow(_CONTAINER_BYTES)
        self._written[identity, depth] = tree, self.size - before, value
        return tree

    def grow(self, size: int) -> None:
        self.size += size
        if self.size > tags.MAX_BYTES:
            raise _TooLarge

    def refused(self, value: Any, error: Unstorable) -> Any:
        raise error

    def unknown(self, value: Any, why: str = "") -> Any:
        """Hand a value to the foreign store."""
        what = f"a value of type {Modules.name_of(type(value)).removeprefix('builtins:')} cannot be stored"
        if self._foreign is None:
            raise Unstorable(f"{what}: {why}" if why else what)
        try:
            return self._hand_over(self._foreign, value)
        except Unstorable as error:
            raise Unstorable(f"{what}: {why}; {error.reason}" if why else error.reason) from error

    def _hand_over(self, foreign: Foreign, value: Any) -> Tag:
        reference = foreign.save(value)
        if not self.in_error:
            self.saved.append((reference, type(value), self._place()))
        return {"$": "foreign", "v": reference}

    def _place(self, *last: tuple[Any, bool]) -> str:
        return "".join(_show_step(*step) for step in (*self._path.values(), *last))


class ArgumentWriter(Writer):
    """Writes a value that only has to be recognised. What cannot be stored is known by type or name."""

    drops_parts = False
    whole = True
    """Whether the bytes alone give the value back."""
    opaque: str | None = None

    def dumps(self, value: Any) -> bytes:
        try:
            return super().dumps(value)
        except Unstorable as error:
            return orjson.dumps(self._by_type(value, error))

    def refused(self, value: Any, error: Unstorable) -> Any:
        # A cycle is cut where it starts: unrolling a graph of objects could take exponential space.
        if isinstance(error, _TooLarge) or (isinstance(error, _Cycle) and error.start != id(value)):
            raise error
        return self._by_type(value, error)

    def unknown(self, value: Any, why: str = "") -> Any:
        self.whole = False
        if not (isinstance(value, type) or inspect.isroutine(value)):
            return super().unknown(value, why)
        name = Modules.name_of(value)
        # Many closures or bound methods share one name, so a cache must not go by it.
        owner = getattr(value, "__self__", None)
        if "<" in name or not (owner is None or isinstance(owner, type) or inspect.ismodule(owner)):
            self.opaque = self.opaque or str(Unstorable(f"{name} is known by its name alone", self._place()))
        return {"$": "name", "v": name}

    def _hand_over(self, foreign: Foreign, value: Any) -> Tag:
        return {"$": "digest", "class": Modules.name_of(type(value)), "v": foreign.digest(value)}

    def _by_type(self, value: Any, error: Unstorable) -> Tag:
        self.whole = False
        self.opaque = self.opaque or str(error)
        return {"$": "opaque", "v": Modules.name_of(type(value))}


def _json_size(node: Any, known: dict[int, int]) -> int:
    """Escapes and UTF-8 can make text six times its length. This finds out without making the bytes."""
    if type(node) not in (str, list, dict):
        return len(orjson.dumps(node))
    if id(node) in known:
        return known[id(node)]
    if type(node) is str:
        slices = (node[start : start + _SLICE] for start in range(0, len(node), _SLICE))
        size = 2 + sum(len(orjson.dumps(part)) - 2 for part in slices)
    else:
        parts = chain(node, node.values()) if type(node) is dict else node
        size = max(2, 1 + sum(_json_size(part, known) + 1 for part in parts))
    if size > _WORTH_KEEPING:
        known[id(node)] = size
    return size


def _show_step(step: Any, attribute: bool) -> str:
    if step is _NO_STEP:
        return ""
    if type(step) is str:
        text = step.encode(errors="backslashreplace").decode()
        return f".{text}" if attribute else f"[{orjson.dumps(text).decode()}]"
    return f"[{step}]" if type(step) is int and step.bit_length() <= 64 else f"[<{type(step).__name__}>]"


def _refuse_secret(writer: Writer, value: Any) -> Any:
    raise Unstorable(f"a {type(value).__name__} is never stored; pass the secret's name instead")


@lru_cache(maxsize=1024)
def _handler(cls: type) -> tuple[Callable[[Writer, Any], Any], bool]:
    """What writes instances of exactly this class, and whether they count as a level of nesting."""
    if cls in containers.WRITERS:
        return containers.WRITERS[cls], True
    if scalar := scalars.TZINFO if derives(cls, "pydantic_core", "TzInfo") else scalars.BY_TYPE.get(cls):
        kind, dump = scalar.kind, scalar.dump

        def write_scalar(writer: Writer, value: Any) -> Tag:
            parts = dump(value)
            return {
                "$": kind,
                "v": [*map(writer.write, parts)] if type(parts) is tuple else writer.write(parts),
            }

        return write_scalar, False
    if issubclass(cls, BaseException):
        return exceptions.write_value, True
    if cls is exceptions.Missing:
        return exceptions.write_missing, False
    if derives(cls, "pydantic.types", "Secret", "SecretStr", "SecretBytes"):
        return _refuse_secret, False
    for matches, handler in records.WRITERS:
        if matches(cls) and has_finalizer(cls):
            return lambda writer, value: writer.unknown(value, "its class has a __del__"), False
        if matches(cls):
            return handler, True
    return lambda writer, value: writer.unknown(value), False
