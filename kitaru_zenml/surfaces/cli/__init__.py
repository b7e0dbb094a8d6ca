"""The `kitaru` command. Nothing here imports ZenML until a command needs it, so help is quick."""

import click

from kitaru_zenml.engine import collector
from kitaru_zenml.surfaces.cli import (
    artifacts,
    executions,
    login,
    mcp,
    memory,
    project,
    secrets,
    server,
    stacks,
)
from kitaru_zenml.surfaces.cli.output import Root


@click.group(cls=Root, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="kitaru-zenml")
def main() -> None:
    """Durable execution for AI agents, on ZenML."""
    collector.claim_process()


for command in (
    project.init,
    project.status,
    login.login,
    login.logout,
    server.serve,
    mcp.mcp,
    executions.group,
    artifacts.group,
    memory.group,
    secrets.group,
    stacks.group,
):
    main.add_command(command)
