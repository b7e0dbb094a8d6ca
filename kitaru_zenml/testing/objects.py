"""Values that the codec does not know, such as arrays, kept in memory as pickles."""

from __future__ import annotations

import hashlib
import pickle
import sys
from typing import Any

import cloudpickle  # type: ignore[import-untyped]

from kitaru_zenml.engine.values import Unstorable
from kitaru_zenml.engine.values.foreign import not_data


class MemoryObjects:
    """It loads only what it has saved itself, into `saved`."""

    def __init__(self, saved: dict[str, bytes], allow_pickle: bool) -> None:
        self._saved = saved
        self._allow_pickle = allow_pickle

    def save(self, value: Any) -> Any:
        data = _dump(value, self._allow_pickle)
        name = hashlib.sha256(data).hexdigest()
        self._saved[name] = data
        return name

    def load(self, reference: Any) -> Any:
        return pickle.loads(self._saved[reference])

    def digest(self, value: Any) -> str:
        return hashlib.sha256(_dump(value, False)).hexdigest()[:32]


def _dump(value: Any, allow_pickle: bool) -> bytes:
    """Refuses what a real execution would. ZenML's integrations store arrays, tensors and data frames."""
    if not (allow_pickle or hasattr(type(value), "__array__")):
        _require_materializer(type(value))
    try:
        data: bytes = cloudpickle.dumps(value)
    except Exception as error:
        raise Unstorable(f"it cannot be pickled: {error}") from error
    return data


def _require_materializer(kind: type) -> None:
    if "zenml" not in sys.modules:  # then nobody has registered one
        raise not_data(kind)
    from kitaru_zenml.backend.stores.objects import materializer_for

    materializer_for(kind, allow_pickle=False)
