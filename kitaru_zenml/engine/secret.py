"""A secret, as a flow gets it."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Secret:
    name: str
    id: str
    private: bool
    keys: list[str]
    # Those that the caller may read.
    values: dict[str, str] = field(repr=False)

    @property
    def has_missing_values(self) -> bool:
        return len(self.values) < len(self.keys)

    def get(self, key: str, default: str | None = None) -> str | None:
        return self.values.get(key, default)
