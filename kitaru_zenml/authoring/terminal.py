"""Puts a gate's question to the person at the terminal."""

from __future__ import annotations

import sys
from typing import Any

from kitaru_zenml.backend.executions.runs import Run
from kitaru_zenml.engine.gates import PendingWait
from kitaru_zenml.errors import KitaruStateError, KitaruUsageError
from kitaru_zenml.runtime import notices, typed_json
from kitaru_zenml.runtime.steering import control

_WORDS = {"y": True, "yes": True, "true": True, "n": False, "no": False, "false": False}


def ask(run: Run, gate: PendingWait) -> bool:
    """Ask, and resume the flow. Gives False if there is no terminal, or the person leaves the gate open."""
    if gate.is_overdue or not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    kind = gate.schema.get("type")
    hint = {"boolean": "yes or no", "string": "text"}.get(
        str(kind)
    ) or f"JSON, such as {notices.example(gate)}"
    print("\n".join([notices.printable(f"Gate {gate.name}"), *notices.question(gate)]), file=sys.stderr)
    while True:
        try:
            print(notices.printable(f"Answer ({hint}), or Enter to leave it open: "), end="", file=sys.stderr)
            sys.stderr.flush()
            typed = input().strip()
        except (EOFError, KeyboardInterrupt):
            typed = ""
            print(file=sys.stderr)
        if not typed:
            return False
        try:
            control.answer_and_resume(run, _value(typed, kind), gate.name, "shared")
        except KitaruUsageError as error:
            print(notices.printable(str(error)), file=sys.stderr)
            continue
        except KitaruStateError as error:  # somebody else answered meanwhile, or time ran out
            print(notices.printable(str(error)), file=sys.stderr)
        return True


def _value(typed: str, kind: object) -> Any:
    if kind == "string":
        return typed
    if kind == "boolean" and typed.lower() in _WORDS:
        return _WORDS[typed.lower()]
    return typed_json.parse(typed, "The answer")
