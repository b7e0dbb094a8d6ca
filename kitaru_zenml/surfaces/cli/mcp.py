"""`kitaru mcp`."""

from __future__ import annotations

import click

ACTIONS = ("retry", "resume", "replay", "cancel", "answer")


def _actions(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> set[str]:
    choice = click.Choice(ACTIONS, case_sensitive=False)
    return {choice.convert(word.strip(), option, context) for words in given for word in words.split(",")}


@click.command()
@click.option(
    "--allow",
    metavar="ACTIONS",
    multiple=True,
    callback=_actions,
    help=f"What the assistant may do beside reading, with commas between: {', '.join(ACTIONS)}.",
)
def mcp(allow: set[str]) -> None:
    """Serve executions to a coding assistant, over standard input and output."""
    try:
        from kitaru_zenml.surfaces.mcp import server
    except ImportError as error:
        from kitaru_zenml.authoring.agents.extras import advice  # which imports ZenML

        raise click.ClickException(advice("mcp", "`kitaru mcp`", error)) from None
    server.serve(allow)
