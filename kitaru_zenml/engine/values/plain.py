"""The fast path: a value that is JSON already is checked, written and copied with no Python call per item."""

from __future__ import annotations

import gc
from operator import length_hint
from typing import Any

import orjson

from kitaru_zenml.engine.values import tags

_TYPES = frozenset({dict, list, str, int, float, bool, type(None)})
_LEAVES = _TYPES - {dict, list}
_is_dict = type.__instancecheck__.__get__(dict)
# A cycle or a list shared many times grows without bound here. The writer recognises both.
_MAX_ITEMS = 1_000_000


def freeze(value: Any) -> tuple[bytes, Any] | None:
    """The value's bytes and a copy of it, or None if it needs the writer."""
    if not _has_only_json_types(value):
        return None
    try:
        data = orjson.dumps(value)
    except orjson.JSONEncodeError:  # A huge int, a lone surrogate or a key that is not a string.
        return None
    if len(data) > tags.MAX_BYTES:
        return None
    if type(value) is str:  # Nobody can change it, so it needs no copy.
        return data, value
    if tags.has_dollar(data) and b'"$":' in data:
        return None
    copy = orjson.loads(data)
    # orjson writes NaN and the infinities as null.
    return None if b"null" in data and copy != value else (data, copy)


def _most_in_keys(dicts: list[dict[Any, Any]]) -> int:
    """An upper bound, which is quicker than the sum, since rows share their keys."""
    return max(map(length_hint, set().union(*dicts)), default=0) * sum(map(len, dicts))


def _has_only_json_types(value: Any) -> bool:
    """Check exact types and the limits a level at a time; orjson would take an enum for its value."""
    if type(value) in _LEAVES:
        return length_hint(value) <= tags.MAX_BYTES // tags.WIDEST
    level = [value]
    size = items = 0
    for depth in range(tags.MAX_DEPTH + 1):
        types = set(map(type, level))
        if not types <= _TYPES:
            return False
        length = sum(map(length_hint, level))
        size += length
        if dict in types:  # Keys that are text are not among a dict's referents.
            size += _most_in_keys(level if len(types) == 1 else [*filter(_is_dict, level)])
        if size > tags.MAX_BYTES // tags.WIDEST:
            return False
        if types <= _LEAVES:
            return True
        if items + length > _MAX_ITEMS:  # Long strings are no reason to give up, so count without them.
            length = sum(len(item) for item in level if type(item) not in _LEAVES)
        if depth == tags.MAX_DEPTH or items + length > _MAX_ITEMS:
            break
        level = gc.get_referents(*level)  # The items of all the lists and dicts, in one C call.
        items += len(level)
    return False
