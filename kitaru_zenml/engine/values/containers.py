"""The containers of `builtins` and `collections`."""

from __future__ import annotations

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from kitaru_zenml.engine.values.tags import Tag, canonical, pairs

if TYPE_CHECKING:
    from kitaru_zenml.engine.values.reader import Reader
    from kitaru_zenml.engine.values.writer import Writer

# A closed list, since a defaultdict calls its factory.
_FACTORIES: dict[str | None, Any] = {
    None: None,
    **{cls.__name__: cls for cls in (bool, int, float, complex, str, bytes, bytearray)},
    **{cls.__name__: cls for cls in (list, tuple, dict, set, frozenset, deque, Counter, OrderedDict)},
}
_TEXT = frozenset({str})


def is_text(text: str) -> bool:
    """Whether JSON can hold the string: it cannot hold a lone surrogate."""
    try:
        return text.isascii() or bool(text.encode())
    except UnicodeEncodeError:
        return False


def _items(writer: Writer, items: Iterable[Any]) -> list[Any]:
    write = writer.write
    return [write(item, index) for index, item in enumerate(items)]


def _flat(writer: Writer, mapping: Mapping[Any, Any]) -> list[Any]:
    # Keys and values alternate: a list for each pair would nest deeper than orjson writes.
    write = writer.write
    return [part for key, item in mapping.items() for part in (write(key, "keys()", True), write(item, key))]


def write_dict(writer: Writer, mapping: Mapping[Any, Any], attributes: bool = False) -> Any:
    if "$" not in mapping and _TEXT.issuperset(map(type, mapping)) and is_text(keys := "".join(mapping)):
        writer.size += len(keys)
        write = writer.write
        return {key: write(item, key, attributes) for key, item in mapping.items()}
    return {"$": "dict", "v": _flat(writer, mapping)}


def _write_set(writer: Writer, value: set[Any] | frozenset[Any]) -> Tag:
    # Sorted, so that the bytes do not depend on the hash seed.
    return {"$": type(value).__name__, "v": sorted(_items(writer, value), key=canonical)}


def _write_dict_subclass(writer: Writer, value: Mapping[Any, Any]) -> Any:
    if vars(value):
        return writer.unknown(value, "it has attributes of its own")
    return {"$": type(value).__name__.lower(), "v": _flat(writer, value)}


def _write_defaultdict(writer: Writer, value: defaultdict[Any, Any]) -> Any:
    name = getattr(value.default_factory, "__name__", None)
    if _FACTORIES.get(name) is not value.default_factory:
        return writer.unknown(value, "its factory is not a builtin type")
    return {"$": "defaultdict", "factory": name, "v": _flat(writer, value)}


def _read_dict(reader: Reader, tag: Tag) -> dict[Any, Any]:
    return dict(pairs(reader.items(tag["v"])))


WRITERS: dict[type, Callable[[Writer, Any], Any]] = {
    list: _items,
    dict: write_dict,
    tuple: lambda writer, value: {"$": "tuple", "v": _items(writer, value)},
    set: _write_set,
    frozenset: _write_set,
    deque: lambda writer, value: {"$": "deque", "maxlen": value.maxlen, "v": _items(writer, value)},
    OrderedDict: _write_dict_subclass,
    Counter: _write_dict_subclass,
    defaultdict: _write_defaultdict,
}

READERS: dict[str, Callable[[Reader, Tag], Any]] = {
    "dict": _read_dict,
    "tuple": lambda reader, tag: tuple(reader.items(tag["v"])),
    "set": lambda reader, tag: set(reader.items(tag["v"])),
    "frozenset": lambda reader, tag: frozenset(reader.items(tag["v"])),
    "deque": lambda reader, tag: deque(reader.items(tag["v"]), tag["maxlen"]),
    "ordereddict": lambda reader, tag: OrderedDict(_read_dict(reader, tag)),
    "counter": lambda reader, tag: Counter(_read_dict(reader, tag)),
    "defaultdict": lambda reader, tag: defaultdict(_FACTORIES[tag["factory"]], _read_dict(reader, tag)),
}
