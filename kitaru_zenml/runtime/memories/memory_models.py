"""What memory takes and gives, and its limits. Journals name these classes, so their path is stored."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple, get_args

from kitaru_zenml.engine.calls import cannot_store
from kitaru_zenml.engine.values import Codec, Modules, Unstorable, view
from kitaru_zenml.errors import KitaruSerializationError, KitaruUsageError

ScopeType = Literal["namespace", "flow", "execution"]
SCOPE_TYPES: tuple[ScopeType, ...] = get_args(ScopeType)
_MAX_NAME = 200
_MAX_BYTES = 1 << 20
_MAX_VERSION = 2**31 - 1


class MemoryScope(NamedTuple):
    type: ScopeType
    # None stands for the flow or the execution that is calling.
    name: str | None

    @classmethod
    def of(cls, scope: str | None, scope_type: ScopeType | None) -> MemoryScope:
        if scope_type not in (None, *SCOPE_TYPES):
            raise KitaruUsageError(f"scope_type is one of {', '.join(SCOPE_TYPES)}, not {scope_type!r}.")
        if scope is not None:
            check_name(scope, "scope")
        elif scope_type in (None, "namespace"):
            raise KitaruUsageError('Give a scope, or the scope_type "flow" or "execution".')
        return cls(scope_type or "namespace", scope)


@dataclass(frozen=True)
class MemoryEntry:
    """One version of a key."""

    key: str
    version: int
    scope: str
    scope_type: str
    value_type: str
    is_deleted: bool
    created_at: datetime
    artifact_id: str
    # Who wrote it. None outside a flow.
    execution_id: str | None
    flow_name: str | None


@dataclass(frozen=True)
class MemoryScopeInfo:
    scope: str
    scope_type: str
    entry_count: int


@dataclass(frozen=True)
class Encoded:
    """A value as the codec wrote it. `origin` says where its classes are found."""

    text: str
    value_type: str
    origin: dict[str, Any]

    @classmethod
    def of(cls, key: str, value: Any, origin: dict[str, Any]) -> Encoded:
        try:
            data, _ = Codec(Modules(**origin)).freeze(value)
        except Unstorable as refusal:
            raise cannot_store(f"The value for memory key {key!r}", "value", refusal) from None
        if len(data) > _MAX_BYTES:
            raise KitaruSerializationError(
                f"The value for memory key {key!r} takes {len(data):,} bytes, and the limit is "
                f"{_MAX_BYTES:,}. Return it from a checkpoint, and remember the execution's id."
            )
        return cls(data.decode(), type(value).__name__, origin)

    def load(self) -> Any:
        return Codec(Modules(**self.origin)).decode(self.text.encode())

    def view(self) -> Any:
        """The value as JSON for people. This imports nothing."""
        return view(self.text.encode())


def check_name(name: object, what: str = "key") -> None:
    if not (isinstance(name, str) and 0 < len(name) <= _MAX_NAME and name.isprintable()):
        raise KitaruUsageError(
            f"A memory {what} is text of 1 to {_MAX_NAME} printable characters, not {name!r:.80}."
        )


def check_version(version: object) -> None:
    if not (version is None or (type(version) is int and 0 < version <= _MAX_VERSION)):
        raise KitaruUsageError(f"A memory version is a whole number from 1 up, not {version!r}.")
