"""Makes a reply of a document: masked first, and then cut to what a model's context can take."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from kitaru_zenml.engine.masking import Mask, credentials
from kitaru_zenml.errors import KitaruUsageError

# In bytes of UTF-8.
MAX_REPLY = 20_000
MAX_ERROR = 4_000
# These two keep the note on a part that was cut, which names its path, smaller than a reply.
MAX_PATH = 1_000
_MAX_KEY = 200
_ROOM = MAX_REPLY - 100
# Of large parts that stand side by side, a reply shows the beginnings of at least so many.
_LARGE_PARTS = 6

_Part = tuple[str | int, Any]


def page(document: Any, mask: Mask, path: str, offset: int) -> str:
    """The part of the document at `path`, from its character, item or key at `offset` on."""
    node = _follow(_masked(document, mask), path)
    if not isinstance(node, str | list | dict):
        return _dumps({"item": node})
    if offset and offset >= len(node):
        raise KitaruUsageError(f"The offset {offset} lies beyond the end: there are {_count(node)}.")
    shown = _beginning(node, path, offset, _ROOM)
    end = offset + len(shown)
    reply: dict[str, Any] = {"items" if isinstance(node, list) else "item": shown}
    if isinstance(node, list) or len(shown) < len(node):
        reply["total"] = len(node)
    return _dumps(reply | ({"next_offset": end} if end < len(node) else {}))


def error(message: str, mask: Mask) -> str:
    data = mask.text(message).encode(errors="replace")
    if len(data) <= MAX_ERROR:
        return data.decode()
    return f"{data[: MAX_ERROR - 100].decode(errors='ignore')}… [cut: {len(data):,} bytes in all]"


def _masked(node: Any, mask: Mask) -> Any:
    if isinstance(node, str):
        return mask.text(node).encode(errors="replace").decode()
    if isinstance(node, datetime):
        return node.isoformat()
    if isinstance(node, list | tuple):
        return [_masked(item, mask) for item in node]
    if not isinstance(node, dict):
        return node
    # The known secrets come first: one of which a part had been masked would no longer be found.
    items = {key: _masked(item, mask) for key, item in node.items()}
    own = Mask(credentials({key: item for key, item in items.items() if isinstance(item, str)}))
    pairs = [
        [_masked(key, mask), own.text(one) if isinstance(one, str) else one] for key, one in items.items()
    ]
    shown = {key: item for key, item in pairs if len(key) <= _MAX_KEY}
    # A path could not name a key that is very long, or that is another's equal once it is masked.
    return shown if len(shown) == len(pairs) else pairs


def _follow(node: Any, path: str) -> Any:
    for step in path.split("/")[1:]:
        key = step.replace("~1", "/").replace("~0", "~")
        if isinstance(node, dict) and key in node:
            node = node[key]
        elif isinstance(node, list) and key.isdecimal() and int(key) < len(node):
            node = node[int(key)]
        else:
            raise KitaruUsageError(f"Nothing is at {path}: there is no {key!r}. Leave out path to see all.")
    return node


def _beginning(node: str | list[Any] | dict[str, Any], path: str, offset: int, room: int) -> Any:
    """As much as takes no more than `room` bytes of JSON."""
    if isinstance(node, str):
        text = node[offset : offset + max(room, 0)]
        while text and (size := _size(text)) > room:
            text = text[: len(text) * room // size]
        return text
    # No part takes less than two bytes.
    parts = list(itertools.islice(_parts(node), offset, offset + max(room, 0) // 2))
    share, kept, left = _share(parts, room), [], room - 2
    for key, item in parts:
        step = str(key).replace("~", "~0").replace("/", "~1")
        shown = _within(item, f"{path}/{step}", share - _size(key) - 2)
        left -= _size(shown) + 1 + (_size(key) + 1 if isinstance(node, dict) else 0)
        if left < 0:
            break
        kept.append((key, shown))
    return dict(kept) if isinstance(node, dict) else [item for _, item in kept]


def _within(node: Any, path: str, room: int) -> Any:
    """The whole, or a beginning with a note on how to read on."""
    if not isinstance(node, str | list | dict) or _size(node) <= max(room, _size(_note(node, path, 0))):
        return node
    shown = _beginning(node, path, 0, room - _size(_note(node, path, len(node))) - 10)
    if len(shown) == len(node):
        return shown
    note = _note(node, path, len(shown))
    if isinstance(node, str) or not shown:
        return f"{shown or ''}{note}"
    return [*shown, note] if isinstance(node, list) else shown | {"…": note}


def _share(parts: list[_Part], room: int) -> int:
    """The room for each large part. They divide what the small ones leave."""
    least = room // _LARGE_PARTS
    sizes = [_size(key) + _size(item) + 2 for key, item in parts]
    small = [size for size in sizes if size <= least]
    return max(least, (room - 2 - sum(small)) // max(len(sizes) - len(small), 1))


def _parts(node: list[Any] | dict[str, Any]) -> Iterable[_Part]:
    return node.items() if isinstance(node, dict) else enumerate(node)


def _note(node: str | list[Any] | dict[str, Any], path: str, shown: int) -> str:
    return f"… [cut: {_count(node)} in all; read on with offset={shown} path={path}]"


def _count(node: str | list[Any] | dict[str, Any]) -> str:
    unit = "characters" if isinstance(node, str) else "items" if isinstance(node, list) else "keys"
    return f"{len(node):,} {unit}"


def _size(node: Any) -> int:
    return len(_dumps(node).encode())


def _dumps(node: Any) -> str:
    return json.dumps(node, ensure_ascii=False, separators=(",", ":"))
