"""How today's code departs from a record."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass, fields, replace
from typing import Literal

from kitaru_zenml.engine.masking import Mask

Kind = Literal["load", "call", "missing", "context", "value", "exception", "result"]
Resume = Literal["refuses", "fails", "goes on", "unknown"]

_MAX_TEXT = 4000


@dataclass(frozen=True)
class Difference:
    kind: Kind
    summary: str
    # What a resume would do with the change.
    resume: Resume
    # The name of the recorded call at which it shows.
    call: str | None = None
    recorded: str | None = None
    current: str | None = None
    diff: str | None = None

    def __str__(self) -> str:
        sides = (("recorded:", self.recorded), ("current: ", self.current))
        lines = [self.summary, *(f"  {side} {text}" for side, text in sides if text)]
        if self.diff:
            lines += ["  - recorded, + current:", textwrap.indent(self.diff, "    ")]
        return "\n".join(lines)

    def masked(self, mask: Mask) -> Difference:
        worded = (field.name for field in fields(self) if field.name not in ("kind", "resume"))
        texts = {name: _cut(mask.text(text)) for name in worded if (text := getattr(self, name))}
        return replace(self, **texts)  # type: ignore[arg-type]


def _cut(text: str) -> str:
    return text if len(text) <= _MAX_TEXT else f"{text[:_MAX_TEXT]}…"
