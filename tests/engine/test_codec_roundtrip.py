"""Whatever the codec stores comes back equal, and of the same type at every depth."""

import dataclasses
import enum
import json
from collections import Counter, OrderedDict, defaultdict, deque
from datetime import UTC, datetime, time, timedelta, timezone
from ipaddress import ip_interface, ip_network
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, Generic, NamedTuple, TypeVar
from zoneinfo import ZoneInfo

import pydantic
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic_core import TzInfo

from kitaru_zenml.engine.values import Codec, Modules, is_plain, view

T = TypeVar("T")


class Colour(enum.StrEnum):
    RED = "red"


class Level(enum.IntEnum):
    LOW = 1


class Shape(enum.Enum):
    ODD = object()


class Access(enum.Flag):
    READ = 1
    WRITE = 2


class Pair(NamedTuple):
    left: Any
    right: Any


@dataclasses.dataclass
class Loose:
    item: Any


@dataclasses.dataclass(frozen=True, slots=True)
class Tight:
    item: Any


class Model(pydantic.BaseModel, extra="allow"):
    item: Any
    count: int = 0
    _private: Any = None


class Page(pydantic.BaseModel, Generic[T]):
    item: T


class Root(pydantic.RootModel[Any]):
    pass


def model(item, other):
    made = Model(item=item, **{"$": other})
    made._private = other
    return made


def loose(item, other):
    made = Loose(item)
    made.other = other
    return made


texts = st.text('aé😀\ud83d\ude00\\"\n\t${:', max_size=5) | st.sampled_from(
    ["$", "v", '{"$":', 'a"$', "null"]
)
zones = st.sampled_from(
    [None, UTC, timezone(timedelta(hours=-3), "X"), timezone(timedelta(microseconds=5)), TzInfo(3600)]
) | st.just(ZoneInfo("Europe/Berlin"))
json_leaves = st.none() | st.booleans() | st.integers() | st.floats() | texts
keys = st.one_of(
    json_leaves,
    st.sampled_from([2**63, 2**64 - 1, 2**64, -(2**63), -(2**63) - 1, -0.0]),
    st.binary(max_size=5),
    st.dates(),
    st.times(timezones=zones),
    st.datetimes(datetime(2, 1, 1), datetime(9998, 1, 1), timezones=zones),
    st.timedeltas(),
    st.decimals().filter(lambda number: not number.is_snan()),
    st.fractions(),
    st.complex_numbers(),
    st.builds(range, st.integers(), st.integers(), st.integers(1)),
    st.uuids(),
    *(st.builds(cls, texts) for cls in (Path, PurePosixPath, PureWindowsPath)),
    *(st.ip_addresses().map(make) for make in (lambda address: address, ip_network, ip_interface)),
    st.sampled_from([Colour.RED, Level.LOW, Shape.ODD, Access(0), Access.READ, Access.READ | Access.WRITE]),
    st.sampled_from(
        [pydantic.HttpUrl("https://a.example/b"), pydantic.PostgresDsn("postgres://a.example/b")]
    ),
)


def containers(inner):
    lists = st.lists(inner, max_size=3)
    dicts = st.dictionaries(keys | st.tuples(keys), inner, max_size=3)
    return st.one_of(
        *(lists.map(cls) for cls in (list, tuple, deque)),
        lists.map(lambda items: deque(items, maxlen=5)),
        *(dicts.map(cls) for cls in (dict, OrderedDict, Counter)),
        st.builds(defaultdict, st.sampled_from([None, list, int]), dicts),
        st.sets(keys, max_size=3),
        st.frozensets(keys, max_size=3),
        *(st.builds(make, inner, inner) for make in (Pair, model, loose, ValueError)),
        *(st.builds(cls, inner) for cls in (Tight, Root)),
        st.builds(Page[Any], item=inner),
    )


values = st.recursive(keys | st.binary(max_size=5).map(bytearray), containers, max_leaves=8) | st.recursive(
    json_leaves | st.sampled_from([Colour.RED, Level.LOW, ()]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=8,
)


def parts(value):
    """The values inside a container, or None for a leaf."""
    if isinstance(value, dict):
        return [part for pair in value.items() for part in pair]
    if isinstance(value, list | tuple | deque | set | frozenset):
        return list(value)
    if isinstance(value, pydantic.BaseModel):
        return [vars(value), value.model_extra, value.model_fields_set, value.__pydantic_private__]
    if isinstance(value, Loose):
        return [vars(value)]
    if isinstance(value, Tight):
        return [value.item]
    return list(value.args) if isinstance(value, Exception) else None


def describe(value):
    """Stricter than `==`, which misses types, -0.0 and time zones, and fails on NaN."""
    if (inner := parts(value)) is None:
        return type(value), repr(value), value.fold if isinstance(value, datetime | time) else None
    described = [describe(part) for part in inner]
    if isinstance(value, set | frozenset):
        described.sort(key=repr)
    return type(value), described, getattr(value, "maxlen", None), getattr(value, "default_factory", None)


def wreck(value):
    for part in parts(value) or ():
        wreck(part)
    if isinstance(value, list | dict | set | deque | bytearray):
        value.clear()


@settings(
    derandomize=True, database=None, deadline=None, max_examples=400, suppress_health_check=list(HealthCheck)
)
@given(values)
def test_values_come_back_the_same_whatever_happens_to_the_original(value):
    codec = Codec(Modules())
    expected = describe(value)
    data, copy = codec.freeze(value)
    argument = codec.argument(value)
    assert data == codec.encode(value) == argument.data
    assert argument.opaque is None
    assert argument.canonical == codec.argument(copy).canonical

    wreck(value)

    assert describe(copy) == describe(argument.value) == expected
    assert describe(Codec(Modules()).decode(data)) == expected
    assert b"\n" not in data and b"\t" not in data
    json.dumps(view(data), allow_nan=False, ensure_ascii=False).encode()
    if is_plain(data):
        assert describe(json.loads(data)) == expected
