"""Where a stack wants its gates announced, and its ZenML alerter."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import cast

from zenml.alerter import BaseAlerter
from zenml.enums import StackComponentType
from zenml.stack import StackComponent

from kitaru_zenml.backend import internals
from kitaru_zenml.backend.connection import calling_zenml
from kitaru_zenml.backend.executions.runs import Run
from kitaru_zenml.backend.plugin.step_operator import operator_for
from kitaru_zenml.errors import KitaruBackendError


@dataclass(frozen=True)
class Audience:
    # A chat service's address is itself a secret.
    url: str | None = field(default=None, repr=False)
    secret: str | None = field(default=None, repr=False)
    alerter: bool = False

    def __bool__(self) -> bool:
        return bool(self.url or self.alerter)


def audience_of(run: Run) -> Audience:
    config = operator_for(run).config
    with calling_zenml(f"read where the gates of execution {run.id} are announced"):
        return Audience(config.notify_url, config.notify_secret, config.notify_alerter)


def post(run: Run, message: str) -> None:
    """Does nothing on a stack that has no alerter."""
    with calling_zenml(f"post to the alerter of stack {run.stack.name}"), internals.on_stack(run.stack):
        for model in run.stack.components.get(StackComponentType.ALERTER, [])[:1]:
            if not cast(BaseAlerter, StackComponent.from_model(model)).post(message):
                raise KitaruBackendError(f"Alerter {model.name} did not take the message.")
