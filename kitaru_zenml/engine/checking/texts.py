"""Compares values that may have been masked, and shows how two differ in a few lines."""

from __future__ import annotations

import difflib
import json
from collections.abc import Iterator, Sequence
from typing import Any

from kitaru_zenml.engine.masking import MASKED

_MAX_LINES = 16
_MAX_WIDTH = 200
# The time that difflib takes grows faster than its input.
_MAX_COMPARED = 300


def fits(recorded: Any, current: Any) -> bool:
    """Whether two JSON values are equal, if any text may stand where the recorded one is masked."""
    if type(recorded) is not type(current):
        return False
    if isinstance(recorded, dict):
        return recorded.keys() == current.keys() and all(fits(recorded[key], current[key]) for key in current)
    if isinstance(recorded, list):
        return len(recorded) == len(current) and all(map(fits, recorded, current))
    if not (isinstance(recorded, str) and MASKED in recorded):
        return bool(recorded == current)
    first, *middle, last = recorded.split(MASKED)
    position = len(first)
    for part in middle:
        if (position := current.find(part, position)) < 0:
            return False
        position += len(part)
    return bool(current.startswith(first) and current[position:].endswith(last))


def diff(recorded: Any, current: Any, name: str = "") -> str:
    """The lines that changed, with `-` before the recorded ones and `+` before today's."""
    old, new = list(_lines(recorded, name)), list(_lines(current, name))
    start = max(_alike(old, new) - 1, 0)
    old, new = old[start : start + _MAX_COMPARED], new[start : start + _MAX_COMPARED]
    shown = []
    for group in difflib.SequenceMatcher(None, old, new, autojunk=False).get_grouped_opcodes(1):
        for change, old_start, old_end, new_start, new_end in group:
            removed, added = old[old_start:old_end], new[new_start:new_end]
            if change == "equal":
                shown += [f"  {_part(line, 0)}" for line in removed]
                continue
            column = _alike(removed[0], added[0]) if removed and added else 0
            for sign, lines in ("-", removed), ("+", added):
                shown += [f"{sign} {_part(line, 0 if row else column)}" for row, line in enumerate(lines)]
    return "\n".join(shown if len(shown) <= _MAX_LINES else [*shown[:_MAX_LINES], "  …"])


def brief(value: Any) -> str:
    return _part(json.dumps(value, ensure_ascii=False), 0)


def _alike(one: Sequence[str], other: Sequence[str]) -> int:
    """The length of the beginning that they share."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (left, right) in pairs if left != right), min(len(one), len(other)))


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
    end = start + _MAX_WIDTH
    return f"{'…' if start else ''}{line[start:end]}{'…' if end < len(line) else ''}"
