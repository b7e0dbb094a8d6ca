"""Types that are stored as a string, a number or a short list of other scalars."""

from __future__ import annotations

import base64
import ipaddress
import pathlib
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

from kitaru_zenml.engine.values import tags
from kitaru_zenml.engine.values.classes import derives
from kitaru_zenml.engine.values.foreign import Unstorable


class Scalar(NamedTuple):
    kind: str
    dump: Callable[[Any], Any]
    """Gives one part or a tuple of parts."""
    load: Callable[..., Any]
    """Takes the parts."""
    parts: tuple[type, ...] = (str,)
    """The types that a part may have."""


_CLOCK_PARTS = (str, int, type(None))


def is_zone(part: Any) -> bool:
    return type(part) in (timezone, ZoneInfo) or derives(type(part), "pydantic_core", "TzInfo")


def _dump_bytes(value: bytes | bytearray) -> str:
    if len(value) * 4 // 3 > tags.MAX_BYTES:
        raise Unstorable(f"{len(value):,} bytes in base64 are over the limit of 1 GiB for a value")
    return base64.b64encode(value).decode()


def _load_bytes(text: str) -> bytes:
    return base64.b64decode(text, validate=True)


def _dump_clock(value: datetime | time) -> Any:
    if not value.fold and (value.tzinfo is None or value.tzinfo is UTC):
        return value.isoformat()
    return value.isoformat(), value.fold, value.tzinfo


def _load_clock(cls: type[datetime | time], text: str, *rest: Any) -> datetime | time:
    value = cls.fromisoformat(text)
    return value.replace(fold=rest[0], tzinfo=rest[1]) if rest else value


def _dump_zone(zone: ZoneInfo) -> str:
    if zone.key is None:
        raise Unstorable("a ZoneInfo that was read from a file has no key to find it by")
    return zone.key


def _load_tzinfo(seconds: float) -> Any:
    from pydantic_core import TzInfo

    return TzInfo(seconds)


_WRITTEN_AS_STR = (
    Decimal,
    UUID,
    pathlib.PosixPath,
    pathlib.WindowsPath,
    pathlib.PurePosixPath,
    pathlib.PureWindowsPath,
    ipaddress.IPv4Address,
    ipaddress.IPv6Address,
    ipaddress.IPv4Network,
    ipaddress.IPv6Network,
    ipaddress.IPv4Interface,
    ipaddress.IPv6Interface,
)

BY_TYPE: dict[type, Scalar] = {
    # The first three only where JSON cannot hold the value. Python limits decimal digits, but not hex.
    int: Scalar("int", hex, partial(int, base=16)),
    float: Scalar("float", repr, float),
    str: Scalar(
        "str",
        lambda text: text.encode("unicode_escape").decode(),
        lambda text: text.encode().decode("unicode_escape"),
    ),
    bytes: Scalar("bytes", _dump_bytes, _load_bytes),
    bytearray: Scalar("bytearray", _dump_bytes, lambda text: bytearray(_load_bytes(text))),
    complex: Scalar("complex", attrgetter("real", "imag"), complex, (float,)),
    Fraction: Scalar("fraction", attrgetter("numerator", "denominator"), Fraction, (int,)),
    range: Scalar("range", attrgetter("start", "stop", "step"), range, (int,)),
    date: Scalar("date", date.isoformat, date.fromisoformat),
    time: Scalar("time", _dump_clock, partial(_load_clock, time), _CLOCK_PARTS),
    datetime: Scalar("datetime", _dump_clock, partial(_load_clock, datetime), _CLOCK_PARTS),
    timedelta: Scalar("timedelta", attrgetter("days", "seconds", "microseconds"), timedelta, (int,)),
    timezone: Scalar("timezone", lambda zone: zone.__getinitargs__(), timezone, (timedelta, str)),
    ZoneInfo: Scalar("zoneinfo", _dump_zone, ZoneInfo),
    **{cls: Scalar(cls.__name__.lower(), str, cls) for cls in _WRITTEN_AS_STR},
}

# Not in the table above, which would have to import pydantic to name the type.
TZINFO = Scalar("tzinfo", lambda zone: zone.utcoffset(None).total_seconds(), _load_tzinfo, (float,))

BY_KIND = {scalar.kind: scalar for scalar in (*BY_TYPE.values(), TZINFO)}
