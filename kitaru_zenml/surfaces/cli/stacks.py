"""`kitaru stack`."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from kitaru_zenml.errors import KitaruUsageError
from kitaru_zenml.surfaces.cli.output import Result, renders

if TYPE_CHECKING:
    from kitaru_zenml.operations.stacks import StackInfo

group = click.Group("stack", help="Choose where flows run.")


@group.command("list")
@renders
def list_() -> Result:
    """List stacks."""
    from kitaru_zenml.operations.stacks import list_stacks
    from kitaru_zenml.surfaces.cli import text

    found = list_stacks()
    rows = [(one.name, one.type, "yes" if one.is_active else None) for one in found]
    return Result(
        lambda: [asdict(one) for one in found], lambda: text.table(("NAME", "TYPE", "ACTIVE"), rows)
    )


@group.command()
@renders
def current() -> Result:
    """Show the stack that flows run on."""
    from kitaru_zenml.operations.stacks import current_stack

    stack = current_stack()
    return _said(stack, stack.name)


@group.command()
@click.argument("name", required=False)
@renders
def show(name: str | None) -> Result:
    """Show the components of a stack, by default the current one."""
    from kitaru_zenml.operations.stacks import show_stack
    from kitaru_zenml.surfaces.cli import text

    stack, components = show_stack(name)
    return Result(
        lambda: asdict(stack) | {"components": components},
        lambda: text.table(
            ("COMPONENT", "NAME", "FLAVOR", "LOCATION"), ([*one.values()] for one in components)
        ),
    )


@group.command()
@click.argument("name")
@renders
def use(name: str) -> Result:
    """Run flows on this stack from now on."""
    from kitaru_zenml.operations.stacks import use_stack

    stack = use_stack(name)
    state = "active" if stack.is_active else "saved as active, but an environment variable names another"
    return _said(stack, f"Stack {stack.name} is {state}.")


@group.command()
@click.argument("name", required=False)
@click.option("-f", "--file", help="A spec in YAML, whose keys are these options. The options win.")
@click.option("--type", help="local (the default), kubernetes, vertex, sagemaker or azureml.")
@click.option("--artifact-store", help="s3://, gs:// or az:// and a path. For a local stack, also a folder.")
@click.option("--container-registry", help="Where images are pushed.")
@click.option(
    "--cluster", help="Kubernetes: a kubeconfig context or, with --credentials, the cloud's cluster."
)
@click.option("--namespace", help="Kubernetes: where jobs run.")
@click.option("--region", help="Vertex and SageMaker, and AWS credentials.")
@click.option("--execution-role", help="SageMaker: the ARN of the jobs' role.")
@click.option("--subscription-id", help="AzureML.")
@click.option("--resource-group", help="AzureML.")
@click.option("--workspace", help="AzureML.")
@click.option("--credentials", help="connector:NAME, or keys to keep in a new service connector.")
@click.option("--gate-timeout", type=float, help="Seconds that a gate with no timeout of its own waits.")
@click.option("--extra", multiple=True, metavar="COMPONENT.SETTING=VALUE", help="Any other ZenML setting.")
@click.option("--activate/--no-activate", default=True, help="Whether to make it the active stack.")
@click.option("--verify/--no-verify", default=True, help="Whether to try its credentials, store and cluster.")
@renders
def create(name: str | None, extra: tuple[str, ...], **options: Any) -> Result:
    """Create a stack."""
    from kitaru_zenml.operations.stacks import create_stack

    stack = create_stack(name, extra=_nested(extra), **options)
    return _said(stack, f"Stack {stack.name} is created{' and active' if stack.is_active else ''}.")


@group.command()
@click.argument("name")
@click.option("--recursive", is_flag=True, help="Also delete the components that nothing else needs.")
@click.option("--force", is_flag=True, help="Although it is active, or has unfinished executions.")
@renders
def delete(name: str, recursive: bool, force: bool) -> Result:
    """Delete a stack. No file, bucket or cluster is touched."""
    from kitaru_zenml.operations.stacks import delete_stack

    stack = delete_stack(name, recursive=recursive, force=force)
    return _said(stack, f"Stack {stack.name} is deleted.")


def _said(stack: StackInfo, message: str) -> Result:
    from kitaru_zenml.surfaces.cli import text

    return Result(lambda: asdict(stack), lambda: text.line(message))


def _nested(assignments: tuple[str, ...]) -> dict[str, Any]:
    """A value is JSON if it can be read as that, and otherwise text."""
    extra: dict[str, Any] = {}
    for assignment in assignments:
        path, equals, value = assignment.partition("=")
        *parents, key = path.split(".")
        level = extra
        for parent in parents:
            level = level.setdefault(parent, {}) if isinstance(level, dict) else level
        if not (equals and parents and isinstance(level, dict)):
            raise KitaruUsageError("Write --extra COMPONENT.SETTING=VALUE, and give each setting once.")
        level[key] = value
        with suppress(ValueError):
            level[key] = json.loads(value)
    return extra
