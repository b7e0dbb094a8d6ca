"""`kitaru artifacts`."""

from __future__ import annotations

import click

from kitaru_zenml.surfaces.cli.output import Result, renders

group = click.Group("artifacts", help="Read what an execution's checkpoints returned.")


@group.command("list")
@click.argument("exec_id", metavar="ID")
@renders
def list_(exec_id: str) -> Result:
    """List an execution's artifacts, newest first."""
    from kitaru_zenml.operations import documents
    from kitaru_zenml.surfaces.cli import reading, views

    found = reading.read(
        lambda kitaru: [documents.artifact(one) for one in kitaru.artifacts.list(exec_id)],
        exec_id,
        "artifacts",
    )
    return Result(lambda: found, lambda: views.artifacts(found))


@group.command()
@click.argument("exec_id", metavar="ID")
@click.argument("name")
@renders
def get(exec_id: str, name: str) -> Result:
    """Print an artifact, given its name or its checkpoint's."""
    from kitaru_zenml.operations import documents
    from kitaru_zenml.surfaces.cli import reading, text

    found = reading.read(
        lambda kitaru: documents.artifact_with_value(kitaru.artifacts.get(exec_id, name)),
        exec_id,
        "artifacts",
        name,
    )
    return Result(lambda: found, lambda: text.value(found["value"]))
