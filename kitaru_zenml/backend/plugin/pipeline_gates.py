"""A gate for a plain ZenML dynamic pipeline."""

from __future__ import annotations

from typing import TypeVar

import zenml
from zenml.client import Client
from zenml.utils.pydantic_utils import get_json_schema_for_type

from kitaru_zenml.backend.plugin import step_operator
from kitaru_zenml.errors import KitaruUsageError

T = TypeVar("T")


def gate(name: str, question: str, schema: type[T]) -> T:
    """Open a gate through the stack's `kitaru` step operator, pause the run, and later give the answer.

    Call it in the pipeline's function. `name` is also its step's, so a run can use it only once.
    """
    stack = Client().active_stack_model
    if (operator := step_operator.component_in(stack)) is None:
        raise KitaruUsageError(
            f"Stack {stack.name} has no kitaru step operator. `kitaru stack create NAME` makes one that has."
        )
    condition = {"name": name, "question": question, "data_schema": get_json_schema_for_type(schema)}
    step_operator.open_gate.with_options(
        step_operator=operator.name, extra={step_operator.CONDITION: condition}
    )(id=name)
    # Only the pipeline's own thread can pause the run, so the operator cannot.
    return zenml.wait(schema=schema, question=question, name=name, timeout=0)
