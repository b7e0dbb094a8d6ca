"""Where and how an execution is to run."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from kitaru_zenml.runtime.launching.images import ImageSettings


@dataclass(frozen=True)
class RunOptions:
    stack: str | None = None
    image: ImageSettings = field(default_factory=ImageSettings)
    idempotency_key: str | None = None
    # ZenML's own settings for the pipeline, such as "resources" or "orchestrator".
    settings: dict[str, Any] = field(default_factory=dict)

    def over(self, base: RunOptions) -> RunOptions:
        """These options, and `base`'s where these are silent."""
        return RunOptions(
            self.stack or base.stack,
            self.image.over(base.image),
            self.idempotency_key or base.idempotency_key,
            base.settings | self.settings,
        )
