"""Compares two values whole, and tells briefly where they differ. Nothing is imported or built."""

from __future__ import annotations

import hashlib
import itertools
import json
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import orjson

from kitaru_zenml.engine import sequences
from kitaru_zenml.engine.checking.texts import excerpt
from kitaru_zenml.engine.masking import Mask, credentials_within
from kitaru_zenml.engine.values import is_plain, tags, view

MAX_CHANGES = 8
MAX_TEXT = 200
_LEAD = 40
_ABSENT: Any = object()

Found = tuple[str, str | None, str | None]


@dataclass(frozen=True)
class Change:
    """One place where two executions differ."""

    # "arguments", "status", "failure", "result", "output", "answer", "code" or "setup".
    part: str
    # Such as `.items[2].price`, or `.report line 7`. Empty for the whole value.
    path: str = ""
    # As short text. None where that side has nothing.
    a: str | None = None
    b: str | None = None
    # Stands in the place of values that cannot be shown.
    note: str | None = None


def between(part: str, a: Any, b: Any, mask: Mask | None) -> list[Change]:
    """The first differences of two JSON values. With no mask, it tells only whether there are any."""
    walk = _Walk((mask or Mask()).including(set(credentials_within([a, b]))))
    found = list(itertools.islice(walk.values("", a, b), MAX_CHANGES + 1))
    if found and mask is None:
        return [Change(part, note="differs; the values are withheld")]
    more = [Change(part, note="and more")] if found[MAX_CHANGES:] else []
    return [*(Change(part, *one) for one in found[:MAX_CHANGES]), *more]


def between_stored(part: str, a: bytes, b: bytes, mask: Mask | None) -> list[Change]:
    if a == b:
        return []
    # Values that read alike may still be of different types, which only their tags show.
    return between(part, readable(a), readable(b), mask) or between(part, _tagged(a), _tagged(b), mask)


def between_failures(a: list[str], b: list[str], mask: Mask) -> list[Change]:
    first, second = (mask.text("; then ".join(failures)) or None for failures in (a, b))
    return [] if a == b else [Change("failure", *_excerpts("", first, second))]


def readable(data: bytes) -> Any:
    """Like `view`, but with a digest for content that it leaves out, and with sets in order."""
    return view(data if is_plain(data) else orjson.dumps(_digested(orjson.loads(data))))


def _tagged(data: bytes) -> Any:
    return orjson.loads(tags.canonical(_digested(orjson.loads(data))))


def _digested(node: Any) -> Any:
    if type(node) is list:
        return [_digested(item) for item in node]
    if type(node) is not dict:
        return node
    kind = node.get("$")
    if kind in ("bytes", "bytearray"):
        return f"{view(orjson.dumps(node))[:-1]}, {_digest([kind, node['v']])}>"
    if kind == "foreign":  # its folder is new each time, and its files' checksums are not
        return f"<{node['v']['type'].rpartition(':')[2]}, {_digest(node['v']['files'])}>"
    node = {key: _digested(item) for key, item in node.items()}
    if kind in ("set", "frozenset"):
        node["v"].sort(key=_digest)
    return node


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def _identity(item: Any) -> Hashable:
    """With its type, since Python takes 1, 1.0 and True for one key."""
    return type(item).__name__, _digest(item) if type(item) in (dict, list) else item


class _Walk:
    """Masks before it cuts or splits, since a part of a secret would no longer be found."""

    def __init__(self, mask: Mask) -> None:
        self._mask = mask

    def values(self, path: str, a: Any, b: Any) -> Iterator[Found]:
        if type(a) is type(b) is dict:
            for key in a | b:
                yield from self.values(path + self._step(key), a.get(key, _ABSENT), b.get(key, _ABSENT))
        elif type(a) is type(b) is list:
            for in_a, in_b in sequences.gaps([*map(_identity, a)], [*map(_identity, b)]):
                for i, j in itertools.zip_longest(in_a, in_b):
                    items = _ABSENT if i is None else a[i], _ABSENT if j is None else b[j]
                    yield from self.values(f"{path}[{j if i is None else i}]", *items)
        elif type(a) is not type(b) or a != b:
            lines = self._lines(path, a, b) if type(a) is type(b) is str and "\n" in a + b else iter(())
            # Texts may differ only in a secret.
            yield next(lines, None) or _excerpts(path, self._json(a), self._json(b))
            yield from lines

    def _lines(self, path: str, a: str, b: str) -> Iterator[Found]:
        first, second = (self._mask.text(text).split("\n") for text in (a, b))
        for in_a, in_b in sequences.gaps(first, second):
            for i, j in itertools.zip_longest(in_a, in_b):
                lines = None if i is None else first[i], None if j is None else second[j]
                if lines[0] != lines[1]:
                    yield _excerpts(f"{path} line {(j if i is None else i) + 1}".lstrip(), *lines)

    def _step(self, key: str) -> str:
        shown = excerpt(self._mask.text(key), 0, _LEAD)
        return f".{shown}" if shown.isidentifier() else f"[{json.dumps(shown, ensure_ascii=False)}]"

    def _json(self, value: Any) -> str | None:
        # Again as text, since a secret may have been turned into a number.
        return (
            None
            if value is _ABSENT
            else self._mask.text(json.dumps(self._mask.tree(value), ensure_ascii=False))
        )


def _excerpts(path: str, a: str | None, b: str | None) -> Found:
    """From shortly before the first character that differs."""
    start = 0
    if a and b and max(len(a), len(b)) > MAX_TEXT:
        start = max(sequences.shared_start(a, b) - _LEAD, 0)
    return excerpt(path, 0, MAX_TEXT), a and excerpt(a, start, MAX_TEXT), b and excerpt(b, start, MAX_TEXT)
