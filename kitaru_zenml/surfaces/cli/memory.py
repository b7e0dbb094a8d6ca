"""`kitaru memory`."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, NoReturn

import click

from kitaru_zenml.errors import KitaruNotFoundError, KitaruUsageError
from kitaru_zenml.surfaces.cli.output import Result, client, renders

if TYPE_CHECKING:
    from kitaru_zenml.runtime.memories.memory_models import MemoryEntry

group = click.Group("memory", help="Read and change what flows remember.")


def _scoped(command: Callable[..., None]) -> Callable[..., None]:
    scope = click.option("--scope", required=True, help="A namespace, a flow's name or an execution's id.")
    types = click.Choice(["namespace", "flow", "execution"])
    return scope(click.option("--scope-type", type=types, default="namespace", show_default=True)(command))


@group.command("list")
@_scoped
@renders
def list_(**where: Any) -> Result:
    """List a scope's keys, newest first."""
    return _table(client().memories.list(**where))


@group.command()
@click.argument("key")
@click.option("--version", type=int, help="An earlier version.")
@_scoped
@renders
def get(key: str, version: int | None, **where: Any) -> Result:
    """Print a key's value."""
    from kitaru_zenml.surfaces.cli import text

    found = client().memories.read(key, version=version, **where)
    if found is None:
        raise _missing(key, version, **where)
    entry, shown = found[0], found[1].view()
    return Result(lambda: asdict(entry) | {"value": shown}, lambda: text.value(shown))


# Otherwise a negative number would be taken for an option.
@group.command("set", context_settings={"ignore_unknown_options": True})
@click.argument("key")
@click.argument("value")
@_scoped
@renders
def set_(key: str, value: str, **where: Any) -> Result:
    """Add a version of a key. VALUE is JSON, or else plain text."""
    parsed = _parse(value)
    return _written("Set", client().memories.set(key, parsed, **where))


@group.command()
@click.argument("key")
@_scoped
@renders
def history(key: str, **where: Any) -> Result:
    """List a key's versions, newest first."""
    if found := client().memories.history(key, **where):
        return _table(found)
    raise _missing(key, None, **where)


@group.command()
@click.argument("key")
@_scoped
@renders
def delete(key: str, **where: Any) -> Result:
    """Mark a key as deleted. Its earlier versions stay."""
    if entry := client().memories.delete(key, **where):
        return _written("Deleted", entry)
    raise _missing(key, None, **where)


@group.command()
@renders
def scopes() -> Result:
    """List the scopes that hold a key."""
    from kitaru_zenml.surfaces.cli import text

    found = client().memories.scopes()
    rows = [(one.scope, one.scope_type, one.entry_count) for one in found]
    return Result(lambda: [asdict(one) for one in found], lambda: text.table(("Scope", "Type", "Keys"), rows))


def _parse(value: str) -> Any:
    def refuse(constant: str) -> NoReturn:
        raise ValueError(f"{constant} is not a number that JSON has")

    try:
        return json.loads(value, parse_constant=refuse)
    except (ValueError, RecursionError) as error:
        if value.lstrip().startswith(("{", "[", '"')):
            raise KitaruUsageError(
                f"VALUE begins like JSON but is malformed: {error}. For text, give it as a JSON string."
            ) from None
        return value


def _missing(key: str, version: int | None, scope: str, scope_type: str) -> KitaruNotFoundError:
    from kitaru_zenml.operations.memories import missing

    return missing(key, version, scope, scope_type)


def _written(verb: str, entry: MemoryEntry) -> Result:
    from kitaru_zenml.surfaces.cli import text

    return Result(lambda: asdict(entry), lambda: text.line(f"{verb} {entry.key} (version {entry.version})."))


def _table(entries: list[MemoryEntry]) -> Result:
    from kitaru_zenml.surfaces.cli import text

    rows = [
        (
            entry.key,
            entry.version,
            "deleted" if entry.is_deleted else entry.value_type,
            f"{entry.created_at.astimezone():%Y-%m-%d %H:%M:%S}",
            entry.execution_id or "-",
        )
        for entry in entries
    ]
    headers = ("Key", "Version", "Type", "Written", "Execution")
    return Result(lambda: [asdict(entry) for entry in entries], lambda: text.table(headers, rows))
