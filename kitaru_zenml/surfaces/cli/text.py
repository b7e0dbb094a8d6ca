"""Tables and fields for a terminal. Whatever comes from a user, a model or a tool stays text."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import click
from rich.cells import cell_len

from kitaru_zenml.runtime.notices import one_line, printable

_COLOURS = {
    "completed": "green",
    "running": "cyan",
    "paused": "yellow",
    "interrupted": "yellow",
    "failed": "red",
    "crashed": "red",
}


def line(text: str = "") -> None:
    click.echo(printable(text))


def brief(value: Any, limit: int = 70) -> str:
    text = " ".join((value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)).split())
    return text if len(text) <= limit else text[: limit - 1] + "…"


def value(shown: Any) -> None:
    line(shown if isinstance(shown, str) else json.dumps(shown, indent=2, ensure_ascii=False))


def table(headers: Sequence[str] | None, rows: Iterable[Sequence[object]]) -> None:
    """Columns are never cut or wrapped, so that an id can be copied and a row can be searched."""
    cells = [[one_line("" if cell is None else str(cell)) for cell in row] for row in rows]
    if headers:  # without the columns that are empty throughout
        columns = [column for column in zip(headers, *cells, strict=True) if any(column[1:])]
        cells = [list(row) for row in zip(*columns, strict=True)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for number, row in enumerate(cells):
        bold = True if headers and number == 0 else None
        padded = (
            (cell and click.style(cell, fg=_COLOURS.get(cell), bold=bold)) + " " * (width - cell_len(cell))
            for cell, width in zip(row, [*widths[:-1], 0], strict=True)
        )
        click.echo("  ".join(padded).rstrip())


def fields(named: Mapping[str, object]) -> None:
    table(None, [(name, shown) for name, shown in named.items() if shown is not None])
