"""One script a peer. The harness copies it into a folder of its own, as `flows.py`.

A script ends by calling `workloads.main`, and defines what its rows need:

- `run(workload)` makes the calls and gives the run's id, once everything is stored.
- `verify(run_id, workload)` reads the results back.
- `settings()` describes what the peer reports of its version and syncs.
- `pause(count)` makes so many calls, stops short of one more, and gives the run's id.
- `resume(run_id)` goes on to that call, or else `verify_pause(run_id, workload)` and the command `kitaru`.
"""

from typing import NamedTuple

from benchmarks.environments import OURS


class Peer(NamedTuple):
    name: str
    script: str
    environment: str
    # Publishes each call before the next, at about 0.1 s, so it gets fewer calls and rounds.
    is_slow: bool = False
    has_command: bool = False


KITARU = Peer("Kitaru", "kitaru_flow", OURS, has_command=True)
UPSTREAM = Peer("Upstream", "upstream_flow", "upstream", is_slow=True, has_command=True)
DBOS = Peer("DBOS", "dbos_sqlite", "dbos")
LANGGRAPH = Peer("LangGraph", "langgraph_graph", "langgraph")
LANGGRAPH_TASKS = Peer("LangGraph tasks", "langgraph_tasks", "langgraph")
ZENML = Peer("ZenML steps", "zenml_steps", "zenml", is_slow=True)
QUERY = Peer("ZenML query", "zenml_query", "zenml")
FLOOR = Peer("Floor", "floor", OURS)
