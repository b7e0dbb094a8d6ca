"""A LangGraph node in a loop, saved to a SQLite file before the next step starts."""

import sqlite3
import uuid
from importlib.metadata import version
from typing import TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph

from benchmarks.workloads import Workload, body, measure, require, result_of

_SYNCHRONOUS = ("OFF", "NORMAL", "FULL", "EXTRA")

saver = SqliteSaver(sqlite3.connect("checkpoints.db", check_same_thread=False))


class State(TypedDict):
    index: int
    result: str


def run(workload: Workload) -> str:
    def call(state: State) -> State:
        return {"index": state["index"] + 1, "result": body(state["index"], workload.result_bytes)}

    graph = StateGraph(State).add_node("call", call).add_edge(START, "call")
    graph.add_conditional_edges("call", lambda state: "call" if state["index"] < workload.calls else END)
    thread = uuid.uuid4().hex
    config = {"configurable": {"thread_id": thread}, "recursion_limit": workload.calls + 1}
    graph.compile(checkpointer=saver).invoke({"index": 0, "result": ""}, config, durability="sync")
    return thread


def verify(thread: str, workload: Workload) -> str:
    saved = saver.list({"configurable": {"thread_id": thread}})
    results = {one.checkpoint["channel_values"].get("result") for one in saved}
    expected = {result_of(index, workload.result_bytes) for index in range(workload.calls)}
    require(expected <= results, "a result is missing from the checkpoints")
    [mode] = saver.conn.execute("PRAGMA journal_mode").fetchone()
    [level] = saver.conn.execute("PRAGMA synchronous").fetchone()
    return (
        f'langgraph {version("langgraph")}, SqliteSaver, durability="sync", '
        f"journal_mode={mode}, synchronous={_SYNCHRONOUS[level]}"
    )


if __name__ == "__main__":
    measure(run, verify)
