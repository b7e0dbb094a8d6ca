"""The stored format: its limits, and what can be learnt from the bytes without building anything."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import orjson

MAX_DEPTH = 100
MAX_BYTES = 1 << 30
# The most bytes that a character takes in JSON, as `\u0000` does.
WIDEST = 6

Tag = dict[str, Any]

# "$" is always a tag's first key. JSON escapes the quotes in a string, so no text looks like this.
_OPENING = b'{"$":'
_KIND = re.compile(rb'\{"\$":"(\w+)"')
# Bookkeeping that may differ between equal values.
_INCIDENTAL = frozenset({"fields_set", "variant", "text"})


def is_plain(data: bytes) -> bool:
    """Whether the data has no tags, so that any JSON parser gives the value."""
    return not (has_dollar(data) and _OPENING in data)


def has_dollar(data: bytes) -> bool:
    """A search for one byte is many times faster than one for several, so it comes first."""
    return 36 in data


def top_tag(data: bytes) -> str | None:
    """The kind of the tag, if the whole value is one."""
    match = _KIND.match(data)
    return match[1].decode() if match else None


def foreign_references(data: bytes) -> list[Any]:
    """Every reference that `Foreign.save` gave for the value, in order."""
    return list(_references(orjson.loads(data))) if b'{"$":"foreign"' in data else []


def _references(node: Any) -> Iterator[Any]:
    if type(node) is dict and node.get("$") == "foreign":
        yield node["v"]
    elif type(node) in (dict, list):
        for child in node.values() if type(node) is dict else node:
            yield from _references(child)


def of_type(node: Any, *kinds: type) -> Any:
    """The part of a tag, which must be of one of these types."""
    if type(node) not in kinds:
        raise ValueError(f"a tag holds a {type(node).__name__} in place of a {kinds[0].__name__}")
    return node


def pairs(flat: list[Any]) -> Iterator[tuple[Any, Any]]:
    """The keys and values of a tagged mapping."""
    return zip(flat[::2], flat[1::2], strict=True)


def canonical(node: Any) -> bytes:
    """Bytes that are the same for the trees of equal values."""
    return _sorted_json(_normal(node))


def _sorted_json(node: Any) -> bytes:
    return orjson.dumps(node, option=orjson.OPT_SORT_KEYS)


def _normal(node: Any) -> Any:
    if type(node) is list:
        return [_normal(item) for item in node]
    if type(node) is not dict:
        return node
    kind = node.get("$")
    node = {key: _normal(item) for key, item in node.items() if not (kind and key in _INCIDENTAL)}
    if kind in ("set", "frozenset"):
        node["v"].sort(key=_sorted_json)
    elif kind in ("dict", "counter", "defaultdict"):
        node["v"] = [part for pair in sorted(pairs(node["v"]), key=_sorted_json) for part in pair]
    return node
