"""Builds a value from its tree."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import orjson

from kitaru_zenml.engine.values import containers, exceptions, records, scalars
from kitaru_zenml.engine.values.classes import Classes, has_finalizer
from kitaru_zenml.engine.values.foreign import Foreign
from kitaru_zenml.engine.values.tags import Tag, is_plain, of_type
from kitaru_zenml.errors import KitaruSerializationError

_NESTED = frozenset({dict, list})


class Reader:
    def __init__(self, classes: Classes, foreign: Foreign | None) -> None:
        self._classes = classes
        self._foreign = foreign
        self._preloaded: dict[bytes, Any] = {}
        self._resolved: dict[tuple[str, object], type] = {}

    def loads(self, data: bytes) -> Any:
        try:
            tree = orjson.loads(data)
            return tree if is_plain(data) else self.read(tree)
        except KitaruSerializationError:
            raise
        except Exception as error:
            raise KitaruSerializationError(
                f"A stored value cannot be rebuilt: {type(error).__name__}: {error}"
            ) from error

    def read(self, node: Any) -> Any:
        read, kind = self.read, type(node)
        if kind is list:
            return [read(item) if type(item) in _NESTED else item for item in node]
        if kind is not dict:
            return node
        if "$" not in node:
            built = node.copy()
            for key, item in node.items():
                if type(item) in _NESTED:
                    built[key] = read(item)
            return built
        if (handler := _READERS.get(node["$"])) is None:
            raise KitaruSerializationError(
                f"A stored value has the unknown tag {node['$']!r}. Upgrade Kitaru."
            )
        return handler(self, node)

    def items(self, node: Any) -> list[Any]:
        """Only a stored list will do: a short tag, such as a range, could stand for endless items."""
        items: list[Any] = self.read(of_type(node, list))
        return items

    def resolve(self, tag: Tag, fits: Callable[[type], bool]) -> Any:
        """The tag's class, if it is of the kind that the tag builds."""
        # A list of objects names the same class again and again.
        name = None if "of" in tag or "variant" in tag else tag["class"]
        if type(name) is str and (known := self._resolved.get((name, fits))):
            return known
        cls = self._classes.resolve(tag)
        if not fits(cls):
            raise KitaruSerializationError(f"{tag['class']} is not the kind of class that was stored")
        if has_finalizer(cls) and not issubclass(cls, BaseException):
            raise KitaruSerializationError(f"{tag['class']} has a __del__, so it is never rebuilt")
        if type(name) is str:
            self._resolved[name, fits] = cls
        return cls

    def preload(self, reference: Any) -> Any:
        """Load a foreign part for a check, and keep it for the read that follows."""
        value = self._preloaded[orjson.dumps(reference)] = self._load(reference)
        return value

    def _read_foreign(self, tag: Tag) -> Any:
        key = orjson.dumps(tag["v"])
        return self._preloaded.pop(key) if key in self._preloaded else self._load(tag["v"])

    def _load(self, reference: Any) -> Any:
        if self._foreign is None:
            raise KitaruSerializationError(
                "Part of this value is in the artifact store, which is not open here"
            )
        return self._foreign.load(reference)

    def _read_scalar(self, tag: Tag) -> Any:
        scalar, stored = scalars.BY_KIND[tag["$"]], tag["v"]
        parts = [self.read(part) for part in (stored if type(stored) is list else [stored])]
        # A constructor would call the methods of any other object, or take long over a huge number.
        if not all(type(part) in scalar.parts or scalars.is_zone(part) for part in parts):
            raise KitaruSerializationError(f"A stored {scalar.kind} is malformed")
        return scalar.load(*parts)

    def _read_unstored(self, tag: Tag) -> Any:
        name = tag.get("class", tag["v"])
        raise KitaruSerializationError(f"An argument ({name}) was only identified, not stored")


_READERS: dict[str, Callable[[Reader, Tag], Any]] = {
    **dict.fromkeys(scalars.BY_KIND, Reader._read_scalar),
    **containers.READERS,
    **records.READERS,
    "exception": exceptions.read,
    "missing": exceptions.read_missing,
    "foreign": Reader._read_foreign,
    **dict.fromkeys(("opaque", "digest", "name"), Reader._read_unstored),
}
