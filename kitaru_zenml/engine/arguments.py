"""A call's arguments: their fingerprint, the copies that its body gets, and where they came from."""

from __future__ import annotations

import hashlib
import re
import zlib
from collections.abc import Mapping
from typing import Any

import orjson

from kitaru_zenml.engine.masking import Masks
from kitaru_zenml.engine.values import Codec

# Larger arguments are kept as their beginning alone, or a growing history would be stored once a call.
_MAX_KEPT = 2048
_PREVIEW = 256
_SAMPLED = 4096
_SHORTENED = re.compile(r"… \([\d,]+ bytes\)\Z")


class Lineage:
    """Remembers which call returned which object, without keeping the object alive."""

    def __init__(self) -> None:
        self._sources: dict[int, tuple[str, int]] = {}

    def note(self, value: object, data: bytes, key: str) -> None:
        # Python shares one object for None, small numbers and the like, so their identity says nothing.
        if not (value is None or (isinstance(value, int) and -5 <= value <= 256) or len(data) <= 3):
            self._sources[id(value)] = key, _sample(data)

    def source(self, value: object, data: bytes) -> str | None:
        found = self._sources.get(id(value))
        return found[0] if found and found[1] == _sample(data) else None


class Arguments:
    """The named arguments of one call."""

    __slots__ = ("_codec", "_shared", "_stored", "_unused", "fingerprint", "inputs", "opaque", "summary")

    def __init__(
        self, named: Mapping[str, Any], codec: Codec, lineage: Lineage, masks: Masks | None = None
    ) -> None:
        masks = masks or Masks()
        self._codec = codec
        self._unused: dict[str, Any] | None = {}
        self._stored: dict[str, bytes] = {}
        self._shared: dict[str, Any] = {}
        self.inputs: dict[str, str] = {}
        self.opaque: dict[str, str] = {}
        kept = []
        digests = []
        for name, value in named.items():
            argument = codec.argument(value)
            self._unused[name] = argument.value
            if argument.value is value:
                self._shared[name] = value
            else:
                self._stored[name] = argument.data
            if argument.opaque:
                self.opaque[name] = argument.opaque
            if source := lineage.source(value, argument.data):
                self.inputs[name] = source
            quoted = orjson.dumps(name)
            digests.append(quoted + hashlib.sha256(masks.named.data(argument.canonical)).digest())
            kept.append(quoted + b":" + _shorten(masks.known.data(argument.data)))
        self.fingerprint = hashlib.sha256(b"".join(sorted(digests))).hexdigest()[:32]
        self.summary = b"{" + b",".join(kept) + b"}"

    def copies(self) -> dict[str, Any]:
        """Fresh ones for each attempt. A change to the flow's own objects would be missing on replay."""
        copies, self._unused = self._unused, None
        if copies is None:
            return self._shared | {name: self._codec.decode(data) for name, data in self._stored.items()}
        return copies

    def data(self, name: str) -> bytes:
        """One argument, encoded in full."""
        return self._stored.get(name) or self._codec.argument(self._shared[name]).data


def is_shortened(shown: Any) -> bool:
    """Whether a summary holds only the beginning of this argument."""
    return isinstance(shown, str) and bool(_SHORTENED.search(shown))


def _sample(data: bytes) -> int:
    """Tells an object from a later one at its address, at a cost that does not grow with its size."""
    return zlib.crc32(data[:: len(data) // _SAMPLED + 1], len(data))


def _shorten(data: bytes) -> bytes:
    if len(data) <= _MAX_KEPT:
        return data
    return orjson.dumps(f"{data[:_PREVIEW].decode(errors='ignore')}… ({len(data):,} bytes)")
