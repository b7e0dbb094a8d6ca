"""A worker with nothing behind it but a journal."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from kitaru_zenml.engine import gates
from kitaru_zenml.engine.execution import Execution
from kitaru_zenml.engine.flows import Ending, run_flow
from kitaru_zenml.engine.history import History
from kitaru_zenml.engine.host import Reply
from kitaru_zenml.engine.journal import Journal, Writer
from kitaru_zenml.engine.values import Codec
from kitaru_zenml.runtime.launching.programs import Program
from kitaru_zenml.runtime.workers.passes import Body, Passes


class MemoryCache(dict[str, bytes]):
    def put(self, key: str, data: bytes) -> None:
        self[key] = data


@dataclass
class Runner:
    """One execution. Each `work` is a new worker, which knows only what the journal holds."""

    exec_id: str
    # It holds a "start" record at least.
    journal: Journal
    codec: Codec
    clock: Callable[[], float] = time.time
    cache: MemoryCache = field(default_factory=MemoryCache)
    # By the condition that each closes.
    replies: dict[str, Reply] = field(default_factory=dict)
    # Is given each pass's execution before the flow begins.
    prepare: Callable[[Execution], None] = lambda execution: None

    @property
    def history(self) -> History:
        return History(self.journal.read())

    def work(self, program: Program) -> Ending:
        """Take the execution to its next end, with the flow's retries. A divergence is raised."""
        with self.journal.own() as writer:
            history = History(writer.records)
            passes = Passes(program, history, self.codec)
            return passes.run(writer, lambda body: self.run_once(writer, history, body))

    def run_once(self, writer: Writer, history: History, body: Body) -> Ending:
        """One pass of the flow. A gate at which it pauses is asked."""
        execution = Execution(
            self.exec_id,
            writer,
            history,
            self.codec,
            replies=lambda asked: self.replies.get(asked.fields["condition"]),
            cache=self.cache,
            clock=self.clock,
        )
        self.prepare(execution)
        ending = run_flow(execution, body)
        gate = ending.waiting
        if gate and gate.kind == "gate" and not gate.asked:
            execution.record("asked", gates.asking(gate, self.clock()))
        return ending
