"""What becomes of a value that the codec does not know: another store takes it, or it is refused."""

from __future__ import annotations

from typing import Any, Protocol

from kitaru_zenml.errors import KitaruSerializationError


class Unstorable(KitaruSerializationError):
    """Part of a value cannot be stored. `place` leads to it, as in `["rows"][3].client`."""

    def __init__(self, reason: str, place: str = "") -> None:
        super().__init__(reason)
        self.reason = reason
        self.place = place

    def __str__(self) -> str:
        place = self.place if len(self.place) <= 200 else f"{self.place[:200]}..."
        return f"{self.reason} (at {place})" if place else self.reason


def not_data(kind: type) -> Unstorable:
    return Unstorable(
        f"a {kind.__qualname__} is not data. Return its contents, a pydantic model or a dataclass, "
        "register a ZenML materializer for it, or give the flow `allow_pickle=True`"
    )


class Foreign(Protocol):
    """A store for the types that the codec does not know."""

    def save(self, value: Any) -> Any:
        """Store the value and return a plain JSON reference to it, or raise `Unstorable`."""

    def load(self, reference: Any) -> Any:
        """Return the value that `save` stored."""

    def digest(self, value: Any) -> str:
        """Return a digest of the value's content without storing it, or raise `Unstorable`."""
