"""Names the extra that would install a missing framework."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str, what: str) -> Iterator[None]:
    """Wrap the imports that fail without the extra."""
    try:
        yield
    except ImportError as error:
        raise ImportError(advice(extra, what, error), name=error.name) from error


def advice(extra: str, what: str, error: ImportError) -> str:
    return (
        f"{what} needs the `{extra}` extra of kitaru-zenml. In its source folder, run "
        f"`pip install '.[{extra}]'` or `uv sync --extra {extra}`. ({error})"
    )
