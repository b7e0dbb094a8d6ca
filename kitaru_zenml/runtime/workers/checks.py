"""Checks an execution against today's code, in a process that is made like its worker's."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
from dataclasses import asdict, dataclass, field
from pathlib import Path

from kitaru_zenml.backend.connection import quiet
from kitaru_zenml.backend.executions import runs
from kitaru_zenml.backend.executions.runs import Run
from kitaru_zenml.backend.steps import native_steps
from kitaru_zenml.backend.stores.scratch import ScratchObjects
from kitaru_zenml.engine import collector
from kitaru_zenml.engine.checking.differences import Difference
from kitaru_zenml.engine.checking.verdicts import Body, rehearse
from kitaru_zenml.engine.history import History
from kitaru_zenml.engine.values import Codec
from kitaru_zenml.errors import KitaruError, KitaruRuntimeError, KitaruStateError
from kitaru_zenml.runtime.launching import environment
from kitaru_zenml.runtime.launching.launch import Launch
from kitaru_zenml.runtime.workers import dispatch, passes

MAX_SECONDS = 300
_CHILD = f"import sys; from {__name__} import main; main(*sys.argv[1:])"


@dataclass(frozen=True)
class Findings:
    differences: list[Difference] = field(default_factory=list)
    # How many recorded calls the flow made again, and the names of the new work at which it stopped.
    calls: int = 0
    reached: list[str] = field(default_factory=list)


def in_child(run: Run) -> Findings:
    """What the flow prints is dropped, since nothing would mask it."""
    launch = Launch.of(History(run.require_journal().read()))
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report")
        try:
            child = subprocess.run(
                [launch.python, "-B", "-P", "-c", _CHILD, run.id, str(report)],
                env=environment.pristine() | {"TMPDIR": folder},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=MAX_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise _unchecked(run, f"its flow's own code took over {MAX_SECONDS} seconds.") from None
        if not report.exists():
            raise _unchecked(run, f"the process that ran {launch.flow} ended with status {child.returncode}.")
        found = json.loads(report.read_bytes())
    if "error" in found:
        raise _unchecked(run, found["error"])
    return Findings([Difference(**one) for one in found["differences"]], found["calls"], found["reached"])


def main(exec_id: str, report: str) -> None:
    collector.claim_process()
    try:
        with quiet():
            found = asdict(_check(runs.find(exec_id)))
    except KitaruError as error:
        found = {"error": str(error)}
    Path(report).write_text(json.dumps(found))
    os._exit(0)  # the flow may have left threads, and its exit handlers are for a real run


def _check(run: Run) -> Findings:
    journal = run.require_journal()
    records = journal.read()
    history = History(records)
    launch, needs = Launch.of(history), dispatch.needs_of(run, history, "resume")
    try:
        dispatch.restore(launch, needs, "resume")
    except KitaruStateError as error:
        if not run.is_local:  # a job needs no such folder
            raise
        return Findings([Difference("load", str(error), "refuses")])

    def load(history: History) -> tuple[Codec, Body]:
        program, modules = launch.program(), launch.finder()
        codec = Codec(modules, ScratchObjects(journal.files, modules, program.allow_pickle))
        return codec, passes.bind(program, history, codec)

    with native_steps.allowed(run, lambda: None):
        verdict = rehearse(
            run.id, records, load, masks=needs.masks(), is_cancelled=journal.cancel_requested()
        )
    if isinstance(verdict, Difference):
        return Findings([verdict])
    rehearsal = verdict.rehearsal
    reached = list(dict.fromkeys(entry.name for entry in rehearsal.reached))
    return Findings(verdict.differences, len(rehearsal.made), reached)


def _unchecked(run: Run, reason: str) -> KitaruRuntimeError:
    return KitaruRuntimeError(f"Execution {run.id} could not be checked: {reason}")
