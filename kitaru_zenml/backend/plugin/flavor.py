"""The `kitaru` flavor of step operator. Databases hold the path of its class."""

from __future__ import annotations

from contextlib import suppress

from pydantic import Field
from zenml.exceptions import EntityExistsError
from zenml.models import FlavorRequest
from zenml.step_operators.base_step_operator import (
    BaseStepOperator,
    BaseStepOperatorConfig,
    BaseStepOperatorFlavor,
)
from zenml.utils.secret_utils import SecretField
from zenml.zen_stores.base_zen_store import BaseZenStore

NAME = "kitaru"


class KitaruStepOperatorConfig(BaseStepOperatorConfig):
    """A stack's policy for gates."""

    default_timeout: float | None = Field(
        default=None,
        gt=0,
        le=100 * 365 * 86400,
        description="The seconds that a flow's gate waits, unless it has a timeout of its own.",
    )
    notify_url: str | None = SecretField(default=None, description="Where to POST when a gate opens.")
    notify_secret: str | None = SecretField(default=None, description="What those requests are signed with.")
    notify_alerter: bool = Field(default=False, description="Whether to post gates to the stack's alerter.")


class KitaruStepOperatorFlavor(BaseStepOperatorFlavor):
    @property
    def name(self) -> str:
        return NAME

    @property
    def config_class(self) -> type[KitaruStepOperatorConfig]:
        return KitaruStepOperatorConfig

    @property
    def implementation_class(self) -> type[BaseStepOperator]:
        from kitaru_zenml.backend.internals import never_the_default_operator
        from kitaru_zenml.backend.plugin.step_operator import KitaruStepOperator

        # Here, since a plain pipeline that loads such a stack runs no other code of ours.
        never_the_default_operator(NAME)
        return KitaruStepOperator

    def to_model(self, integration: str | None = None, is_custom: bool = True) -> FlavorRequest:
        """ZenML would name the class of an editable install relative to the user's source root."""
        return FlavorRequest(
            name=self.name,
            type=self.type,
            source=f"{__name__}.{type(self).__name__}",
            config_schema=self.config_schema,
            integration=integration,
            is_custom=is_custom,
        )


def register(store: BaseZenStore) -> None:
    """ZenML takes an integration's flavors only into a new database.

    As a custom flavor, since a server must be able to import any other.
    """
    with suppress(EntityExistsError):
        store.create_flavor(KitaruStepOperatorFlavor().to_model(NAME, is_custom=True))
