"""Checks stored fields. A checksum shows that a line is as it was written, not that it makes sense."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

Check = Callable[[Any], bool]

# Within what `datetime` holds, in any time zone.
_LAST_MOMENT = 2e11


class Shape:
    """An object with these fields, and any others. A name that ends in "?" may be absent."""

    def __init__(self, checks: Mapping[str, Check]) -> None:
        self._checks = {name.removesuffix("?"): check for name, check in checks.items()}
        self._required = [name for name in checks if not name.endswith("?")]

    def __call__(self, value: Any) -> bool:
        return type(value) is dict and self.flaw(value) is None

    def flaw(self, fields: dict[str, Any]) -> str | None:
        for name in self._required:
            if name not in fields:
                return f"its field {name!r} is missing"
        for name, value in fields.items():
            if (check := self._checks.get(name)) and not check(value):
                return f"its field {name!r} is malformed"
        return None


def text(value: Any) -> bool:
    return type(value) is str


def mapping(value: Any) -> bool:
    return type(value) is dict


def count(value: Any) -> bool:
    return type(value) is int and 0 <= value < 1 << 63


def amount(value: Any) -> bool:
    """Seconds, a time or a price."""
    return type(value) in (int, float) and 0 <= value <= _LAST_MOMENT


def optional(check: Check) -> Check:
    return lambda value: value is None or check(value)


def one_of(*choices: str) -> Check:
    return lambda value: value in choices


def list_of(check: Check) -> Check:
    return lambda value: type(value) is list and all(map(check, value))
