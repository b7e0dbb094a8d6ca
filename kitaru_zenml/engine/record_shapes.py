"""What a stored record of each kind must hold, so that no reader meets a field that it cannot use."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from kitaru_zenml.engine.journal import Record
from kitaru_zenml.engine.journal.shapes import (
    Check,
    Shape,
    amount,
    count,
    list_of,
    mapping,
    one_of,
    optional,
    text,
)
from kitaru_zenml.errors import KitaruJournalError

if TYPE_CHECKING:
    from kitaru_zenml.engine.history import History


def _number(value: Any) -> bool:
    return type(value) is float or (type(value) is int and value.bit_length() <= 64)


_TEXTS = list_of(text)
_ERROR = Shape({"type": text, "message": text, "traceback": text})
_REQUEST = Shape({"input_tokens": _number, "output_tokens": _number, "cost_usd": optional(_number)})
_KEYED = Shape({"key": text})
_ATTEMPT: dict[str, Check] = {
    "key": text,
    "start": amount,
    "end": amount,
    "at?": optional(amount),
    "by?": optional(text),
    "reused?": text,
    "causes?": _TEXTS,
    "error?": _ERROR,
    "metadata?": mapping,
    "requests?": list_of(_REQUEST),
    "job_records?": count,
}
_MODULES = Shape({"main": optional(text), "paths": _TEXTS})
_LAUNCH = Shape(
    {
        **dict.fromkeys(("flow", "folder", "interpreter", "source_root"), text),
        "modules": _MODULES,
        "dotenv": optional(text),
        "memory?": optional(list_of(optional(text))),
    }
)

_SHAPES = {
    "start": Shape(
        {
            "launch?": _LAUNCH,
            "code_root?": text,
            "source?": text,
            "parameters?": _TEXTS,
            "image?": mapping,
            "json_arguments?": mapping,
        }
    ),
    "define": Shape({"id": text, "function": text, "source": text, "doc": text, "output?": optional(text)}),
    "content": Shape({"id": text}),
    "call": Shape(
        {
            **dict.fromkeys(("key", "name", "label", "scope", "fingerprint"), text),
            "kind": one_of("checkpoint", "step", "gate", "timer", "value", "note"),
            **dict.fromkeys(("parent?", "definition?", "question?"), text),
            **dict.fromkeys(("inputs?", "schema?", "metadata?", "sent?"), mapping),
            **dict.fromkeys(("timeout?", "until?"), amount),
            "after?": _TEXTS,
        }
    ),
    "done": Shape(_ATTEMPT),
    "abandoned": Shape(_ATTEMPT),
    "failed": Shape(_ATTEMPT | {"error": _ERROR}),
    "given_up": Shape({"key": text, "after": _number}),
    "awaited": _KEYED,
    "asked": Shape({"key": text, "condition": text, "deadline": optional(amount)}),
    "rejected": Shape({"key": text, "reason": text, "causes?": _TEXTS}),
    "answered": Shape({"key": text, "by": text, "at": amount, "left_until": optional(_number)}),
    "log": Shape({"key": optional(text), "stream": one_of("stdout", "stderr"), "text": text, "at": amount}),
    "woken": Shape({"at": amount}),
    "override": Shape({"name": text}),
    "published": Shape({"count": count}),
    "end": Shape(
        {
            "status": one_of("completed", "failed", "paused", "cancelled"),
            "at?": amount,
            "waiting?": text,
            "causes?": _TEXTS,
            "cleanups?": _TEXTS,
            "error?": _ERROR,
        }
    ),
}
_INHERITED = Shape({"key": text, "name": text, "outcome": one_of("done", "failed"), "fields": mapping})
_RESERVED = Shape({"place": text, "name": text})
_NEEDED = {"checkpoint": "definition", "step": "definition", "timer": "until"}
_OF_GATES = ("asked", "rejected", "answered")
_OF_CALLS = ("done", "failed", "abandoned", "given_up", "awaited", *_OF_GATES)


def check(record: Record, history: History) -> None:
    """Raise unless the record can follow those that the history holds."""
    shape = _shape(record)
    if flaw := shape and (shape.flaw(record.fields) or _misfit(record.kind, record.fields, history)):
        raise KitaruJournalError(f"The journal is damaged at record {record.seq} ({record.kind}): {flaw}.")


def _shape(record: Record) -> Shape | None:
    if record.kind == "inherit" and "cut" not in record.fields:
        return _RESERVED if "place" in record.fields else _INHERITED
    return _SHAPES.get(record.kind)


def _misfit(kind: str, fields: dict[str, Any], history: History) -> str | None:
    calls = history.calls
    if kind == "call":
        return _misfit_of_call(fields, history)
    if kind == "published" and fields["count"] > len(history.attempts):
        return "it counts more attempts than there are"
    if kind in _OF_CALLS:
        entry = calls.get(fields["key"])
        if entry is None or (kind in _OF_GATES and entry.kind != "gate"):
            return "its call is not in the journal"
        if entry.kind == "note" and "metadata" not in fields:
            return "its field 'metadata' is missing"
    causes = fields.get("causes", ()) if kind in ("done", "failed", "abandoned", "rejected", "end") else ()
    if not all(key in calls and calls[key].attempts for key in causes):
        return "it names a cause that is not in the journal"
    if kind == "end" and not all(key in calls for key in fields.get("cleanups", ())):
        return "it names a clean-up that is not in the journal"
    return None


def _misfit_of_call(fields: dict[str, Any], history: History) -> str | None:
    if fields["key"] in history.calls:
        return "it repeats an earlier call"
    if (needed := _NEEDED.get(fields["kind"])) and needed not in fields:
        return f"its field {needed!r} is missing"
    if "definition" in fields and fields["definition"] not in history.definitions:
        return "its definition is not in the journal"
    if not all(text(part) and part in history.contents for part in fields.get("sent", {}).values()):
        return "what it sent is not in the journal"
    if "parent" in fields and fields["parent"] not in history.calls:
        return "its parent is not in the journal"
    return None
