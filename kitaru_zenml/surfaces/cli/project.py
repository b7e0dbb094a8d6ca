"""`kitaru init` and `kitaru status`."""

from __future__ import annotations

import dataclasses
from pathlib import Path

import click

from kitaru_zenml.surfaces.cli.output import Result, client, renders


@click.command()
@click.argument("path", type=click.Path(exists=True, file_okay=False, path_type=Path), default=".")
@renders
def init(path: Path) -> Result:
    """Make a folder the root of a project. Flows also run without one."""
    from kitaru_zenml.surfaces.cli import text

    created, root = client().init(path), path.resolve()
    message = f"{root} is {'now' if created else 'already'} the root of a project."
    return Result(lambda: {"project_root": str(root), "created": created}, lambda: text.line(message))


@click.command()
@renders
def status() -> Result:
    """Show the store, project and stack in use, and the local server."""
    from importlib.metadata import version

    from kitaru_zenml.runtime import local_server
    from kitaru_zenml.surfaces.cli import text

    item = {"version": version("kitaru-zenml"), **dataclasses.asdict(client().status())}
    item["server"] = server.url if (server := local_server.running()) else None
    labelled = {name.replace("_", " ").capitalize().replace("Zenml", "ZenML"): item[name] for name in item}
    labelled["Server"] = (
        item["server"] or "not running; `kitaru login` starts the dashboard and the supervisor"
    )
    return Result(lambda: item, lambda: text.fields(labelled))
