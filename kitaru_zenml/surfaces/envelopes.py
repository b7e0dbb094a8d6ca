"""The shape of a JSON reply, which is the same on the command line and over HTTP."""

from __future__ import annotations

import json
from typing import Any


def of(data: Any) -> dict[str, Any]:
    return {"items": data, "count": len(data)} if isinstance(data, list) else {"item": data}


def error(kind: str, message: str) -> dict[str, Any]:
    return {"error": {"type": kind, "message": message}}


def dumps(envelope: dict[str, Any], indent: int | None = 2) -> str:
    return json.dumps(envelope, indent=indent, default=lambda moment: moment.isoformat())


def plain(data: Any) -> Any:
    """As it is once it has been sent."""
    return json.loads(dumps({"item": data}, indent=None))["item"]
