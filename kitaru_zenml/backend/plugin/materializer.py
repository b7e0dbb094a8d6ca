"""Lets ZenML load a result that its own materializers would change, such as a tuple inside a dict."""

from __future__ import annotations

import os
from typing import Any, ClassVar

import orjson
from zenml.materializers.base_materializer import BaseMaterializer

from kitaru_zenml.backend.stores.objects import Objects, copy_objects
from kitaru_zenml.backend.stores.storage import StoreFiles
from kitaru_zenml.engine.journal import Files
from kitaru_zenml.engine.values import Codec, Modules, view

VALUE = "value.json"
# The same value for people, which ZenML's dashboard shows.
VIEW = "data.json"
_ORIGIN = "origin.json"


def write(data: bytes, source: Files, target: Files, origin: dict[str, Any]) -> None:
    """Lay an encoded value out as an artifact. `origin` says where its classes are found."""
    copy_objects(data, source, target)
    target.write(VALUE, data)
    target.write(VIEW, orjson.dumps(view(data)))
    target.write(_ORIGIN, orjson.dumps(origin))


def allows_pickle() -> bool:
    return os.environ.get("KITARU_ALLOW_PICKLE", "").lower() in ("1", "true")


class KitaruMaterializer(BaseMaterializer):
    """Reads what the publisher wrote. Artifacts name this class, so its path is part of the stored format."""

    SKIP_REGISTRATION: ClassVar[bool] = True
    ASSOCIATED_TYPES: ClassVar[tuple[type[Any], ...]] = (object,)

    def load(self, data_type: type[Any]) -> Any:
        files = StoreFiles(self.artifact_store, self.uri)
        modules = Modules(**orjson.loads(files.read(_ORIGIN)))
        objects = Objects(self.artifact_store, files, modules, allows_pickle())
        return Codec(modules, objects).decode(files.read(VALUE))
