"""The flow of a stored execution. Each fixture has its own copy, as it was when the fixture was written."""

import asyncio
import ipaddress
import threading
from collections import Counter, OrderedDict, defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Annotated, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

from kitaru.adapters.pydantic_ai import KitaruAgent
from pydantic import BaseModel, HttpUrl, field_validator
from pydantic_ai import Agent
from pydantic_core import TzInfo
from zenml import step
from zenml.types import HTMLString

import kitaru
from kitaru import checkpoint, flow

HERE = Path(__file__).parent


class Size(Enum):
    LARGE = "large"


class Point(NamedTuple):
    x: int
    y: int


@dataclass
class Parcel:
    size: Size


class Label(str):
    __slots__ = ()


class Order(BaseModel):
    count: int

    @field_validator("count")
    @classmethod
    def in_pairs(cls, count):
        if count % 2:
            raise ValueError("they come in pairs")
        return count


def samples():
    """A value for each tag of the codec that can be compared."""
    return [
        *(2**80, float("inf"), "\ud800", b"\x00", bytearray(b"\xff"), 1 + 2j, Fraction(1, 3), range(1, 9, 2)),
        *(date(2020, 2, 29), time(23, 59), timedelta(1, 2, 3), timezone(timedelta(hours=2)), TzInfo(3600)),
        *(
            datetime(2020, 10, 25, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin")),
            Decimal("1.10"),
            UUID(int=7),
        ),
        *(Path("a/b"), PurePosixPath("/a"), PureWindowsPath("C:/a")),
        *map(ipaddress.ip_address, ("192.0.2.1", "2001:db8::1")),
        *map(ipaddress.ip_network, ("192.0.2.0/24", "2001:db8::/32")),
        *map(ipaddress.ip_interface, ("192.0.2.1/24", "2001:db8::1/32")),
        *({1: "é", "$": None}, (1, [2]), {1}, frozenset({2}), deque([1], 3)),
        *(OrderedDict(b=1, a=2), Counter("aab"), defaultdict(list, a=[1])),
        *(Size.LARGE, Point(1, 2), Parcel(Size.LARGE), Label("fragile"), Order(count=2)),
        *(HttpUrl("https://example.com/a"), HTMLString("<b>stored by a materializer</b>")),
    ]


def are_samples(values):
    return values == samples() and list(map(type, values)) == list(map(type, samples()))


def effect(name):
    with (HERE / "effects.log").open("a") as log:
        print(name, file=log)
    return name


def flag(name):
    return (HERE / f"{name}.flag").exists()


@checkpoint
def catalogue() -> Annotated[list, "samples"]:
    print(effect("catalogue"))
    kitaru.memory.configure(scope_type="execution")
    kitaru.memory.set("parcel", Parcel(Size.LARGE))
    return samples()


@step
def weigh() -> int:
    return len(effect("weigh"))


@checkpoint
def price(*unstored):
    effect("price")
    return 1


@checkpoint
def manual():
    return effect("manual") * 200_000


@checkpoint
def decline():
    error = LookupError(effect("decline"))
    error.lock = threading.Lock()
    raise error


@checkpoint
async def slow(name):
    effect(name)
    if not flag(name):
        await asyncio.sleep(3600)
    return name


@checkpoint
def charge(amount):
    if flag("outage"):
        raise ConnectionError("the bank is down")
    kitaru.memory.configure("shop")
    kitaru.memory.set("charged", Decimal(amount))
    return effect("charge")


@checkpoint
def ship(weight):
    return effect("ship"), weight


@flow
async def shop(customer: str):
    values, weight = catalogue(), weigh()
    amount, text = price(len, threading.Lock(), HTMLString("<i>")), manual()
    try:
        decline()
    except LookupError as error:
        declined = str(error)
    with suppress(TimeoutError):
        await asyncio.wait_for(slow("never"), 0.1)
    with suppress(TimeoutError):
        await asyncio.wait_for(slow("late"), None if flag("late") else 0.1)
    await KitaruAgent(Agent("test", name="clerk", instructions="Be brief.")).run("Greet the customer")
    kitaru.log(customer=customer)
    ticket = kitaru.uuid4()
    charge(amount)
    kitaru.sleep(0.01)
    order = kitaru.wait("How many?", name="order", schema=Order)
    approved = kitaru.wait("Ship it?", name="approval", schema=bool)
    kitaru.memory.configure(scope_type="execution")
    return {
        "customer": customer,
        "has_samples": are_samples(values),
        "manual": len(text),
        "declined": declined,
        "amount": amount,
        "ticket": isinstance(ticket, UUID),
        "count": order.count,
        "approved": approved,
        "parcel": kitaru.memory.get("parcel") == Parcel(Size.LARGE),
        "shipped": ship(weight),
    }


if __name__ == "__main__":
    print(shop.run("ACME").exec_id)
