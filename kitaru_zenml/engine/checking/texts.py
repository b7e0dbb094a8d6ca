"""Compares values that may have been masked, and shows how two differ in a few lines."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from kitaru_zenml.engine import sequences
from kitaru_zenml.engine.masking import MASKED

_MAX_LINES = 16
_MAX_WIDTH = 200


def fits(recorded: Any, current: Any) -> bool:
    """Whether two JSON values are equal, if any text may stand where the recorded one is masked."""
    if type(recorded) is not type(current):
        return False
    if isinstance(recorded, dict):
        return recorded.keys() == current.keys() and all(fits(recorded[key], current[key]) for key in current)
    if isinstance(recorded, list):
        return len(recorded) == len(current) and all(map(fits, recorded, current))
    # Markdown has the same mark. If today's text has them all, none stands for anything else.
    if not (isinstance(recorded, str) and recorded.count(MASKED) > current.count(MASKED)):
        return bool(recorded == current)
    return fills(recorded, current)


def fills(recorded: str, current: str) -> bool:
    """Whether some text for each of the recorded one's masks, of which it has one at least, makes today's."""
    first, *middle, last = recorded.split(MASKED)
    position = len(first)
    for part in middle:
        if (position := current.find(part, position)) < 0:
            return False
        position += len(part)
    return current.startswith(first) and current[position:].endswith(last)


def diff(recorded: Any, current: Any, name: str = "") -> str:
    """The lines that changed, with `-` before the recorded ones and `+` before today's."""
    old, new = list(_lines(recorded, name)), list(_lines(current, name))
    shown: list[str] = []
    unshown = 0
    for in_old, in_new in sequences.gaps(old, new):
        if len(shown) > _MAX_LINES:
            break
        before = old[max(in_old.start - 1, unshown) : in_old.start]
        removed, added = old[in_old.start : in_old.stop], new[in_new.start : in_new.stop]
        after, unshown = old[in_old.stop : in_old.stop + 1], in_old.stop + 1
        column = sequences.shared_start(removed[0], added[0]) if removed and added else 0
        for sign, lines, at in (
            (" ", before, 0),
            ("-", removed, column),
            ("+", added, column),
            (" ", after, 0),
        ):
            shown += [f"{sign} {_part(line, 0 if row else at)}" for row, line in enumerate(lines)]
    return "\n".join(shown if len(shown) <= _MAX_LINES else [*shown[:_MAX_LINES], "  …"])


def brief(value: Any) -> str:
    return _part(json.dumps(value, ensure_ascii=False), 0)


def excerpt(text: str, start: int, length: int) -> str:
    return "…" * bool(start) + text[start : start + length] + "…" * (len(text) > start + length)


def _lines(value: Any, path: str) -> Iterator[str]:
    """A line for each leaf, which says where it is. Text of several lines keeps them."""
    if value and isinstance(value, dict):
        for key, item in value.items():
            yield from _lines(item, f"{path}.{key}" if path else key)
    elif value and isinstance(value, list):
        # No index, or one new item would change every line after it.
        for item in value:
            yield from _lines(item, path)
    elif isinstance(value, str) and "\n" in value:
        yield f"{path}:"
        yield from (f"  {line}" for line in value.split("\n"))
    else:
        yield f"{path}: {json.dumps(value, ensure_ascii=False)}".removeprefix(": ")


def _part(line: str, column: int) -> str:
    """As much of a long line as can be read, around this column."""
    start = max(min(column - _MAX_WIDTH // 4, len(line) - _MAX_WIDTH), 0)
    return excerpt(line, start, _MAX_WIDTH)
