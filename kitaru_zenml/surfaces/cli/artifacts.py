"""`kitaru artifacts`."""

from __future__ import annotations

import click

from kitaru_zenml.surfaces.cli.output import Result, client, renders

group = click.Group("artifacts", help="Read what an execution's checkpoints returned.")


@group.command("list")
@click.argument("exec_id", metavar="ID")
@renders
def list_(exec_id: str) -> Result:
    """List an execution's artifacts, newest first."""
    from kitaru_zenml.operations import documents
    from kitaru_zenml.surfaces.cli import views

    found = client().artifacts.list(exec_id)
    return Result(lambda: [documents.artifact(one) for one in found], lambda: views.artifacts(found))


@group.command()
@click.argument("exec_id", metavar="ID")
@click.argument("name")
@renders
def get(exec_id: str, name: str) -> Result:
    """Print an artifact, given its name or its checkpoint's."""
    from kitaru_zenml.operations import documents
    from kitaru_zenml.surfaces.cli import text

    found = client().artifacts.get(exec_id, name)
    return Result(
        lambda: documents.artifact(found) | {"value": found.view()}, lambda: text.value(found.view())
    )
