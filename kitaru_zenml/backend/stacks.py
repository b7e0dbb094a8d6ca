"""ZenML's stacks."""

from __future__ import annotations

from zenml.enums import StackComponentType
from zenml.models import StackResponse

from kitaru_zenml.backend.connection import calling_zenml
from kitaru_zenml.errors import KitaruNotFoundError

Stack = StackResponse

# Each is also the flavor of its orchestrator.
DEPLOYMENT_TYPES = ("local", "kubernetes", "vertex", "sagemaker", "azureml")


def find(name: str | None) -> StackResponse:
    """The stack with this name or id, or else the active one."""
    with calling_zenml("read the stack") as zen:
        if name is None:
            return zen.active_stack_model
        try:
            return zen.get_stack(name, allow_name_prefix_match=False)
        except KeyError:
            known = ", ".join(stack.name for stack in zen.list_stacks(size=100).items)
            raise KitaruNotFoundError(f"There is no stack named {name!r}. The stacks: {known}.") from None


def deployment_type(stack: StackResponse) -> str:
    flavor = stack.components[StackComponentType.ORCHESTRATOR][0].flavor_name
    return flavor if flavor in DEPLOYMENT_TYPES else "custom"


def is_local(stack: StackResponse) -> bool:
    """Whether the stack runs a flow in the process that starts it."""
    return deployment_type(stack) == "local"
