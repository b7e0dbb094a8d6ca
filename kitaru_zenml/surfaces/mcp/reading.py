"""The tools that change nothing."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, Field

from kitaru_zenml.surfaces.mcp.tools import OfExecution, Reading

if TYPE_CHECKING:
    from kitaru_zenml.operations.delegation import Delegate

_EXECUTIONS = 20


class ListExecutions(Reading):
    """List executions of flows, newest first, 20 a page. Start here to find one that failed or is waiting."""

    tool_name = "kitaru_executions_list"

    status: Literal["running", "paused", "completed", "failed", "cancelled", "crashed"] | None = None
    flow: str | None = Field(None, description="A flow's whole name.")
    page: int = Field(1, ge=1, le=1_000_000)

    def run(self, delegate: Delegate) -> Any:
        from kitaru_zenml.operations import outlines

        found = delegate.client.executions.list(
            flow=self.flow, status=self.status, limit=_EXECUTIONS, page=self.page
        )
        return {
            "executions": [outlines.listed(one) for one in found],
            "next_page": self.page + 1 if len(found) == _EXECUTIONS else None,
        }


class GetExecution(Reading, OfExecution):
    """Show one execution: its status, arguments, result or failure, open and answered gates, tokens and cost,
    and the names of its failed calls. Also the way to see how a retry, resume or replay is getting on."""

    tool_name = "kitaru_executions_get"

    def run(self, delegate: Delegate) -> Any:
        from kitaru_zenml.operations import outlines

        return outlines.execution(delegate.open(self.exec_id))


class ListCalls(Reading, OfExecution):
    """List an execution's calls in order, without their values: checkpoints, model requests, tool calls,
    gates and timers. A call's children follow it, with a greater depth."""

    tool_name = "kitaru_calls_list"

    status: (
        Literal[
            "running",
            "completed",
            "failed",
            "cancelled",
            "interrupted",
            "paused",
            "waiting",
            "answered",
            "expired",
            "reused",
        ]
        | None
    ) = None

    def run(self, delegate: Delegate) -> Any:
        from kitaru_zenml.operations import outlines

        rows = delegate.open(self.exec_id, needs_journal=True).rows
        return [outlines.row(row) for row in rows if self.status in (None, row.status)]


class GetCall(Reading, OfExecution):
    """Show one call: its arguments, each attempt with its error and traceback, its output, and for a model
    request the conversation. Of an argument over 2 kB only the beginning was recorded."""

    tool_name = "kitaru_calls_get"

    call: str | int = Field(description="Its name, such as fetch_2, or its seq from kitaru_calls_list.")

    def run(self, delegate: Delegate) -> Any:
        from kitaru_zenml.operations import outlines

        return outlines.call(delegate.open(self.exec_id, needs_journal=True), self.call)


class Logs(Reading, OfExecution):
    """Read what a flow printed, and the tracebacks of failed attempts, oldest first."""

    tool_name = "kitaru_executions_logs"

    checkpoint: str | None = Field(None, description="Only this call, and the calls that it made.")
    limit: int | None = Field(None, ge=1, description="Only the last so many entries.")

    def run(self, delegate: Delegate) -> Any:
        exec_id = delegate.open(self.exec_id).exec_id
        found = delegate.client.executions.logs(exec_id, checkpoint=self.checkpoint, limit=self.limit)
        return [vars(entry) for entry in found]


class ListArtifacts(Reading, OfExecution):
    """List the names of what an execution's calls returned, newest first."""

    tool_name = "kitaru_artifacts_list"

    def run(self, delegate: Delegate) -> Any:
        from kitaru_zenml.operations import documents

        return [documents.artifact(one) for one in delegate.open(self.exec_id).artifacts]


class GetArtifact(Reading, OfExecution):
    """Read an artifact's value as JSON. Bytes and files are described, and not shown."""

    tool_name = "kitaru_artifacts_get"

    name: str = Field(description="The artifact's name, or that of the call that made it.")

    def run(self, delegate: Delegate) -> Any:
        from kitaru_zenml.operations import documents

        exec_id = delegate.open(self.exec_id).exec_id
        return documents.artifact_with_value(delegate.client.artifacts.get(exec_id, self.name))


class _OfScope(BaseModel):
    scope: str = Field(description="A namespace, a flow's name or an execution's id.")
    scope_type: Literal["namespace", "flow", "execution"] = "namespace"


class ListScopes(Reading):
    """List the scopes of memory, where flows keep values from one execution to the next."""

    tool_name = "kitaru_memory_scopes"

    def run(self, delegate: Delegate) -> Any:
        return [asdict(one) for one in delegate.client.memories.scopes()]


class ListKeys(Reading, _OfScope):
    """List the keys in a scope of memory, newest first, without their values."""

    tool_name = "kitaru_memory_list"

    def run(self, delegate: Delegate) -> Any:
        found = delegate.client.memories.list(scope=self.scope, scope_type=self.scope_type)
        return [asdict(entry) for entry in found]


class GetValue(Reading, _OfScope):
    """Read the value of a key in memory, and which execution wrote it."""

    tool_name = "kitaru_memory_get"

    key: str
    version: int | None = Field(None, description="An earlier version, from kitaru_memory_history.")

    def run(self, delegate: Delegate) -> Any:
        entry, value = delegate.remembered(self.key, self.version, self.scope, self.scope_type)
        return asdict(entry) | {"value": value}


class ListVersions(Reading, _OfScope):
    """List the versions of a key in memory, newest first, with its deletions and without values."""

    tool_name = "kitaru_memory_history"

    key: str

    def run(self, delegate: Delegate) -> Any:
        from kitaru_zenml.operations import memories

        found = delegate.client.memories.history(self.key, scope=self.scope, scope_type=self.scope_type)
        if not found:
            raise memories.missing(self.key, None, self.scope, self.scope_type)
        return [asdict(entry) for entry in found]


class Check(Reading):
    """Run today's flow code against an execution's record, and report the first difference, such as a
    changed call or prompt. Use it after editing a flow, and before a retry or a deploy. It runs the flow's
    own body but no checkpoint or model request, changes no record, and takes seconds for each execution."""

    tool_name = "kitaru_executions_check"

    exec_id: str | None = Field(
        None, description="An id, or a prefix. Leave it out to check all paused ones."
    )

    def run(self, delegate: Delegate) -> Any:
        return [asdict(one) for one in delegate.check(self.exec_id)]


class Diff(Reading):
    """Compare two executions, such as a replay and its original: the call at which they part, each call
    that differs, and B's time, tokens and cost less A's. kitaru_calls_get has the values in full."""

    tool_name = "kitaru_executions_diff"

    a: str = Field(description="The id of the first execution, or a unique prefix of it.")
    b: str = Field(description="The same for the second.")

    def run(self, delegate: Delegate) -> Any:
        from kitaru_zenml.operations import outlines

        a, b = (delegate.open(one).exec_id for one in (self.a, self.b))
        return outlines.differences(delegate.client.executions.diff(a, b))


TOOLS: tuple[type[Reading], ...] = (
    ListExecutions,
    GetExecution,
    ListCalls,
    GetCall,
    Logs,
    ListArtifacts,
    GetArtifact,
    ListScopes,
    ListKeys,
    GetValue,
    ListVersions,
    Check,
    Diff,
)
