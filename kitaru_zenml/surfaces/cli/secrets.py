"""`kitaru secrets`."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import click

from kitaru_zenml.errors import KitaruUsageError
from kitaru_zenml.surfaces.cli.output import Result, renders

if TYPE_CHECKING:
    from kitaru_zenml.engine.secret import Secret

group = click.Group("secrets", help="Keep API keys in ZenML's secrets store.")

_HIDDEN = "********"


@group.command("set", context_settings={"ignore_unknown_options": True})
@click.argument("name")
@click.argument("assignments", nargs=-1, type=click.UNPROCESSED, metavar="--KEY=value ...")
@click.option("--private", is_flag=True, help="Let no other user of the server see it.")
@renders
def set_(name: str, assignments: tuple[str, ...], private: bool) -> Result:
    """Create a secret, or set some of its keys. `--KEY` alone asks for the value, or reads it from a pipe."""
    from kitaru_zenml.authoring.secrets import create_secret
    from kitaru_zenml.surfaces.cli import text

    if name.startswith("-"):
        raise KitaruUsageError("The secret's name comes first: kitaru secrets set NAME --KEY=value")
    secret = create_secret(name, _values(assignments), private=private)
    return Result(lambda: _item(secret), lambda: text.line(f"Secret {name} has {', '.join(secret.keys)}."))


@group.command("list")
@renders
def list_() -> Result:
    """List secrets and their keys."""
    from kitaru_zenml.authoring.secrets import list_secrets
    from kitaru_zenml.surfaces.cli import text

    found = list_secrets()

    def show() -> None:
        if not found:
            return text.line("No secrets yet. To add one: kitaru secrets set NAME --KEY=value")
        rows = [(one.name, "private" if one.private else "shared", ", ".join(one.keys)) for one in found]
        return text.table(("NAME", "ACCESS", "KEYS"), rows)

    return Result(lambda: [_item(secret) for secret in found], show)


@group.command()
@click.argument("name")
@click.option("--show-values", is_flag=True, help="Print the values, which are otherwise masked.")
@renders
def show(name: str, show_values: bool) -> Result:
    """Show a secret's keys."""
    from kitaru_zenml.authoring.secrets import get_secret
    from kitaru_zenml.surfaces.cli import text

    secret = get_secret(name)
    values = secret.values if show_values else dict.fromkeys(secret.keys, _HIDDEN)
    return Result(
        lambda: _item(secret) | {"values": values}, lambda: text.table(("KEY", "VALUE"), values.items())
    )


@group.command()
@click.argument("name")
@renders
def delete(name: str) -> Result:
    """Delete a secret."""
    from kitaru_zenml.authoring.secrets import delete_secret
    from kitaru_zenml.surfaces.cli import text

    secret = delete_secret(name)
    return Result(lambda: _item(secret), lambda: text.line(f"Secret {secret.name} is deleted."))


def _item(secret: Secret) -> dict[str, Any]:
    return {"name": secret.name, "id": secret.id, "private": secret.private, "keys": secret.keys}


def _values(words: tuple[str, ...]) -> dict[str, str]:
    """No error here repeats a word, since any of them may be a value."""
    values: dict[str, str] = {}
    pending = list(words)
    while pending:
        word = pending.pop(0)
        key, equals, value = word.removeprefix("--").partition("=")
        if not word.startswith("--") or key in values:
            raise KitaruUsageError("Give each key once, as --KEY=value. Put a value with spaces in quotes.")
        if not equals:
            value = pending.pop(0) if pending and not pending[0].startswith("--") else _ask(len(values) + 1)
        values[key] = value
    return values


def _ask(position: int) -> str:
    if sys.stdin.isatty():
        return str(click.prompt(f"Value of key {position}", hide_input=True, err=True))
    return sys.stdin.buffer.read().decode("utf-8-sig", "surrogateescape").rstrip("\r\n")
