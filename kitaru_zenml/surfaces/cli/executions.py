"""`kitaru executions`."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from kitaru_zenml.engine.status import ExecutionStatus
from kitaru_zenml.errors import KitaruUsageError
from kitaru_zenml.surfaces import envelopes
from kitaru_zenml.surfaces.cli.output import Result, client, renders

if TYPE_CHECKING:
    from kitaru_zenml.operations.models import Execution

group = click.Group("executions", help="Inspect and steer executions. An ID may be a unique prefix.")

_ID = click.argument("exec_id", metavar="ID")
_DETACH = click.option("--detach", is_flag=True, help="Run the flow in the background, and return at once.")
_DRY_RUN = click.option("--dry-run", is_flag=True, help="Show what would be deleted, and change nothing.")


@group.command("list")
@click.option("--status", metavar="STATUS", help=f"One of {', '.join(ExecutionStatus)}.")
@click.option("--flow", help="Only the executions of this flow.")
@click.option("--limit", "--size", "limit", type=int, default=20, show_default=True, help="How many to show.")
@click.option("--page", type=int, default=1, help="Which page of that size.")
@renders
def list_(status: str | None, flow: str | None, limit: int, page: int) -> Result:
    """List executions, newest first."""
    from kitaru_zenml.operations import documents
    from kitaru_zenml.surfaces.cli import reading, views

    query: dict[str, Any] = {"flow": flow, "status": status, "limit": limit, "page": page}
    found = reading.read(
        lambda kitaru: [documents.summary(one) for one in kitaru.executions.list(**query)], **query
    )
    next_page = page + 1 if len(found) == limit else None
    return Result(lambda: found, lambda: views.executions(found, next_page))


@group.command()
@_ID
@renders
def get(exec_id: str) -> Result:
    """Show an execution: its calls, and its result, failure or open gate."""
    from kitaru_zenml.operations import documents
    from kitaru_zenml.surfaces.cli import reading, views

    execution = reading.read(lambda kitaru: documents.detail(kitaru.executions.get(exec_id)), exec_id)
    return Result(lambda: execution, lambda: views.execution(execution))


@group.command()
@_ID
@click.option("--checkpoint", metavar="NAME", help="Only this call, and the calls that it made.")
@click.option("--follow", "-f", is_flag=True, help="Go on until the execution no longer runs.")
@click.option("--limit", type=int, help="Only the last so many entries.")
@renders
def logs(exec_id: str, checkpoint: str | None, follow: bool, limit: int | None) -> Result:
    """Show what the flow and its checkpoints printed, and their errors."""
    from kitaru_zenml.surfaces.cli import reading, views

    if follow and limit:
        raise KitaruUsageError("Give either --follow or --limit.")
    query: dict[str, Any] = {"checkpoint": checkpoint, "limit": limit}
    entries = (
        (
            envelopes.plain(vars(one))
            for one in client().executions.follow_logs(exec_id, checkpoint=checkpoint)
        )
        if follow
        else reading.read(
            lambda kitaru: [vars(one) for one in kitaru.executions.logs(exec_id, **query)],
            exec_id,
            "logs",
            **query,
        )
    )
    return Result(lambda: list(entries), lambda: views.logs(entries))


@group.command()
@click.argument("a")
@click.argument("b")
@click.option("--all", "in_full", is_flag=True, help="Show every call, however many there are.")
@renders
def diff(a: str, b: str, in_full: bool) -> Result:
    """Show where two executions part, and how their values, time, tokens and cost differ."""
    from kitaru_zenml.surfaces.cli import diffs

    found = client().executions.diff(a, b)
    return Result(found.document, lambda: diffs.show(found, in_full=in_full))


@group.command()
@click.argument("exec_id", metavar="[ID]", required=False)
@click.option("--paused", is_flag=True, help="Check every paused execution.")
@renders
def check(exec_id: str | None, paused: bool) -> Result:
    """Run today's flow code against the record, and change nothing. Exits 1 if they differ."""
    from kitaru_zenml.surfaces.cli import views

    if paused == (exec_id is not None):
        raise KitaruUsageError("Give either an execution's ID or --paused.")
    executions = client().executions
    found = executions.check_paused() if exec_id is None else [executions.check(exec_id)]
    return Result(
        lambda: list(map(asdict, found)) if paused else asdict(found[0]),
        lambda: views.checks(found, paused),
        int(not all(one.passed for one in found)),
    )


@group.command()
@_ID
@click.option("--file", metavar="PATH", help="By default, the flow's name and the ID, in this folder.")
@click.option("--force", is_flag=True, help="Replace another file of that name.")
@renders
def export(exec_id: str, file: str | None, force: bool) -> Result:
    """Write an execution as one file, for `kitaru.testing.replay`."""
    from kitaru_zenml.surfaces.cli import views

    done = client().executions.export(exec_id, file, force=force)
    return Result(lambda: asdict(done), lambda: views.exported(done))


@group.command("input")
@_ID
@click.option("--value", metavar="JSON", help="The answer.")
@click.option("--wait", metavar="NAME", help="The gate. Needed once the execution has more than one.")
@click.option("--no-resume", is_flag=True, help="Record the answer, and leave the execution paused.")
@click.option("--abort", is_flag=True, help="Give no answer, and cancel the execution.")
@_DETACH
@renders
def input_(
    exec_id: str, value: str | None, wait: str | None, no_resume: bool, abort: bool, detach: bool
) -> Result:
    """Answer the open gate, and resume."""
    if abort == (value is not None) or (abort and no_resume):
        raise KitaruUsageError("Give either --value JSON or --abort. --no-resume goes with --value.")
    if value is None:
        return _outcome(client().executions.abort_wait(exec_id, wait=wait, detach=detach))
    answer = _json(value, "--value")
    return _outcome(
        client().executions.input(exec_id, value=answer, wait=wait, resume=not no_resume, detach=detach)
    )


@group.command()
@_ID
@_DETACH
@renders
def resume(exec_id: str, detach: bool) -> Result:
    """Go on with a paused or crashed execution."""
    return _outcome(client().executions.resume(exec_id, detach=detach))


@group.command()
@_ID
@_DETACH
@renders
def retry(exec_id: str, detach: bool) -> Result:
    """Go on with a failed or crashed execution. Finished calls do not run again."""
    return _outcome(client().executions.retry(exec_id, detach=detach))


@group.command()
@_ID
@click.option("--from", "from_", metavar="CHECKPOINT", required=True, help="The first call to run again.")
@click.option("--args", metavar="JSON", default="{}", help="Flow arguments to change.")
@click.option(
    "--overrides", metavar="JSON", default="{}", help='Results to replace: {"checkpoint.NAME": ...}.'
)
@_DETACH
@renders
def replay(exec_id: str, from_: str, args: str, overrides: str, detach: bool) -> Result:
    """Make a new execution that reuses what came before a call, and runs the rest."""
    changes = {"args": _json(args, "--args"), "overrides": _json(overrides, "--overrides")}
    return _outcome(client().executions.replay(exec_id, from_=from_, detach=detach, **changes))


@group.command()
@_ID
@_DETACH
@renders
def cancel(exec_id: str, detach: bool) -> Result:
    """Stop an execution at its next checkpoint. Its `finally` blocks run."""
    return _outcome(client().executions.cancel(exec_id, detach=detach))


@group.command()
@_ID
@_DRY_RUN
@click.option("--force", is_flag=True, help="Even if its journal is damaged, or is not on this machine.")
@renders
def delete(exec_id: str, dry_run: bool, force: bool) -> Result:
    """Delete an execution that has ended, with its journal and artifacts."""
    from kitaru_zenml.surfaces.cli import views

    done = client().executions.delete(exec_id, dry_run=dry_run, force=force)
    return Result(lambda: vars(done), lambda: views.deletion(done))


@group.command()
@click.option(
    "--older-than", metavar="AGE", required=True, help="The time since it ended: 90m, 12h, 30d, 2w."
)
@click.option("--flow", help="Only the executions of this flow.")
@click.option("--status", metavar="STATUS", help="One of completed, failed, cancelled.")
@_DRY_RUN
@renders
def prune(older_than: str, flow: str | None, status: str | None, dry_run: bool) -> Result:
    """Delete the executions that ended long enough ago."""
    from kitaru_zenml.surfaces.cli import views

    found = client().executions.prune(older_than=older_than, flow=flow, status=status, dry_run=dry_run)
    has_errors = any(one.error for one in found)
    return Result(lambda: [vars(one) for one in found], lambda: views.pruned(found, dry_run), int(has_errors))


def _json(text: str, option: str) -> Any:
    from kitaru_zenml.runtime.typed_json import parse

    return parse(text, option)


def _outcome(execution: Execution) -> Result:
    from kitaru_zenml.operations import documents
    from kitaru_zenml.surfaces.cli import views

    def show() -> None:
        views.outcome(envelopes.plain(documents.summary(execution) | {"result": execution.result_view}))

    failed = execution.status in (ExecutionStatus.FAILED, ExecutionStatus.CRASHED)
    return Result(lambda: documents.detail(execution), show, int(failed))
