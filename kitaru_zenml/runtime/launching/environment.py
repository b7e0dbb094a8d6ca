"""An execution's variables and secrets. A process has one `os.environ`, so they need their own process."""

from __future__ import annotations

import os
from dataclasses import dataclass, field

from kitaru_zenml.backend import secrets
from kitaru_zenml.backend.executions.runs import Run
from kitaru_zenml.backend.stacks import Stack
from kitaru_zenml.engine.history import History
from kitaru_zenml.engine.masking import Masks, credentials
from kitaru_zenml.errors import KitaruUsageError
from kitaru_zenml.runtime.launching.images import ImageSettings

# What this process had in place of the variables that it has set for its execution.
_replaced: dict[str, str | None] = {}


@dataclass(frozen=True)
class Environment:
    variables: dict[str, str]
    secret_values: dict[str, str] = field(repr=False)

    @classmethod
    def resolve(cls, image: ImageSettings, stack: Stack) -> Environment:
        """Raises if a secret is missing or cannot be read."""
        variables, of_stack = secrets.of_stack(stack)
        values: dict[str, str] = {}
        for name in (*of_stack, *(image.secret_environment_from or ())):
            secret = secrets.readable(name)
            for key, value in secret.values.items():
                if not key or "=" in key or "\0" in key + value:
                    raise KitaruUsageError(f"Key {key!r} of secret {secret.name} cannot be a variable.")
                values[key] = value
        return cls(variables | (image.environment or {}), values)

    @classmethod
    def of(cls, run: Run, history: History) -> Environment:
        return cls.resolve(ImageSettings(**history.start.fields["image"]), run.stack)

    @property
    def needs_own_process(self) -> bool:
        differs = any(os.environ.get(name) != text for name, text in self.variables.items())
        return differs or bool(self.secret_values) or is_taken()

    def apply(self) -> None:
        for name, value in (self.variables | self.secret_values).items():
            _replaced.setdefault(name, os.environ.get(name))
            os.environ[name] = value

    def masks(self) -> Masks:
        return Masks(self.secret_values.values(), credentials(os.environ))


def is_taken() -> bool:
    """Whether this process holds one execution's environment, which no other may see."""
    return bool(_replaced)


def pristine() -> dict[str, str]:
    """The environment for another execution's process."""
    return {name: value for name, value in {**os.environ, **_replaced}.items() if value is not None}
