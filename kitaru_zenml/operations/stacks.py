"""Listing, choosing, creating and deleting stacks."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kitaru_zenml.authoring.config import defaults
from kitaru_zenml.backend import stacks
from kitaru_zenml.backend.connection import SERVER_URL
from kitaru_zenml.backend.executions import jobs
from kitaru_zenml.backend.stacks import stack_creation, stack_deletion, stack_specs
from kitaru_zenml.errors import KitaruNotFoundError, KitaruStateError, KitaruUsageError


@dataclass(frozen=True)
class StackInfo:
    id: str
    name: str
    # As `classify_stack_deployment_type` gives it.
    type: str
    # Whether a flow that names no stack gets this one.
    is_active: bool


def current_stack() -> StackInfo:
    """The stack that `configure` names, or else KITARU_STACK, or else `use_stack`."""
    stack = stacks.find(defaults().stack)
    return _info(stack, stack)


def list_stacks() -> list[StackInfo]:
    """Newest first."""
    current = _current()
    return [_info(stack, current) for stack in stacks.newest_first()]


def show_stack(name_or_id: str | None) -> tuple[StackInfo, list[dict[str, str | None]]]:
    stack = stacks.find(name_or_id or defaults().stack)
    return _info(stack, _current()), stacks.components(stack)


def use_stack(name_or_id: str) -> StackInfo:
    """Make a stack the active one, for later processes too. One that cannot run flows is refused."""
    stack = stacks.find(name_or_id)
    if os.environ.get(SERVER_URL):
        raise KitaruUsageError(
            f"Nothing is saved while {SERVER_URL} is set. Set KITARU_STACK={stack.name} too, or log in."
        )
    jobs.runnable(stack)
    stacks.activate(stack)
    return _info(stack, _current())


def create_stack(
    name: str | None = None,
    *,
    activate: bool = True,
    verify: bool = True,
    file: str | Path | None = None,
    **spec: Any,
) -> StackInfo:
    """Make a stack, by default a local one. `spec` has the keys of a stack's file, and wins over `file`."""
    stack = stack_creation.create(stack_specs.read(file, spec | {"name": name}), verify)
    if activate and not os.environ.get(SERVER_URL):
        stacks.activate(stack)
    return _info(stack, _current())


def delete_stack(name_or_id: str, *, recursive: bool = False, force: bool = False) -> StackInfo:
    """`recursive` also deletes the components that nothing else needs.

    `force` deletes it although it is active, or has executions that could then never go on.
    """
    stack = stacks.find(name_or_id)
    if stack.name == "default":
        raise KitaruUsageError("The default stack cannot be deleted.")
    if not force and (waiting := stack_deletion.unfinished(stack)):
        raise KitaruStateError(
            f"Stack {stack.name} has unfinished executions, such as {waiting[0]}, which cannot go on "
            "without it. Finish or cancel them, or add --force."
        )
    is_saved = stack.id == stacks.find(None).id
    if is_saved and not force:
        raise KitaruStateError(
            f"Stack {stack.name} is active. Run `kitaru stack use default`, or add --force."
        )
    deleted = _info(stack, None)
    stack_deletion.delete(stack, recursive)
    if is_saved:
        stacks.activate(stacks.find("default"))
    return deleted


def _current() -> stacks.Stack | None:
    """KITARU_STACK may name a stack that is yet to be created."""
    try:
        return stacks.find(defaults().stack)
    except KitaruNotFoundError:
        return None


def _info(stack: stacks.Stack, current: stacks.Stack | None) -> StackInfo:
    is_active = current is not None and current.id == stack.id
    return StackInfo(str(stack.id), stack.name, stacks.deployment_type(stack), is_active)
