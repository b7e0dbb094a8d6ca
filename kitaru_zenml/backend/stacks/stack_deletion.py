"""Deletes a stack, and those of its components that nothing else needs."""

from __future__ import annotations

from zenml.client import Client
from zenml.enums import ExecutionStatus, StackComponentType
from zenml.models import ComponentResponse
from zenml.utils.pagination_utils import depaginate

from kitaru_zenml.backend.connection import calling_zenml
from kitaru_zenml.backend.executions.runs import one_of
from kitaru_zenml.backend.stacks import Stack, connectors

_UNFINISHED = one_of(status for status in ExecutionStatus if not status.is_finished)


def unfinished(stack: Stack) -> list[str]:
    """The ids of some runs, in any project, that still need the stack."""
    with calling_zenml(f"list the executions of stack {stack.name}") as zen:
        return [
            str(run.id)
            for project in depaginate(zen.list_projects)
            for run in zen.list_pipeline_runs(project=project.id, stack_id=stack.id, status=_UNFINISHED).items
        ]


def delete(stack: Stack, recursive: bool) -> None:
    with calling_zenml(f"delete stack {stack.name}") as zen:
        held = [one for group in stack.components.values() for one in group] if recursive else []
        free = [one for one in held if not _is_needed(zen, one)]
        linked = {one.connector.id: one.connector for one in free if one.connector}
        zen.zen_store.delete_stack(stack.id)
        for component in free:
            zen.zen_store.delete_stack_component(component.id)
        for key, connector in linked.items():
            if connectors.LABEL in connector.labels and not zen.list_stack_components(connector_id=key).total:
                zen.zen_store.delete_service_connector(key)


def _is_needed(zen: Client, component: ComponentResponse) -> bool:
    """Without its artifact store, a journal, a result or a memory could no longer be read."""
    users = zen.list_stacks(component_id=component.id)
    if users.total > 1:
        return True
    return component.type == StackComponentType.ARTIFACT_STORE and any(
        zen.list_pipeline_runs(project=project.id, stack_id=users.items[0].id, size=1).total
        or zen.list_artifact_versions(project=project.id, artifact_store_id=component.id, size=1).total
        for project in depaginate(zen.list_projects)
    )
