"""Makes a stack from its spec: all of it, or nothing."""

from __future__ import annotations

import importlib
import uuid
from contextlib import ExitStack
from typing import Any

from pydantic import ValidationError
from zenml.client import Client
from zenml.enums import StackComponentType
from zenml.models import ComponentRequest, StackRequest
from zenml.stack import Flavor
from zenml.stack import Stack as LoadedStack
from zenml.utils.secret_utils import is_secret_field, is_secret_reference

from kitaru_zenml.backend.connection import calling_zenml
from kitaru_zenml.backend.executions import jobs
from kitaru_zenml.backend.plugin import flavor
from kitaru_zenml.backend.stacks import Stack, connectors, stack_specs
from kitaru_zenml.backend.stacks.stack_specs import SERVICE_ACCOUNT, Component, Part, StackSpec
from kitaru_zenml.backend.stores import storage
from kitaru_zenml.errors import KitaruUsageError

_PATIENCE = 15


def create(spec: StackSpec, verify: bool) -> Stack:
    """Without `verify`, it talks to ZenML alone."""
    with calling_zenml(f"create stack {spec.name}") as zen, ExitStack() as undo:
        store, planned = zen.zen_store, spec.components()
        if zen.list_stacks(name=f"equals:{spec.name}").total:
            raise KitaruUsageError(f"There is a stack named {spec.name} already.")
        if spec.type != "local" and store.is_local_store():
            raise KitaruUsageError(
                f"A {spec.type} stack needs a ZenML server. Connect to one with `kitaru login URL`."
            )
        flavors = {part: _flavor(zen, part, component.flavor) for part, component in planned.items()}
        settings = {part: _checked(part, planned[part], flavors[part]) for part in planned}
        flavor.register(store)
        # The components of a deleted stack of this name may still be there.
        name = f"{spec.name}-{uuid.uuid4().hex[:6]}"
        connector = connectors.provide(zen, spec, name, verify, undo)
        ids: dict[StackComponentType, Any] = {}
        for part, component in planned.items():
            request = ComponentRequest(
                name=name,
                type=StackComponentType(part),
                flavor=component.flavor,
                configuration=settings[part],
                connector=connector if component.connected else None,
                connector_resource_id=component.resource,
            )
            made = store.create_stack_component(request)
            undo.callback(store.delete_stack_component, made.id)
            ids[made.type] = [made.id]
        stack = store.create_stack(StackRequest(name=spec.name, components=ids, labels=spec.labels))
        undo.callback(store.delete_stack, stack.id)
        if verify:
            _verify(spec, jobs.runnable(stack))
        undo.pop_all()
        return stack


def _flavor(zen: Client, part: Part, name: str) -> Flavor:
    if name == flavor.NAME:
        return flavor.KitaruStepOperatorFlavor()
    model = zen.get_flavor_by_name_and_type(name, StackComponentType(part))
    try:
        found = Flavor.from_model(model)
        _ = found.implementation_class
    except ImportError as error:
        if model.is_custom:
            raise
        raise KitaruUsageError(
            f"The {name} {part} needs more packages. Run `zenml integration install {model.integration}`. "
            f"({error})"
        ) from error
    return found


def _checked(part: Part, component: Component, kind: Flavor) -> dict[str, Any]:
    fields = kind.config_class.model_fields
    for key, value in component.configuration.items():
        if key not in fields:
            raise KitaruUsageError(
                f"The {kind.name} {part} has no setting {key}. It has {', '.join(fields)}."
            )
        if is_secret_field(fields[key]) and not is_secret_reference(value):
            raise KitaruUsageError(
                f"{part}.{key} would be stored as plain text. Give `credentials`, or keep it in a secret "
                "with `kitaru secrets set`, and write {{SECRET.KEY}} in its place."
            )
    try:
        return kind.config_class(**component.configuration).model_dump(mode="json", exclude_unset=True)
    except ValidationError as error:
        raise KitaruUsageError(f"The {part} is not valid: {stack_specs.problems(error)}.") from None


def _verify(spec: StackSpec, loaded: LoadedStack) -> None:
    what = f"write to {loaded.artifact_store.path}"
    try:
        files, probe = storage.folder(loaded.artifact_store, ""), f"probe-{uuid.uuid4().hex}"
        files.write(probe, b"")
        files.remove(probe)
        if spec.type == "kubernetes":
            what = f"use cluster {spec.cluster}"
            _prepare_cluster(loaded.orchestrator)
    except Exception as error:
        raise KitaruUsageError(
            f"Stack {spec.name} was not created, since it could not {what}: {error}\n"
            "To create it unchecked, add --no-verify."
        ) from error


def _prepare_cluster(orchestrator: Any) -> None:
    """The last step, since the pods' account is shared by the namespace's stacks and is never taken back."""
    from zenml.integrations.kubernetes import kube_utils

    kubernetes = importlib.import_module("kubernetes.client")  # an optional package, with no types
    api, config = orchestrator.get_kube_client(), orchestrator.config
    core, namespace, account = (
        kubernetes.CoreV1Api(api),
        config.kubernetes_namespace,
        config.service_account_name,
    )
    found = core.list_namespaced_service_account(
        namespace, field_selector=f"metadata.name={account}", _request_timeout=_PATIENCE
    )
    if found.items:
        return
    if account != SERVICE_ACCOUNT:
        raise ValueError(f"namespace {namespace} has no service account {account}.")
    kube_utils.create_edit_service_account(core, kubernetes.RbacAuthorizationV1Api(api), account, namespace)
