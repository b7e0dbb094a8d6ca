"""Turns a command's result, or its error, into text or one JSON document."""

from __future__ import annotations

import functools
import os
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TextIO

import click

from kitaru_zenml.errors import KitaruError, KitaruUsageError
from kitaru_zenml.surfaces import envelopes

if TYPE_CHECKING:
    from kitaru_zenml.operations.client import KitaruClient

_INTERRUPTED = 130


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
    except KeyboardInterrupt:
        return _INTERRUPTED
    return result.exit_code


def _as_json(command: Callable[[], Result]) -> int:
    context = click.get_current_context()
    with _take_stdout() as stdout:
        try:
            result = command()
            data, code = result.data(), result.exit_code
            body = envelopes.of(data)
        except KitaruError as error:
            body, code = _error(error), 1
        except KeyboardInterrupt:
            body, code = _error(KeyboardInterrupt("Interrupted.")), _INTERRUPTED
        click.echo(_document(context, body), stdout)
    return code


def _error(error: BaseException) -> dict[str, Any]:
    return envelopes.error(type(error).__name__, str(error))


def _document(context: click.Context, body: dict[str, Any]) -> str:
    name = ".".join(context.command_path.removeprefix(context.find_root().command_path).split())
    return envelopes.dumps({"command": name, **body})


def _take_stdout() -> TextIO:
    """By descriptor and for good: the flow's programs, threads and exit handlers may all print."""
    taken = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return taken


class Root(click.Group):
    """A command that is mistyped never gets to read its `-o json`, and must give a document all the same."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["json"] = re.search(r"(?i)(^| )(-o ?|--output[ =])json( |$)", " ".join(args))
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            if ctx.meta["json"]:
                click.echo(_document(error.ctx or ctx, _error(KitaruUsageError(error.format_message()))))
            raise
