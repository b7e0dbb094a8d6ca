"""Checks the options that authors give."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from kitaru_zenml.errors import KitaruUsageError

Duration = float | timedelta

# What a text column of ZenML's holds, less some room for what Kitaru adds.
MAX_JSON = 60_000
_MAX_SECONDS = timedelta(days=36_500).total_seconds()
# ZenML reads braces as placeholders. "#" marks a gate that is asked again.
# The rest would not print as they are, or cannot be stored: see `notices.printable`.
_UNFIT = re.compile("[{}#\\x00-\\x1f\\x7f-\\x9f\\u2028-\\u202e\\u2066-\\u2069\\ud800-\\udfff]")
_MAX_NAME = 200


def count(value: int, option: str) -> int:
    if type(value) is not int or value < 0:
        raise KitaruUsageError(f"{option} must be a whole number, 0 or more, not {value!r}.")
    return value


def seconds(value: Duration, option: str) -> float:
    number = value.total_seconds() if isinstance(value, timedelta) else value
    if not isinstance(number, int | float) or math.isnan(number) or not 0 <= number <= _MAX_SECONDS:
        raise KitaruUsageError(
            f"{option} must be seconds or a timedelta, from 0 to 100 years, not {value!r}."
        )
    return float(number)


def name(value: str, owner: str) -> str:
    if not (isinstance(value, str) and value == fitted(value)):
        raise KitaruUsageError(
            f"{owner} cannot be named {value!r:.300}. Use 1 to {_MAX_NAME} characters, with no braces, #, "
            "line breaks or control characters."
        )
    return value


def fitted(value: str) -> str:
    """A name that ZenML takes, for one that its author did not give to Kitaru."""
    return _UNFIT.sub("_", value[:_MAX_NAME]) or "_"


def ordered(items: Iterable[Any], caller: str) -> list[Any]:
    if isinstance(items, str | bytes) or not isinstance(items, Iterable):
        raise KitaruUsageError(f"{caller} takes a list of items, not a {type(items).__name__}.")
    if isinstance(items, set | frozenset):
        raise KitaruUsageError(f"{caller} cannot take a set, whose order differs on resume. Use sorted().")
    return list(items)
