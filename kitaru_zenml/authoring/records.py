"""`kitaru.log`, `kitaru.save` and `kitaru.load`. To add or drop a log or a save is no divergence."""

from __future__ import annotations

import hashlib
import json
from typing import Any

from kitaru_zenml.authoring import options
from kitaru_zenml.authoring.values import recorded
from kitaru_zenml.engine import scopes
from kitaru_zenml.engine.calls import Call, cannot_store
from kitaru_zenml.engine.definitions import SAVE
from kitaru_zenml.engine.values import Unstorable, view
from kitaru_zenml.errors import KitaruUsageError
from kitaru_zenml.runtime import stand_ins

# The names that Kitaru itself gives to ZenML's metadata.
_RESERVED = ("arguments", "result", "usage")


def log(**fields: Any) -> None:
    """Attach metadata to the running checkpoint or, in a flow's own code, to the execution."""
    scope = scopes.required("kitaru.log()")
    execution = scope.execution
    for name in fields:
        if options.name(name, "A field") in _RESERVED:
            raise KitaruUsageError(f"Kitaru records a field named {name!r} itself. Choose another name.")
    try:
        shown = view(execution.codec.encode(fields))
    except Unstorable as refusal:
        raise cannot_store("A field of kitaru.log()", "fields", refusal) from None
    for name, value in shown.items():
        if len(json.dumps(value)) > options.MAX_JSON:
            raise KitaruUsageError(
                f"Field {name} is over {options.MAX_JSON:,} bytes. Use kitaru.save() for it."
            )
    if scope.call:
        scope.notes.setdefault("metadata", {}).update(shown)
        return
    entry = execution.claim(scope, "note", "kitaru.log", execution.arguments(fields), soft=True)
    if entry.outcome is None:
        Call(scope, entry).succeed(None, metadata=shown)


def save(name: str, value: Any, *, type: str = "output") -> None:
    """Keep a value as a named artifact. It shows as a step, `save_<name>`, with `type` as its label."""
    scope = scopes.required("kitaru.save()")
    execution = scope.execution
    options.name(name, "An artifact")
    options.name(type, "An artifact's type")
    value = execution.resolve(value) if execution.resolve else value
    definition = {"function": SAVE, "source": "", "doc": "", "type": type, "output": name}
    entry = execution.claim(
        scope,
        "checkpoint",
        f"save_{name}",
        execution.arguments({"value": value}),
        definition=execution.define(
            {"id": hashlib.sha256(f"{type}#{name}".encode()).hexdigest()[:16], **definition}
        ),
        soft=True,
    )
    Call(scope, entry).run(lambda: value)


def load(exec_id: str, name: str) -> Any:
    """The newest artifact of this name in an execution. In a flow, a resume gets the same value."""

    def fetch() -> Any:
        if store := stand_ins.current("kitaru.load()"):
            return store.artifact(str(exec_id), name)
        from kitaru_zenml.backend.executions import runs  # ZenML takes seconds to import
        from kitaru_zenml.runtime.steering import artifacts, control

        run = runs.find(exec_id)
        return artifacts.value_of(run, control.history_of(run), name)

    return recorded("load", fetch, exec_id=str(exec_id), name=name)
