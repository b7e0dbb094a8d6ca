"""The part of opening ZenML that depends on no configuration, and takes most of the time."""

from __future__ import annotations

import importlib

_MODULES = (
    "sqlalchemy.dialects.sqlite",
    "zenml.zen_stores.sql_zen_store",
    "zenml.orchestrators.local.local_orchestrator",
)


def import_ahead() -> None:
    for name in _MODULES:
        importlib.import_module(name)
    importlib.import_module("sqlalchemy.orm").configure_mappers()
