"""A stack's credentials, as a ZenML service connector, which keeps them in the secrets store."""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path
from uuid import UUID

from zenml.client import Client
from zenml.models import ServiceConnectorResponse

from kitaru_zenml.backend.stacks.stack_specs import StackSpec
from kitaru_zenml.errors import KitaruUsageError

# On the connectors that were made for a stack, and may go with it.
LABEL = "kitaru_stack"

_FORMS = (
    "connector:NAME, aws-access-keys:KEY_ID:SECRET, gcp-service-account:FILE or "
    "azure-service-principal:TENANT_ID:CLIENT_ID:SECRET"
)


def provide(zen: Client, spec: StackSpec, name: str, verify: bool, undo: ExitStack) -> UUID | None:
    """The connector that the spec names, or a new one with the credentials that it gives."""
    if spec.credentials is None:
        return None
    form, _, rest = spec.credentials.get_secret_value().partition(":")
    match form, rest.split(":", 2):
        case "connector", _ if rest:
            return zen.get_service_connector(rest, allow_name_prefix_match=False).id
        case "aws-access-keys", [key, secret]:
            if not spec.region:
                raise KitaruUsageError("AWS credentials need a region.")
            kind, method = "aws", "secret-key"
            settings = {"aws_access_key_id": key, "aws_secret_access_key": secret, "region": spec.region}
        case "gcp-service-account", _ if rest:
            kind, method, secret = "gcp", "service-account", _key_file(rest)
            settings = {"service_account_json": secret}
        case "azure-service-principal", [tenant, client, secret]:
            kind, method = "azure", "service-principal"
            settings = {"tenant_id": tenant, "client_id": client, "client_secret": secret}
            settings |= spec.model_dump(include={"subscription_id"}, exclude_none=True)
        case _:
            raise KitaruUsageError(f"credentials must be {_FORMS}.")
    try:
        made, _ = zen.create_service_connector(
            name,
            kind,
            auth_method=method,
            configuration=settings,
            labels={LABEL: spec.name},
            verify=verify,
            list_resources=False,
        )
    except Exception as error:
        # pydantic's errors quote their input, cut so that it cannot be found and masked.
        reason = str(error).partition("[type=")[0].replace(secret, "********")
        raise KitaruUsageError(f"The {kind} credentials were refused: {reason}") from None
    assert isinstance(made, ServiceConnectorResponse)
    undo.callback(zen.zen_store.delete_service_connector, made.id)
    return made.id


def _key_file(path: str) -> str:
    try:
        return Path(path).expanduser().read_text("utf-8-sig")
    except (OSError, ValueError) as error:
        # Not the path, which may be the key itself, pasted by mistake.
        raise KitaruUsageError(
            f"The service account's file cannot be read: {type(error).__name__}."
        ) from None
