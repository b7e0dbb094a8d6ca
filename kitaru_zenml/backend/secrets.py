"""ZenML's secrets store, and the environment that a stack asks for."""

from __future__ import annotations

from uuid import UUID

from zenml.client import Client
from zenml.models import SecretResponse, StackResponse
from zenml.utils.pagination_utils import depaginate

from kitaru_zenml.backend.connection import calling_zenml
from kitaru_zenml.engine.secret import Secret
from kitaru_zenml.errors import KitaruBackendError, KitaruNotFoundError


def find(name_or_id: str | UUID) -> Secret:
    with calling_zenml(f"read secret {name_or_id}") as zen:
        return _secret(_exactly(zen, name_or_id))


def readable(name_or_id: str | UUID) -> Secret:
    """ZenML would only warn, and run the flow without the values."""
    secret = find(name_or_id)
    if secret.has_missing_values:
        raise KitaruBackendError(f"Secret {secret.name} exists, but this account may not read its values.")
    return secret


def newest_first() -> list[Secret]:
    with calling_zenml("list secrets") as zen:
        listed = depaginate(zen.list_secrets, sort_by="desc:created", size=200)
        return [_secret(zen.zen_store.get_secret(model.id)) for model in listed]


def put(name: str, values: dict[str, str], *, private: bool) -> Secret:
    """Create the secret, or add to it. Keys that are not given stay, and a private secret stays private."""
    with calling_zenml(f"store secret {name}") as zen:
        try:
            existing = _exactly(zen, name)
        except KitaruNotFoundError:
            zen.create_secret(name, values, private=private)
        else:
            zen.update_secret(existing.id, add_or_update_values=values, update_private=private or None)
    return find(name)


def delete(name_or_id: str) -> Secret:
    secret = find(name_or_id)
    with calling_zenml(f"delete secret {name_or_id}") as zen:
        zen.zen_store.delete_secret(UUID(secret.id))
    return secret


def of_stack(stack: StackResponse) -> tuple[dict[str, str], list[str]]:
    """The variables, and the ids of the secrets, that a stack and its components give to every run."""
    with calling_zenml(f"read the environment of stack {stack.name}"):
        parts = [*(component for group in stack.components.values() for component in group), stack]
        variables = {name: str(value) for part in parts for name, value in part.environment.items()}  # type: ignore[attr-defined]
        return variables, [str(secret) for part in parts for secret in part.secrets]  # type: ignore[attr-defined]


def _exactly(zen: Client, name_or_id: str | UUID) -> SecretResponse:
    """By default ZenML takes a part of a name, which could hand a flow another secret than it named."""
    try:
        return zen.get_secret(name_or_id, allow_partial_name_match=False, allow_partial_id_match=False)
    except KeyError:
        raise KitaruNotFoundError(
            f"There is no secret named {str(name_or_id)!r}. To create it: "
            f"kitaru secrets set {name_or_id} --KEY=value"
        ) from None


def _secret(model: SecretResponse) -> Secret:
    return Secret(model.name, str(model.id), model.private, sorted(model.values), model.secret_values)
