"""Blanks run metadata, which ZenML only unlinks. It has no API for that, so a server's rows stay."""

from __future__ import annotations

import json
from typing import Any
from uuid import UUID

from kitaru_zenml.backend.connection import client

_OF_RUN = """
    SELECT run_metadata_id FROM run_metadata_resource WHERE resource_id IN (
        SELECT :run
        UNION SELECT id FROM step_run WHERE pipeline_run_id = :run
        UNION SELECT id FROM run_wait_condition WHERE run_id = :run
    )
"""
# Not DELETE, whose cascade has no index: it would read every link for each row, with the database locked.
_BLANK = """
    UPDATE run_metadata SET key = '', value = 'null' WHERE id IN (
        SELECT value FROM json_each(:rows) EXCEPT SELECT run_metadata_id FROM run_metadata_resource
    )
"""


def of_run(run: UUID) -> list[str]:
    """The rows of a run, its steps and its gates. Once the run is gone, nothing tells whose they were."""
    return _on_sqlite(_OF_RUN, run=run.hex)


def blank(rows: list[str]) -> None:
    """But for those that are still linked: a cached step shares the rows of its original."""
    _on_sqlite(_BLANK, rows=json.dumps(rows))


def _on_sqlite(statement: str, **values: str) -> list[str]:
    store: Any = client().zen_store
    if not store.url.startswith("sqlite:"):
        return []
    with store.engine.begin() as connection:
        result = connection.exec_driver_sql(statement, values)
        return list(result.scalars()) if result.returns_rows else []
