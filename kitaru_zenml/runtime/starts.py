"""Creates executions: the journal first, then the run, so that an id always has a journal behind it."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from kitaru_zenml.backend import stacks
from kitaru_zenml.backend.objects import Objects, copy_objects
from kitaru_zenml.backend.pipelines import Draft, RunPlan
from kitaru_zenml.backend.runs import Run
from kitaru_zenml.engine import forks
from kitaru_zenml.engine.calls import cannot_store
from kitaru_zenml.engine.definitions import source_of
from kitaru_zenml.engine.history import History
from kitaru_zenml.engine.journal import Writer
from kitaru_zenml.engine.masking import Masks
from kitaru_zenml.engine.values import Codec, Modules, Unstorable, view
from kitaru_zenml.errors import KitaruUsageError
from kitaru_zenml.runtime.environment import Environment
from kitaru_zenml.runtime.images import ImageSettings
from kitaru_zenml.runtime.launch import Launch
from kitaru_zenml.runtime.programs import Program
from kitaru_zenml.runtime.typed_json import abridged

_OVERRIDE_PREFIX = "checkpoint."


@dataclass(frozen=True)
class Started:
    run: Run
    # Held since before the run existed. None if the idempotency key belongs to an earlier execution.
    writer: Writer | None


def start(
    program: Program,
    arguments: dict[str, Any],
    stack: str | None,
    image: ImageSettings,
    idempotency_key: str | None,
) -> Started:
    launch = Launch.capture(program)
    source = source_of(program.function)
    draft, masks = _draft(RunPlan(program.name, source, launch.source_root, idempotency_key), stack, image)
    if existing := draft.existing():
        return Started(existing, None)

    def write(writer: Writer) -> dict[str, Any]:
        modules = launch.finder()
        codec = Codec(modules, Objects(draft.store, writer.files, modules, program.allow_pickle))
        try:
            data, _ = codec.freeze(arguments)
        except Unstorable as refusal:
            raise cannot_store(f"An argument of {program.name}", "arguments", refusal) from None
        parameters = list(inspect.signature(program.function).parameters)
        fields = {"launch": launch.fields(), "parameters": parameters, "image": image.given()}
        writer.append("start", fields | {"source": masks.known.text(source)}, data)
        return abridged(masks.known.tree(view(data)))

    return _create(draft, write)


def fork(original: Run, cut: str, arguments: dict[str, Any], overrides: dict[str, Any]) -> Started:
    """A new execution that takes over what the original did before the call named `cut`."""
    source = original.require_journal()
    history = History(source.read())
    fields = history.start.fields
    if unknown := arguments.keys() - set(fields["parameters"]):
        known = ", ".join(fields["parameters"]) or "none"
        raise KitaruUsageError(
            f"{original.flow_name} has no argument {min(unknown)!r}. Its arguments: {known}."
        )
    if misnamed := [key for key in overrides if not key.startswith(_OVERRIDE_PREFIX)]:
        raise KitaruUsageError(f"The override {misnamed[0]!r} must have the form {_OVERRIDE_PREFIX}<name>.")
    results = {key.removeprefix(_OVERRIDE_PREFIX): value for key, value in overrides.items()}
    if steps := [name for name in results if history.named(name).kind == "step"]:
        raise KitaruUsageError(
            f"{steps[0]} is a ZenML step, whose outputs are artifacts. Only a checkpoint takes an override."
        )
    inherited = list(forks.inheritance(history, cut, results, changed=bool(arguments or results)))
    plan = RunPlan(
        original.flow_name, fields["source"], Launch.of(history).source_root, replay_of=original.id
    )
    draft, masks = _draft(plan, str(original.stack.id), ImageSettings(**fields["image"]))

    def write(writer: Writer) -> dict[str, Any]:
        def copy(kind: str, fields: dict[str, Any], data: bytes) -> None:
            copy_objects(data, source.files, writer.files)
            writer.append(kind, fields, data, sync=False)

        given = fields.get("json_arguments", {}) | arguments
        copy("start", fields | {"json_arguments": given}, history.start.payload())
        for details, outcome in inherited:
            copy("inherit", details, outcome.payload())
        for name, value in results.items():
            copy("override", {"name": name}, Codec(Modules()).encode(value))
        writer.sync()
        return abridged(masks.known.tree(view(history.start.payload()) | given))

    return _create(draft, write)


def _draft(plan: RunPlan, stack_name: str | None, image: ImageSettings) -> tuple[Draft, Masks]:
    stack = stacks.find(stack_name)
    if not stacks.is_local(stack):
        raise KitaruUsageError(
            f"Stack {stack.name} has a remote orchestrator, and flows run only on the local one. "
            "Pass `stack=` to choose another."
        )
    # A secret that is missing stops the start here, before there is an execution.
    masks = Environment.resolve(image, stack).masks()
    named = tuple(image.secret_environment_from or ())
    return Draft(replace(plan, source=masks.known.text(plan.source), secrets=named), stack), masks


def _create(draft: Draft, write: Callable[[Writer], dict[str, Any]]) -> Started:
    writer = draft.journal.own(create=True)
    run = None
    try:
        run = draft.create(write(writer))
    finally:
        if run is None:
            writer.close()
            draft.discard()
    if run:
        run.journal = draft.journal
        return Started(run, writer)
    existing = draft.existing()
    assert existing
    return Started(existing, None)
