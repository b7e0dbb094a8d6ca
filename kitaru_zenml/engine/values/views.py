"""Stored values as plain JSON for people. Nothing is imported or built."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import orjson

from kitaru_zenml.engine.values.tags import Tag, is_plain, of_type, pairs
from kitaru_zenml.errors import KitaruSerializationError

# Of a key that is not text. Its JSON is escaped again in each key that holds it.
_MAX_KEY = 1000


def view(data: bytes) -> Any:
    """The value with its tags rendered readably. This loses types, and the content of bytes."""
    try:
        tree = orjson.loads(data)
        return tree if is_plain(data) else _show(tree)
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise KitaruSerializationError(
            f"A stored value is malformed: {type(error).__name__}: {error}"
        ) from error


def _show(node: Any) -> Any:
    if type(node) is list:
        return [_show(item) for item in node]
    if type(node) is not dict:
        return node
    if "$" not in node:
        return {key: _show(item) for key, item in node.items()}
    render = _RENDERERS.get(node["$"])
    return render(node) if render else _show(node.get("v"))


def _short(name: str) -> str:
    return name.rpartition(":")[2].rpartition("<locals>.")[2]


def _mapping(tag: Tag) -> dict[str, Any]:
    shown: dict[str, Any] = {}
    repeats = Counter[str]()
    for key, item in pairs(_show(tag["v"])):
        name = alike = key if type(key) is str else orjson.dumps(key).decode()[:_MAX_KEY]
        while name in shown:  # 1 and "1" are two keys, as are any two bytes of one length.
            repeats[alike] += 1
            name = f"{alike}'{repeats[alike] if repeats[alike] > 1 else ''}"
        shown[name] = item
    return shown


def _model(tag: Tag) -> Any:
    fields = _show(tag["v"]) | (_show(tag.get("extra")) or {})
    return fields["root"] if tag.get("root") and "root" in fields else fields


def _exception(tag: Tag) -> dict[str, Any]:
    shown = {"type": _short(tag["class"]), "message": _show(tag["text"])}
    if "group" in tag:
        shown["exceptions"] = _show(tag["group"][1:])
    if "cause" in tag:
        shown["cause"] = _show(tag["cause"])
    return shown


def _int(tag: Tag) -> str:
    # A string, since many JSON parsers would round it. Python refuses to print very long ones in decimal.
    return str(int(tag["v"], 16) if len(tag["v"]) < 500 else tag["v"])


def _integers(tag: Tag) -> list[Any]:
    return [of_type(part, int, str) for part in _show(tag["v"])]


def _bytes(tag: Tag) -> str:
    return f"<{len(tag['v']) * 3 // 4 - tag['v'][-2:].count('=')} bytes>"


_RENDERERS: dict[str, Callable[[Tag], Any]] = {
    **dict.fromkeys(("dict", "ordereddict", "counter", "defaultdict"), _mapping),
    **dict.fromkeys(("bytes", "bytearray"), _bytes),
    **dict.fromkeys(("time", "datetime"), lambda tag: tag["v"] if type(tag["v"]) is str else tag["v"][0]),
    **dict.fromkeys(("opaque", "missing", "name"), lambda tag: f"<{_short(tag['v'])}>"),
    "int": _int,
    "timedelta": lambda tag: str(timedelta(*tag["v"])),
    "fraction": lambda tag: "{}/{}".format(*_integers(tag)),
    "range": lambda tag: "range({}, {}, {})".format(*_integers(tag)),
    "complex": lambda tag: str(complex(*map(float, _show(tag["v"])))),
    "model": _model,
    "exception": _exception,
    "digest": lambda tag: f"<{_short(tag['class'])} {tag['v'][:12]}>",
    "foreign": lambda tag: {"foreign": tag["v"]},
}
