"""ZenML's stacks."""

from __future__ import annotations

from zenml.enums import StackComponentType
from zenml.models import StackResponse
from zenml.utils.pagination_utils import depaginate

from kitaru_zenml.backend.connection import calling_zenml, configuration_lock
from kitaru_zenml.errors import KitaruNotFoundError

Stack = StackResponse

# Each is also the flavor of its orchestrator.
DEPLOYMENT_TYPES = ("local", "kubernetes", "vertex", "sagemaker", "azureml")
_LOCATIONS = ("path", "uri", "kubernetes_namespace", "location", "region", "workspace")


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


def newest_first() -> list[StackResponse]:
    with calling_zenml("list stacks") as zen:
        return depaginate(zen.list_stacks, sort_by="desc:created", size=200, hydrate=True)


def activate(stack: StackResponse) -> None:
    """For the project that holds the working folder, or else for all that lie in none."""
    with calling_zenml(f"activate stack {stack.name}") as zen, configuration_lock():
        zen.activate_stack(stack.id)


def components(stack: StackResponse) -> list[dict[str, str | None]]:
    """Where each component is, and nothing else of its configuration, which may hold credentials."""
    with calling_zenml(f"read stack {stack.name}"):
        return [
            {
                "type": kind.value,
                "name": one.name,
                "flavor": one.flavor_name,
                "location": next(filter(None, map(one.configuration.get, _LOCATIONS)), None),
            }
            for kind, group in sorted(stack.components.items())
            for one in group
        ]


def deployment_type(stack: StackResponse) -> str:
    flavor = stack.components[StackComponentType.ORCHESTRATOR][0].flavor_name
    return flavor if flavor in DEPLOYMENT_TYPES else "custom"


def is_local(stack: StackResponse) -> bool:
    """Whether the stack runs a flow in the process that starts it."""
    return deployment_type(stack) == "local"
