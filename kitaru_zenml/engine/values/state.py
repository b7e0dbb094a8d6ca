"""Reads and sets an instance's attributes directly, so that none of its class's code runs."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property, lru_cache
from types import MemberDescriptorType
from typing import Any

# pydantic's own slots are stored apart, and `Box[int](...)` leaves its alias on the instance.
_SKIPPED = ("__kitaru", "__pydantic_", "__orig_class__", "__suppress_context__", "__weakref__", "__dict__")


@lru_cache(maxsize=1024)
def _layout(cls: type) -> tuple[dict[str, Any], frozenset[str]]:
    """The class's slots, and the names of its cached properties."""
    members = {name: member for base in reversed(cls.__mro__) for name, member in vars(base).items()}
    slots = {
        name: member
        for name, member in members.items()
        if type(member) is MemberDescriptorType and not name.startswith(_SKIPPED)
    }
    return slots, frozenset(name for name, member in members.items() if isinstance(member, cached_property))


@lru_cache(maxsize=1024)
def _left_out(cached: frozenset[str], *names: str) -> list[str]:
    return [name for name in names if name in cached or str(name).startswith(_SKIPPED)]


def get_state(value: Any) -> dict[str, Any]:
    cls: type = type(value)
    slots, cached = _layout(cls)
    state: dict[str, Any] = dict(getattr(value, "__dict__", ()))
    for name in _left_out(cached, *state):
        del state[name]
    for name, slot in slots.items():
        try:
            item = slot.__get__(value)
        except AttributeError:
            continue
        # A builtin's empty slot reads as None, but an OSError prints a filename that was set to None.
        if item is not None or slot.__objclass__.__module__ != "builtins":
            state[name] = item
    return state


def set_state(value: Any, state: Mapping[str, Any]) -> None:
    cls: type = type(value)
    slots, _ = _layout(cls)
    if not slots and cls.__dictoffset__:
        vars(value).update(state)
        return
    for name, item in state.items():
        if name in slots:
            slots[name].__set__(value, item)
        elif cls.__dictoffset__:
            vars(value)[name] = item
