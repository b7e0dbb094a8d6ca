"""LangGraph's functional API, which replays finished tasks as a flow replays checkpoints.

It is a peer for resuming only. Even with durability="sync", a task's result is written in the background,
and the entrypoint goes on without waiting for that.
"""

import sqlite3
import uuid
from typing import Any

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.func import entrypoint, task
from langgraph.types import Command, interrupt

from benchmarks.workloads import body, main, mark, new_body

call, new_call = task(body), task(new_body)


@entrypoint(checkpointer=SqliteSaver(sqlite3.connect("checkpoints.db", check_same_thread=False)))
def gated(count: int) -> None:
    for index in range(count):
        last = call(index).result()
    interrupt("Go on?")
    new_call(count, last).result()


def invoke(given: Any, thread: str) -> str:
    gated.invoke(given, {"configurable": {"thread_id": thread}}, durability="sync")
    return thread


def pause(count: int) -> str:
    return invoke(count, uuid.uuid4().hex)


def resume(thread: str) -> None:
    mark("replaying")
    invoke(Command(resume=True), thread)


if __name__ == "__main__":
    main()
