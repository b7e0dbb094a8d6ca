"""Turns a command's result, or its error, into text or one JSON document."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from kitaru_zenml.errors import KitaruError

if TYPE_CHECKING:
    from kitaru_zenml.operations.client import KitaruClient


@dataclass(frozen=True)
class Result:
    """Each form is made only if it is asked for. `data` gives one item, or a list of them."""

    data: Callable[[], Any]
    show: Callable[[], None]
    exit_code: int = 0


def client() -> KitaruClient:
    from kitaru_zenml.operations.client import KitaruClient

    return KitaruClient(dedicated=True)


def renders(command: Callable[..., Result]) -> Callable[..., None]:
    """Give a command `-o`, and the same handling of errors as every other."""

    @click.option(
        "-o",
        "--output",
        type=click.Choice(["text", "json"], case_sensitive=False),
        default="text",
        help="With json, one document goes to standard output and all else to standard error.",
    )
    @functools.wraps(command)
    def run(output: str, **options: Any) -> None:
        sys.exit((_as_json if output == "json" else _as_text)(lambda: command(**options)))

    return run


def _as_text(command: Callable[[], Result]) -> int:
    try:
        result = command()
        result.show()
    except KitaruError as error:
        from kitaru_zenml.runtime.notices import printable

        click.echo(f"Error: {printable(str(error))}", err=True)
        return 1
    return result.exit_code


def _as_json(command: Callable[[], Result]) -> int:
    context = click.get_current_context()
    name = ".".join(context.command_path.removeprefix(context.find_root().command_path).split())
    with _stdout_to_stderr():
        try:
            result = command()
            data, code = result.data(), result.exit_code
            body = {"items": data, "count": len(data)} if isinstance(data, list) else {"item": data}
        except KitaruError as error:
            body, code = {"error": {"type": type(error).__name__, "message": str(error)}}, 1
    click.echo(json.dumps({"command": name, **body}, indent=2, default=lambda moment: moment.isoformat()))
    return code


@contextlib.contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """At the level of descriptors, since the flow may start programs that print."""
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
