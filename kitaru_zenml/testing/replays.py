"""`kitaru.testing.replay`: today's flow against an exported execution."""

from __future__ import annotations

import contextvars
import os
import time
from collections.abc import Callable, Collection, Coroutine, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, overload

from kitaru_zenml.authoring.flows import Flow
from kitaru_zenml.engine import scopes
from kitaru_zenml.engine.checking.differences import Difference
from kitaru_zenml.engine.checking.exports import Export
from kitaru_zenml.engine.checking.verdicts import Body, Verdict, rehearse
from kitaru_zenml.engine.history import History
from kitaru_zenml.engine.journal import MemoryFiles
from kitaru_zenml.engine.masking import Masks, credentials
from kitaru_zenml.engine.values import Codec, Foreign, Modules, renaming, stop_if_importing
from kitaru_zenml.errors import KitaruUsageError
from kitaru_zenml.runtime.launching import programs
from kitaru_zenml.runtime.launching.programs import Program
from kitaru_zenml.runtime.tracebacks import users_frames
from kitaru_zenml.runtime.workers import passes, threads
from kitaru_zenml.testing.isolation import StandIns, isolated
from kitaru_zenml.testing.objects import MemoryObjects
from kitaru_zenml.testing.outcomes import Outcome

T = TypeVar("T")
File = str | os.PathLike[str]
Live = Collection[str | Callable[..., Any]]
Secrets = Mapping[str, Mapping[str, str]]


class ReplayDifference(AssertionError):
    """The flow no longer does what the exported execution did."""

    def __init__(self, message: str, difference: Difference) -> None:
        super().__init__(message)
        self.difference = difference


@overload
def replay(
    path: File, flow: Flow[..., Coroutine[Any, Any, T]], *, live: Live = (), secrets: Secrets | None = None
) -> Outcome[T]: ...
@overload
def replay(
    path: File, flow: Flow[..., T], *, live: Live = (), secrets: Secrets | None = None
) -> Outcome[T]: ...
@overload
def replay(path: File, flow: object, *, live: Live = (), secrets: Secrets | None = None) -> Outcome[Any]: ...
def replay(path: File, flow: object, *, live: Live = (), secrets: Secrets | None = None) -> Outcome[Any]:
    """Run the flow against an exported execution, and raise `ReplayDifference` where the two part.

    Args:
        flow: A `@flow`, or the wrapped agent that was run outside any.
        live: Checkpoints whose bodies do run: each itself, its name, or the name of one of its calls.
        secrets: What `kitaru.get_secret` finds: each secret's values, by its name.
    """
    __tracebackhide__ = True
    with users_frames:
        stop_if_importing()
        scopes.mark_launcher()
        program, names, export = _program(flow), _names(live), Export.read(Path(path))
        verdict = threads.outside_event_loop(
            lambda: contextvars.copy_context().run(_rehearse, export, program, names, secrets)
        )
    if isinstance(verdict, Difference):
        raise _failure(path, program, verdict)
    if verdict.differences:
        first = verdict.differences[0]
        raise _failure(path, program, first) from (
            verdict.ending.error if first.kind == "exception" else None
        )
    rehearsal = verdict.rehearsal
    ran = {name for entry in rehearsal.ran_live.values() for name in (entry.name, entry.details["label"])}
    if unused := names - ran:
        made = ", ".join(sorted({rehearsal.history.calls[key].details["label"] for key in rehearsal.made}))
        raise KitaruUsageError(
            f"{min(unused)!r} is to run live, but the flow made no such call. A call in a checkpoint or a "
            f"node is made only if that is live too. The flow called: {made or 'nothing'}."
        )
    recorded = {key: outcome for key, outcome in rehearsal.recorded.items() if outcome}
    return Outcome(
        export.exec_id, rehearsal.history, rehearsal.codec, verdict.ending, recorded, rehearsal.ran_live
    )


def _rehearse(
    export: Export, program: Program, live: set[str], secrets: Secrets | None
) -> Verdict | Difference:
    recorded_in = export.records[0].fields["launch"]["flow"].partition(":")[0]
    with renaming(recorded_in, program.function.__module__), _variables(export.variables):
        modules = Modules()
        codec = Codec(modules, _objects(export, modules, program.allow_pickle))

        def load(history: History) -> tuple[Codec, Body]:
            return codec, passes.bind(program, history, codec)

        with isolated(StandIns(time.time, secrets)):
            return rehearse(
                export.exec_id,
                export.records,
                load,
                masks=Masks(others=credentials(os.environ)),
                is_test=True,
                live=live,
                is_masked=export.is_masked,
            )


def _objects(export: Export, modules: Modules, allow_pickle: bool) -> Foreign:
    if not export.has_objects:
        return MemoryObjects({}, allow_pickle)
    from kitaru_zenml.backend.stores.scratch import ScratchObjects  # only ZenML's materializers read these

    files = MemoryFiles()
    for name, data in export.files.items():
        files.write(name, data)
    return ScratchObjects(files, modules, allow_pickle)


@contextmanager
def _variables(recorded: dict[str, str]) -> Iterator[None]:
    """Those that the test has stay as they are, since a live call may need a real key."""
    missing = {name: value for name, value in recorded.items() if name not in os.environ}
    os.environ.update(missing)
    try:
        yield
    finally:
        for name in missing:
            os.environ.pop(name, None)


def _program(flow: object) -> Program:
    program = getattr(flow, programs.ATTRIBUTE, None)
    if not isinstance(program, Program):
        raise KitaruUsageError(f"replay() takes the export's path and then a @flow, not {flow!r:.80}.")
    return program


def _names(live: Live) -> set[str]:
    if isinstance(live, str) or not isinstance(live, Collection):
        raise KitaruUsageError(f"live must be a list, such as [{live!r:.80}].")
    return {getattr(one, "__name__", None) or str(one) for one in live}


def _failure(path: File, program: Program, difference: Difference) -> ReplayDifference:
    advice = "If the change is meant, run the flow again and export it, or let the call run live."
    return ReplayDifference(
        f"{program.name} differs from {Path(path).name}.\n{difference}\n{advice}", difference
    )
