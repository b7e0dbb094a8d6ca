"""`kitaru.wait` and `kitaru.sleep`."""

from __future__ import annotations

import json
from typing import Any, TypeVar, overload

from pydantic import PydanticUserError, TypeAdapter

from kitaru_zenml.authoring import options
from kitaru_zenml.engine import gates, scopes
from kitaru_zenml.engine.gates import NO_DEFAULT, Gate
from kitaru_zenml.errors import KitaruUsageError

T = TypeVar("T")


@overload
def wait(
    prompt: str | None = None,
    *,
    schema: type[T],
    name: str | None = None,
    timeout: options.Duration | None = None,
    metadata: dict[str, Any] | None = None,
    question: str | None = None,
) -> T: ...
@overload
def wait(
    prompt: str | None = None,
    *,
    schema: Any = None,
    name: str | None = None,
    timeout: options.Duration | None = None,
    default: Any = NO_DEFAULT,
    metadata: dict[str, Any] | None = None,
    question: str | None = None,
) -> Any: ...
def wait(
    prompt: str | None = None,
    *,
    schema: Any = None,
    name: str | None = None,
    timeout: options.Duration | None = None,
    default: Any = NO_DEFAULT,
    metadata: dict[str, Any] | None = None,
    question: str | None = None,
) -> Any:
    """Pause the execution until somebody answers, and return the answer.

    Args:
        prompt: The question. `question` is another name for it.
        schema: A type, or a JSON schema, that the answer must fit. Without one, any JSON value will do.
        name: The gate's name, for `kitaru executions input --wait`.
        timeout: After this long the gate returns `default`, or raises `KitaruWaitTimeoutError`.
        metadata: Data to show to the approver. The answer holds for this prompt and this data alone.
    """
    scope = scopes.required("kitaru.wait()")
    if prompt is not None and question is not None:
        raise KitaruUsageError("kitaru.wait() takes prompt or question, which are the same, but not both.")
    if not isinstance(prompt or question, str | None):
        raise KitaruUsageError("The prompt must be text. Give other data as metadata=.")
    if default is not NO_DEFAULT and timeout is None:
        raise KitaruUsageError("kitaru.wait() has a default but no timeout, so it would never be used.")
    if metadata is not None and not (
        isinstance(metadata, dict) and all(type(key) is str for key in metadata)
    ):
        raise KitaruUsageError("metadata must be a dict with text keys.")
    json_schema, adapter = _understand(schema)
    _check_storable(json_schema)
    gate = Gate(
        name="approval" if name is None else options.name(name, "A gate"),
        question=prompt or question,
        schema=json_schema,
        adapter=adapter,
        timeout=None if timeout is None else options.seconds(timeout, "timeout"),
        default=default,
        metadata=metadata or {},
    )
    return gates.wait(scope, gate)


def sleep(duration: options.Duration) -> None:
    """Wait durably. More than a minute pauses the execution, and a resume does not start the wait again."""
    gates.sleep(scopes.required("kitaru.sleep()"), options.seconds(duration, "The duration"))


def _check_storable(schema: dict[str, Any]) -> None:
    """Here, since a gate that ZenML refuses to open could never be answered."""
    try:
        json.dumps(schema, ensure_ascii=False).encode()
    except (TypeError, ValueError) as error:
        raise KitaruUsageError(f"The schema is not JSON in UTF-8: {error}") from None
    if len(json.dumps(schema)) > options.MAX_JSON:
        raise KitaruUsageError(f"The schema is over {options.MAX_JSON:,} bytes. Ask for less at one gate.")


def _understand(schema: Any) -> tuple[dict[str, Any], TypeAdapter[Any] | None]:
    if schema is None:
        return {}, None
    if isinstance(schema, dict):
        import jsonschema  # slow to import, and seldom needed

        try:
            jsonschema.validators.validator_for(schema).check_schema(schema)
        except jsonschema.SchemaError as error:
            raise KitaruUsageError(f"The schema is not a JSON schema: {error.message}") from None
        return schema, None
    try:
        adapter: TypeAdapter[Any] = TypeAdapter(schema)
        return adapter.json_schema(), adapter
    except PydanticUserError as error:
        raise KitaruUsageError(f"An answer is JSON, which cannot describe the schema {schema!r}.") from error
