"""Keeps a store's failure from passing for a fault of the value that was being stored or read."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kitaru_zenml.backend.stores.objects import Objects
from kitaru_zenml.engine import failures, scopes
from kitaru_zenml.engine.signals import Halted
from kitaru_zenml.errors import KitaruBackendError


class HaltingObjects(Objects):
    """Stops the worker. A flow that could catch the error would take its call for failed, for good."""

    def save(self, value: Any) -> Any:
        with self._halting():
            return super().save(value)

    def digest(self, value: Any) -> str:
        with self._halting():
            return super().digest(value)

    def load(self, reference: Any) -> Any:
        with self._halting():
            return super().load(reference)

    @contextmanager
    def _halting(self) -> Iterator[None]:
        flows_own = {id(link) for link in failures.chain(sys.exception())}
        try:
            yield
        except Exception as error:
            links = (link for link in failures.chain(error) if id(link) not in flows_own)
            fault, scope = next(filter(_is_the_stores, links), None), scopes.active.get()
            if fault is None or scope is None:
                raise
            message = f"The store of the journal at {self._files.uri} failed: {fault!r}"
            scope.execution.stop(Halted(KitaruBackendError(message)))


def _is_the_stores(error: BaseException) -> bool:
    """A file that is missing is damage, which no wait mends. s3fs lets some of botocore's errors through."""
    is_io = isinstance(error, OSError) and not isinstance(error, FileNotFoundError)
    return is_io or type(error).__module__ == "botocore.exceptions"
