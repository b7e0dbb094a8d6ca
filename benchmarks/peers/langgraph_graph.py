"""A LangGraph node in a loop, saved to a SQLite file before the next step starts."""

import asyncio
import sqlite3
import uuid
from functools import cache
from typing import Annotated, Any, TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, Send, interrupt

from benchmarks.workloads import (
    Workload,
    body,
    main,
    mark,
    new_body,
    require,
    require_results,
    sqlite_settings,
)

DATABASE = "checkpoints.db"
saver = SqliteSaver(sqlite3.connect(DATABASE, check_same_thread=False))


class State(TypedDict):
    """It holds only the last result, so that no checkpoint stores an earlier one again."""

    count: int
    index: int
    result: Annotated[Any, lambda _, new: new]


def call(state: State) -> dict[str, Any]:
    return {"index": state["index"] + 1, "result": body(state["index"])}


async def async_call(state: State) -> dict[str, Any]:
    return call(state)


def gate(state: State) -> None:
    interrupt("Go on?")
    new_body(state["count"], state["result"])


def in_a_loop(node: Any, then: str = END) -> StateGraph:
    graph = StateGraph(State).add_node("call", node).add_edge(START, "call")
    return graph.add_conditional_edges(
        "call", lambda state: "call" if state["index"] < state["count"] else then
    )


def fan_out() -> StateGraph:
    graph = StateGraph(State).add_node("first", call).add_edge(START, "first")
    graph.add_node("branch", lambda index: {"result": body(index)})
    graph.add_node("last", lambda state: {"result": body(state["count"] - 1)}).add_edge("branch", "last")
    return graph.add_conditional_edges(
        "first", lambda state: [Send("branch", index) for index in range(1, state["count"] - 1)]
    )


@cache
def compiled(shape: str) -> Any:
    if shape == "gated":
        return in_a_loop(call, "gate").add_node("gate", gate).compile(checkpointer=saver)
    return (fan_out() if shape == "fan-out" else in_a_loop(call)).compile(checkpointer=saver)


def on(thread: str) -> dict[str, Any]:
    return {"configurable": {"thread_id": thread}, "recursion_limit": 100_000}


async def run_async(state: dict[str, int], thread: str) -> None:
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

    async with AsyncSqliteSaver.from_conn_string(DATABASE) as async_saver:
        graph = in_a_loop(async_call).compile(checkpointer=async_saver)
        await graph.ainvoke(state, on(thread), durability="sync")
        [[level]] = await async_saver.conn.execute_fetchall("PRAGMA synchronous")
        require(level >= 2, "SQLite does not sync every commit")


def run(workload: Workload) -> str:
    state, thread = {"count": workload.calls, "index": 0}, uuid.uuid4().hex
    if workload.shape == "async":
        asyncio.run(run_async(state, thread))
    else:
        compiled(workload.shape).invoke(state, on(thread), durability="sync")
    return thread


def pause(count: int) -> str:
    return run(Workload(count, shape="gated"))


def resume(thread: str) -> None:
    graph = compiled("gated")
    mark("replaying")
    graph.invoke(Command(resume=True), on(thread), durability="sync")


def verify(thread: str, workload: Workload) -> None:
    writes = (write for saved in saver.list(on(thread)) for write in saved.pending_writes)
    require_results((value for _, channel, value in writes if channel == "result"), workload)


def settings() -> str:
    from importlib.metadata import version

    sqlite = sqlite_settings(saver.conn.execute)
    return f'langgraph {version("langgraph")}, durability="sync", on SQLite with {sqlite}'


if __name__ == "__main__":
    main()
