"""ZenML's init hook: has our integration defined as soon as its base class is.

ZenML finds integrations only in its own folder, and runs the hook before any of it can be imported.
This file is part of every `import zenml`, so it imports nothing more.
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

_BASE = "zenml.integrations.integration"


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == _BASE else None
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def exec_module(module: ModuleType) -> None:
                execute(module)
                importlib.import_module("kitaru_zenml.backend.plugin.integration")

            spec.loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec


def install() -> None:
    # It stays, since taking a finder away makes an import on another thread skip the next one.
    sys.meta_path.insert(0, _Finder())
