"""What a running flow tells its user."""

from __future__ import annotations

import contextvars
import json
import os
import re
import shlex
import shutil
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kitaru_zenml.engine.history import STEP_KINDS, Entry
from kitaru_zenml.engine.journal import Record
from kitaru_zenml.engine.usage import Usage
from kitaru_zenml.runtime import local_server

if TYPE_CHECKING:
    from kitaru_zenml.engine.gates import PendingWait

# Control characters, which can drive a terminal; marks that reorder text; and what UTF-8 cannot hold.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_CATCH_UP_EVERY = 2.0
_EXAMPLES: dict[str, Any] = {"boolean": True, "string": "...", "integer": 1, "number": 1, "array": []}


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str) -> str:
    """For a cell or a label, in which a line break could pass for another row."""
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def say(line: str) -> None:
    """Progress goes to standard error, which leaves standard output to the program."""
    if not os.environ.get("KITARU_QUIET"):
        with suppress(AttributeError, OSError, ValueError):  # a closed terminal must not fail the flow
            # Past the wrappers that ZenML and we put on the stream, since it is not the flow's own output.
            write: Any = type(sys.stderr).write
            contextvars.Context().run(write, sys.stderr, f"kitaru: {printable(line)}\n")


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.{1 if seconds < 0.01 else 0}f} ms"
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:.0f} min"


def moment(when: datetime | float) -> str:
    when = when if isinstance(when, datetime) else datetime.fromtimestamp(when, UTC)
    return f"{when.astimezone():%Y-%m-%d %H:%M:%S %Z}"


def tokens(usage: Usage) -> str:
    return f"{usage.input_tokens + usage.output_tokens:,}"


def dollars(amount: float) -> str:
    return "<$0.0001" if 0 < amount < 0.00005 else f"${amount:,.4f}"


def cost(usage: Usage) -> str:
    known = dollars(usage.known_cost_usd)
    if usage.unpriced_requests:
        return "cost unknown" if usage.unpriced_requests == usage.requests else f"{known} + unknown"
    return known


class Progress:
    """One line for each attempt of a checkpoint."""

    def started(self, entry: Entry) -> None:
        pass

    def ended(self, entry: Entry, attempt: Record) -> None:
        fields = attempt.fields
        if entry.kind not in STEP_KINDS or fields.get("reused") == "replay":
            return
        if attempt.kind == "failed":
            error = fields["error"]
            message = error["message"].partition("\n")[0][:200]
            outcome = f"failed: {error['type']}: {message}{'' if fields['final'] else ' (will retry)'}"
        elif "reused" in fields:
            outcome = f"taken from the {fields['reused']}"
        else:
            outcome = f"{attempt.kind} in {duration(fields['end'] - fields['start'])}"
        if usage := Usage.of([attempt]):
            outcome += f" ({tokens(usage)} tokens, {cost(usage)})"
        say(f"  {entry.name} {outcome}")


class CatchUp:
    """Says now and then how far publishing has come, if it takes long."""

    def __init__(self) -> None:
        self._last = time.monotonic()

    def __call__(self, done: int, total: int) -> None:
        if time.monotonic() - self._last >= _CATCH_UP_EVERY:
            self._last = time.monotonic()
            say(f"publishing to ZenML: {done} of {total} calls")


def command(*words: str) -> str:
    """A command line that works as printed, also where this environment has not been activated."""
    script = Path(sys.executable).parent.resolve() / "kitaru"
    on_path = shutil.which("kitaru")
    is_on_path = not script.exists() or (on_path and Path(on_path).resolve() == script.resolve())
    return shlex.join(["kitaru" if is_on_path else str(script), *words])


def who_wakes(exec_id: str) -> str:
    if server := local_server.running():
        return f"The supervisor at {server.url} will wake it then."
    return (
        "No supervisor runs here, so nothing will wake it, unless one runs elsewhere. "
        f"Start one with `{command('login')}`, or run this when the time has come: "
        f"{command('executions', 'resume', exec_id)}"
    )


def how_to_answer(exec_id: str, gate: PendingWait) -> str:
    lines = [f"Execution {exec_id} is paused at gate {gate.name}.", *question(gate)]
    if gate.deadline:
        lines.append(f"Its deadline is {moment(gate.deadline)}. {who_wakes(exec_id)}")
    lines += [
        f"Answer with {'a JSON value of this shape' if gate.schema else 'any JSON value'}, for example:",
        "  " + command("executions", "input", exec_id, "--wait", gate.name, "--value", example(gate)),
    ]
    return printable("\n".join(lines))


def question(gate: PendingWait) -> list[str]:
    lines = (gate.question or "").splitlines()
    lines += [
        f"{one_line(name)}: {json.dumps(value, ensure_ascii=False)}" for name, value in gate.metadata.items()
    ]
    return [printable(f"  {line}") for line in lines]


def example(gate: PendingWait) -> str:
    text = json.dumps(_example(gate.schema, gate.schema.get("$defs", {}), 4), ensure_ascii=False)
    # With JSON's own escapes, so that the command works as printed.
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def _example(schema: Any, definitions: dict[str, Any], depth: int) -> Any:
    if not schema or schema is True:
        return {"approved": True}
    if depth == 0:
        return None
    if "$ref" in schema:
        return _example(definitions.get(schema["$ref"].rpartition("/")[2]), definitions, depth - 1)
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return _example(choices[0], definitions, depth - 1)
    if choices := schema.get("enum") or ([schema["const"]] if "const" in schema else None):
        return choices[0]
    if schema.get("type") == "object":
        fields = schema.get("properties", {})
        return {
            name: _example(fields.get(name), definitions, depth - 1)
            for name in schema.get("required", fields)
        }
    return schema.get("minimum", _EXAMPLES.get(str(schema.get("type"))))
