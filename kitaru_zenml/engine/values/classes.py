"""How a tag names its class, and how the name leads back to that very class."""

from __future__ import annotations

import functools
import sys
import threading
import types
import typing
from typing import Any

from kitaru_zenml.engine.values.modules import Modules, is_class
from kitaru_zenml.engine.values.tags import Tag
from kitaru_zenml.errors import KitaruSerializationError

_SPECIAL = {"None": type(None), "Any": Any, "...": ...}


def derives(cls: type, module: str, *names: str) -> bool:
    """`issubclass` that does not import the bases: nothing derives from a class that was never loaded."""
    found = vars(sys.modules[module]) if module in sys.modules else {}
    return any(found.get(name) in cls.__mro__ for name in names)


@functools.lru_cache(maxsize=1024)
def is_model(cls: type) -> bool:
    return derives(cls, "pydantic.main", "BaseModel")


def has_finalizer(cls: type) -> bool:
    """A copy would release what its original holds, and stored bytes could choose what that is."""
    return any("__del__" in vars(base) for base in cls.__mro__)


class Classes:
    """The classes that one codec has written. Those that share a name are numbered as variants."""

    def __init__(self, modules: Modules) -> None:
        self._modules = modules
        self._lock = threading.Lock()
        self._references: dict[type, Tag] = {}
        self._variants: dict[tuple[str, str], list[type]] = {}

    def refer(self, cls: type) -> Tag:
        """The keys that name the class in a tag."""
        if known := self._references.get(cls):
            return known
        described = _describe(cls)
        reference: Tag = {"class": described}
        if type(described) is list:
            reference = {"class": described[0], "of": described[1:]}
        with self._lock:
            variants = self._variants.setdefault(_key(reference), [])
            if cls not in variants:
                variants.append(cls)
            if variant := variants.index(cls):
                reference["variant"] = variant
            self._references[cls] = reference
        return reference

    def resolve(self, tag: Tag) -> type:
        variants, variant = self._variants.get(_key(tag), []), tag.get("variant", 0)
        if variant < len(variants):
            return variants[variant]
        cls = self._build([tag["class"], *tag["of"]] if "of" in tag else tag["class"])
        if not isinstance(cls, type):
            raise KitaruSerializationError(f"{tag['class']} is not a class")
        return cls

    def _build(self, described: Any) -> Any:
        if type(described) is str:
            if described in _SPECIAL:
                return _SPECIAL[described]
            found = self._modules.find(described)
            # Above all not a string, which typing would evaluate as a forward reference.
            if not is_class(found):
                raise KitaruSerializationError(f"{described} is not a class")
            return found
        head, *rest = described
        forms: Any = typing
        if head == "Literal":
            return forms.Literal[tuple(rest)]
        arguments = tuple(map(self._build, rest))
        if head == "Union":
            return forms.Union[arguments]
        if head == "|":
            # Not with `|`, which a metaclass may give another meaning.
            return functools.reduce(_either, arguments)
        origin = self._build(head)
        if not is_model(origin):
            return types.GenericAlias(origin, arguments)
        if not origin.__pydantic_generic_metadata__["parameters"]:
            raise KitaruSerializationError(f"{head} is not a generic model")
        return origin[arguments]


def _either(left: Any, right: Any) -> Any:
    owner: Any = type if isinstance(left, type) else type(left)
    return owner.__or__(left, right)


def _key(tag: Tag) -> tuple[str, str]:
    return tag["class"], repr(tag.get("of"))


def _describe(hint: Any) -> Any:
    """A type as a name or `[origin, *arguments]`, since `Page[int]` is made on demand and has no import."""
    for name, special in _SPECIAL.items():
        if hint is special:
            return name
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is None and isinstance(hint, type):
        generic = getattr(hint, "__pydantic_generic_metadata__", None)
        if not (generic and generic["origin"]):
            return Modules.name_of(hint)
        origin, arguments = generic["origin"], generic["args"]
    if origin is typing.Annotated:
        return _describe(arguments[0])
    if origin is typing.Literal and all(type(item) in (str, int, bool, type(None)) for item in arguments):
        return ["Literal", *arguments]
    if origin in (typing.Union, types.UnionType):
        # pydantic makes one class for `Page[A | B]` and another for `Page[Union[A, B]]`.
        return ["Union" if origin is typing.Union else "|", *map(_describe, arguments)]
    if isinstance(origin, type):
        name = Modules.name_of(origin)
        return [name, *map(_describe, arguments)] if arguments else name
    return "None" if hint is None else "Any"
