"""Tells a call from its record, where fingerprints cannot: they were taken before the record was masked."""

from __future__ import annotations

import re
from typing import Any

import orjson

from kitaru_zenml.engine.arguments import Arguments, is_shortened
from kitaru_zenml.engine.checking.texts import fills, fits
from kitaru_zenml.engine.history import Entry
from kitaru_zenml.engine.masking import MASKED
from kitaru_zenml.engine.values import tags, view

_DIGEST = re.compile(r"[0-9a-f]{32}")
# So little of a secret may be left at a cut that it was not known for one, and not masked.
_NEAR_CUT = 8


def is_masked_twin(entry: Entry, arguments: Arguments) -> bool:
    """Whether masking explains why the arguments have another fingerprint than the recorded call's."""
    recorded, current = view(entry.claim.payload()), view(arguments.summary)
    if recorded.keys() != current.keys():
        return False
    # An agent's call stands for the conversation before it by a digest.
    is_agents = "context" in entry.details or "sent" in entry.details
    is_explained = False
    for name, old in recorded.items():
        new = current[name]
        if is_agents and _is_digest(old) and _is_digest(new):
            is_explained = True
        elif is_shortened(old) and MASKED in (whole := arguments.data(name).decode()):
            if not fills(_beginning(old) + MASKED, whole):
                return False
            is_explained = True
        elif fits(old, new):
            is_explained |= MASKED.encode() in orjson.dumps(old)
        else:
            return False
    return is_explained


def comparable(data: bytes) -> Any:
    """An encoded value as a tree that is the same for equal values."""
    return orjson.loads(tags.canonical(_without_folders(orjson.loads(data))))


def _without_folders(node: Any) -> Any:
    """A materializer's files lie in a new folder each time."""
    if type(node) is list:
        return list(map(_without_folders, node))
    if type(node) is not dict:
        return node
    if node.get("$") == "foreign":
        return node | {"v": node["v"] | {"folder": None}}
    return {key: _without_folders(item) for key, item in node.items()}


def _beginning(shortened: str) -> str:
    return shortened.rpartition("…")[0][:-_NEAR_CUT].rstrip("*")


def _is_digest(value: Any) -> bool:
    return isinstance(value, str) and bool(_DIGEST.fullmatch(value))
