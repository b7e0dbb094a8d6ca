"""The one way in and out for results, arguments and exceptions."""

from __future__ import annotations

from contextlib import suppress
from typing import Any, NamedTuple

import orjson

from kitaru_zenml.engine.values import exceptions, plain, tags
from kitaru_zenml.engine.values.classes import Classes
from kitaru_zenml.engine.values.foreign import Foreign, Unstorable
from kitaru_zenml.engine.values.modules import Modules
from kitaru_zenml.engine.values.reader import Reader
from kitaru_zenml.engine.values.writer import ArgumentWriter, Writer
from kitaru_zenml.errors import KitaruSerializationError

# A longer text is slow to copy, and seldom a constant that several calls return.
_MAX_COPIED = 1 << 20


class Argument(NamedTuple):
    data: bytes
    """What `encode` gives, but with a type name or a digest for each part that is not stored."""
    canonical: bytes
    """The same for equal values: what a fingerprint is made from."""
    value: Any
    """A copy, if the data alone gives the value back. Otherwise the original."""
    opaque: str | None
    """Describes the first part whose content the data does not reflect."""


class Codec:
    """Turns values into bytes and back. Threads may share one."""

    def __init__(self, modules: Modules, foreign: Foreign | None = None) -> None:
        self.modules = modules
        self._foreign = foreign
        self._classes = Classes(modules)

    def encode(self, value: Any) -> bytes:
        """Compact JSON on one line. Raises `Unstorable`."""
        if frozen := plain.freeze(value):
            return frozen[0]
        return Writer(self._classes, self._foreign).dumps(value)

    def decode(self, data: bytes) -> Any:
        """Raises `KitaruSerializationError` for any problem."""
        return Reader(self._classes, self._foreign).loads(data)

    def freeze(self, value: Any) -> tuple[bytes, Any]:
        """The value's bytes, and the copy that a replay would get from them. Raises `Unstorable`."""
        if frozen := plain.freeze(value):
            data, copy = frozen
            return data, _distinct(copy) if len(data) <= _MAX_COPIED else copy
        writer, reader = Writer(self._classes, self._foreign), Reader(self._classes, self._foreign)
        data = writer.dumps(value)
        # Our own tags keep types by construction. A foreign store has to show that it does.
        for reference, cls, place in writer.saved:
            try:
                loaded = type(reader.preload(orjson.loads(orjson.dumps(reference))))
            except Exception as error:
                raise Unstorable(
                    f"a {cls.__qualname__} was saved but does not load: {error}", place
                ) from error
            if loaded is not cls:
                raise Unstorable(f"a {cls.__qualname__} would come back as a {loaded.__qualname__}", place)
        try:
            return data, reader.loads(data)
        except KitaruSerializationError as error:
            raise Unstorable(f"the value would not come back: {error}") from error

    def argument(self, value: Any) -> Argument:
        """Identify a value that need not be storable. Nothing is saved."""
        if frozen := plain.freeze(value):
            data, copy = frozen
            return Argument(data, orjson.dumps(copy, option=orjson.OPT_SORT_KEYS), _distinct(copy), None)
        writer = ArgumentWriter(self._classes, self._foreign)
        data = writer.dumps(value)
        if writer.whole:
            with suppress(KitaruSerializationError):
                value = self.decode(data)
        return Argument(data, tags.canonical(orjson.loads(data)), value, writer.opaque)

    def encode_error(self, exc: BaseException) -> bytes:
        """As much of the exception as can be kept, for `decode`. Never fails."""
        writer = Writer(self._classes, self._foreign)
        writer.in_error = True
        with suppress(Exception):
            return writer.dumps(exc)
        with suppress(Exception):
            tag = exceptions.outline(Writer(self._classes, None), exc)
            return orjson.dumps(tag | {"v": [tag["text"]]})
        return self.encode(Exception(f"{type(exc).__name__} could not be recorded"))


def _distinct(copy: Any) -> Any:
    """The fast path does not copy text, but lineage tells by identity which call gave a value."""
    return copy[:-1] + copy[-1:] if type(copy) is str else copy
