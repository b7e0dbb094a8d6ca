"""The tools that run a flow. Each exists only if the user has allowed it by name."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, Any

from mcp import types
from pydantic import Field

from kitaru_zenml.surfaces.mcp.tools import OfExecution, Tool

if TYPE_CHECKING:
    from kitaru_zenml.operations.delegation import Delegate
    from kitaru_zenml.operations.models import Execution


class Acting(Tool, OfExecution):
    # A flow's effects may be anything.
    hints = types.ToolAnnotations(
        read_only_hint=False, destructive_hint=True, idempotent_hint=False, open_world_hint=True
    )

    @abstractmethod
    def act(self, delegate: Delegate, exec_id: str) -> Execution: ...

    def run(self, delegate: Delegate) -> Any:
        execution = self.act(delegate, delegate.open(self.exec_id, needs_journal=True).exec_id)
        return {
            "exec_id": execution.exec_id,
            "status": execution.status,
            "next": "It goes on in the background. kitaru_executions_get shows how it ends.",
        }


class Retry(Acting):
    """Go on with a failed or crashed execution, with today's code. Only the calls behind its failure, and
    those that it never reached, run, with their real effects. Fix the cause first."""

    tool_name = "kitaru_executions_retry"

    def act(self, delegate: Delegate, exec_id: str) -> Execution:
        return delegate.client.executions.retry(exec_id, detach=True)


class Resume(Acting):
    """Go on with a crashed execution, or a paused one whose answer has come, or whose timer or deadline has
    passed. It cannot pass a gate that still takes an answer."""

    tool_name = "kitaru_executions_resume"

    def act(self, delegate: Delegate, exec_id: str) -> Execution:
        return delegate.client.executions.resume(exec_id, detach=True)


class Replay(Acting):
    """Make a new execution that reuses the results before a call, and runs that call and all after it again,
    repeating their real effects. For a failure, a retry repeats less. Unless the user has allowed answering
    gates, it takes no args or overrides, and cannot start later than the first gate, which is asked again."""

    tool_name = "kitaru_executions_replay"

    from_call: str = Field(description="The name of the first call, gate or timer to run again.")
    args: dict[str, Any] = Field({}, description="Flow arguments to change.")
    overrides: dict[str, Any] = Field({}, description='Results to replace: {"checkpoint.NAME": value}.')

    def act(self, delegate: Delegate, exec_id: str) -> Execution:
        return delegate.replay(exec_id, self.from_call, self.args, self.overrides)


class Cancel(Acting):
    """Stop a running, paused or crashed execution for good. Its open gate closes, and its clean-up runs."""

    tool_name = "kitaru_executions_cancel"

    def act(self, delegate: Delegate, exec_id: str) -> Execution:
        return delegate.client.executions.cancel(exec_id, detach=True)


class Answer(Acting):
    """Answer an execution's open gate, and resume it. A gate asks a person for a decision: give only an
    answer that the user has asked you to give. It is recorded as given through MCP, and cannot be undone."""

    tool_name = "kitaru_executions_input"

    wait: str = Field(description="The gate's name: pending_wait.name in kitaru_executions_get.")
    value: Any = Field(description="The answer, as a JSON value that fits pending_wait.schema.")

    def act(self, delegate: Delegate, exec_id: str) -> Execution:
        return delegate.answer(exec_id, self.wait, self.value)


TOOLS: dict[str, type[Acting]] = {
    "retry": Retry,
    "resume": Resume,
    "replay": Replay,
    "cancel": Cancel,
    "answer": Answer,
}
