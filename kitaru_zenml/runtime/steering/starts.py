"""Creates executions: the journal first, then the run, so that an id always has a journal behind it."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from kitaru_zenml.backend import internals, stacks
from kitaru_zenml.backend.executions import jobs, runs
from kitaru_zenml.backend.executions.pipelines import Blueprint, Draft
from kitaru_zenml.backend.executions.runs import Run
from kitaru_zenml.backend.stacks import Stack
from kitaru_zenml.backend.stores.objects import Objects, copy_objects
from kitaru_zenml.engine import forks
from kitaru_zenml.engine.definitions import source_of
from kitaru_zenml.engine.history import History
from kitaru_zenml.engine.journal import Record, Writer
from kitaru_zenml.engine.masking import Mask
from kitaru_zenml.engine.values import Codec, Modules, view
from kitaru_zenml.errors import KitaruError, KitaruUsageError
from kitaru_zenml.runtime import notices
from kitaru_zenml.runtime.launching.environment import Environment
from kitaru_zenml.runtime.launching.images import ImageSettings
from kitaru_zenml.runtime.launching.launch import Launch
from kitaru_zenml.runtime.launching.programs import Program
from kitaru_zenml.runtime.launching.run_options import RunOptions
from kitaru_zenml.runtime.typed_json import abridged
from kitaru_zenml.runtime.workers.passes import store_arguments

_OVERRIDE_PREFIX = "checkpoint."


@dataclass(frozen=True)
class Started:
    run: Run
    # Held since before the run existed. None if the idempotency key belongs to an earlier execution.
    writer: Writer | None


def start(program: Program, arguments: dict[str, Any], options: RunOptions) -> Started:
    launch, stack = Launch.capture(program), stacks.find(options.stack)
    code_root = launch.source_root
    if not stacks.is_local(stack):
        code_root = internals.project_root(launch.code_folder)
        launch.check_portable(code_root, stack.name)
    mask = _prepare(stack, options.image)
    draft = Draft(program.name, stack, options.idempotency_key)
    if existing := draft.existing():
        return Started(existing, None)
    source = mask.text(source_of(program.function))

    def write(writer: Writer) -> Record:
        modules = launch.finder()
        codec = Codec(modules, Objects(draft.store, writer.files, modules, program.allow_pickle))
        data = store_arguments(program, arguments, codec)
        fields = {
            "launch": launch.fields(),
            "code_root": code_root,
            "source": source,
            "parameters": list(inspect.signature(program.function).parameters),
            "image": options.image.given(),
        }
        return writer.append("start", fields, data)

    blueprint = Blueprint(source, code_root, options.image.given(), options.settings)
    return _create(draft, mask, write, lambda: draft.compile(blueprint, notices.say))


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
    mask = _prepare(original.stack, ImageSettings(**fields["image"]))
    draft = Draft(original.flow_name, original.stack)

    def write(writer: Writer) -> Record:
        def copy(kind: str, fields: dict[str, Any], data: bytes) -> Record:
            copy_objects(data, source.files, writer.files)
            return writer.append(kind, fields, data, sync=False)

        given = fields.get("json_arguments", {}) | arguments
        first = copy("start", fields | {"json_arguments": given}, history.start.payload())
        for details, outcome in inherited:
            copy("inherit", details, outcome.payload())
        for name, value in results.items():
            copy("override", {"name": name}, Codec(Modules()).encode(value))
        writer.sync()
        return first

    try:
        return _create(draft, mask, write, lambda: draft.copy(original, fields["code_root"]))
    except (KitaruError, FileNotFoundError):
        runs.find(original.id)  # says so if the cause is that it has been deleted meanwhile
        raise


def show_arguments(run: Run, start: Record, mask: Mask) -> None:
    """Put the flow's arguments in the run's metadata, unless they are there. A crash may have come first."""
    if "arguments" not in run.model.run_metadata:
        arguments = view(start.payload()) | start.fields.get("json_arguments", {})
        run.annotate({"arguments": abridged(mask.tree(arguments)) or None})


def _prepare(stack: Stack, image: ImageSettings) -> Mask:
    """An unfit stack or a missing secret stops the start here, before there is an execution."""
    jobs.runnable(stack)
    return Environment.resolve(image, stack).masks().known


def _create(
    draft: Draft, mask: Mask, write: Callable[[Writer], Record], create: Callable[[], Run | None]
) -> Started:
    writer = draft.journal.own(create=True)
    try:
        first = write(writer)
        if run := create():
            run.journal = draft.journal
            show_arguments(run, first, mask)
            return Started(run, writer)
    except BaseException:
        writer.close()
        draft.discard()
        raise
    writer.close()
    draft.discard()
    existing = draft.existing()
    assert existing
    return Started(existing, None)
