"""JSON that people give and read: answers, arguments, overrides and results."""

from __future__ import annotations

import json
from typing import Any

from pydantic_core import to_jsonable_python

from kitaru_zenml.engine.arguments import Arguments, Lineage
from kitaru_zenml.engine.values import Codec, Modules, view
from kitaru_zenml.errors import KitaruUsageError


def parse(text: str, what: str) -> Any:
    """JSON as a person typed it."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(dict(pairs)) < len(pairs):
            raise ValueError("a key is given twice")
        return dict(pairs)

    try:
        return as_json(json.loads(text.removeprefix("\ufeff"), object_pairs_hook=unique), what)
    except KitaruUsageError:
        raise
    except (ValueError, RecursionError) as error:
        raise KitaruUsageError(
            f"{what} is not JSON: {error}. Write true, false and null in lower case, and text in double "
            """quotes, as in '{"approved": true}' or '"some text"'."""
        ) from None


def as_json(value: Any, what: str) -> Any:
    try:
        return json.loads(json.dumps(to_jsonable_python(value), allow_nan=False, ensure_ascii=False).encode())
    except UnicodeError:
        raise KitaruUsageError(f"{what} is not UTF-8 text. Check the terminal's locale.") from None
    except ValueError as error:
        raise KitaruUsageError(f"{what} is not JSON: {error}.") from None


def abridged(named: dict[str, Any]) -> dict[str, Any]:
    """JSON values, cut down to what fits ZenML's metadata."""
    shown: dict[str, Any] = view(Arguments(named, Codec(Modules()), Lineage()).summary)
    return shown
