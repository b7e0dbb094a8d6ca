"""The work that every peer does, and how a peer's process times and checks it.

A cold script imports this file, so it imports little.
"""

import hashlib
import itertools
import json
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

MARKS = "marks.log"
_SAMPLE = 10
_spans: list[tuple[float, float]] = []


class Workload(NamedTuple):
    """Calls, each with a result of its own. In a fan-out, all but the first and last run side by side."""

    calls: int
    result_bytes: int = 1000
    shape: str = "sequence"  # or "async", or "fan-out"
    as_model: bool = False
    body_seconds: float = 0
    # The same models, as dicts and lists.
    as_rows: bool = False


def result_of(index: int, size: int) -> str:
    return hashlib.shake_128(str(index).encode()).hexdigest(size // 2)


def value_of(index: int, workload: Workload) -> Any:
    text = result_of(index, workload.result_bytes)
    if not (workload.as_model or workload.as_rows):
        return text
    from benchmarks.models import report_of

    report = report_of(index, text)
    return report.model_dump() if workload.as_rows else report


# A call takes only its index, so that no peer pays for storing the workload with each call.
_current = Workload(0)


def body(index: int) -> Any:
    """What each call does."""
    began = time.perf_counter()
    if _current.body_seconds:
        time.sleep(_current.body_seconds)
    value = value_of(index, _current)
    _spans.append((began, time.perf_counter()))
    return value


def waits(spans: list[tuple[float, float]], shape: str) -> list[float]:
    """From the end of each body to the start of the next. For a fan-out, its whole time over its width."""
    if shape == "fan-out":
        return [(spans[-1][0] - spans[0][1]) / (len(spans) - 2)]
    return [later[0] - earlier[1] for earlier, later in itertools.pairwise(spans)]


def mark(event: str, value: Any = None) -> None:
    """Tell the harness what has happened and when, from whichever process it happened in."""
    now = time.monotonic()
    with (Path(__file__).parents[1] / MARKS).open("a") as marks:
        marks.write(json.dumps([event, now, value]) + "\n")


def new_body(count: int, last: Any) -> None:
    """The first call after a resume. It gets the last of `count` replayed results."""
    mark("new call", not _spans and last == value_of(count - 1, _current))


def require(holds: bool, what: str) -> None:
    if not holds:
        sys.exit(f"The work was not done: {what}.")


def require_results(stored: Iterable[Any], workload: Workload, count: int | None = None) -> None:
    """What was stored must include the result of every call, or of `count` different calls."""
    found = {hash(str(value)) for value in stored}
    have = sum(hash(str(value_of(index, workload))) in found for index in range(workload.calls))
    require(have >= (count or workload.calls), f"the results of only {have} calls are stored")


def verify_zenml_run(run_id: str, workload: Workload, status: str = "completed") -> None:
    """Every call must be a completed step. The artifacts of the first and last ten are loaded."""
    from zenml.client import Client

    found = Client().get_pipeline_run(run_id, hydrate=False).status
    require(found == status, f"the run is {found}")
    steps = {}
    for order in ("asc:name", "desc:name"):
        page = Client().list_run_steps(
            pipeline_run_id=run_id, status="completed", sort_by=order, size=_SAMPLE
        )
        require(page.total == workload.calls, f"ZenML has {page.total} completed steps of {workload.calls}")
        steps.update({step.id: step for step in page.items})
    require_results((step.output.load() for step in steps.values()), workload, len(steps))


def sqlite_settings(execute: Callable[[str], Any]) -> str:
    """Read back from the peer's own connection. It must sync every commit."""
    mode, level = (execute(f"PRAGMA {name}").fetchone()[0] for name in ("journal_mode", "synchronous"))
    require(level >= 2, "SQLite does not sync every commit")
    return f"journal_mode={mode}, synchronous={'FULL' if level == 2 else 'EXTRA'}"


def zenml_settings() -> str:
    from zenml import __version__
    from zenml.client import Client

    store = Client().zen_store
    if store.type != "sql":
        return f"zenml {__version__} through a server"
    with store.engine.connect() as connection:
        return f"zenml {__version__} on SQLite with {sqlite_settings(connection.exec_driver_sql)}"


def _run(peer: Any, workload: Workload) -> dict[str, Any]:
    global _current
    _current = workload
    _spans.clear()
    began = time.perf_counter()
    run_id = peer.run(workload)
    whole = time.perf_counter() - began
    require(len(_spans) == workload.calls, f"{len(_spans)} bodies ran of {workload.calls}")
    return {"id": run_id, "whole": whole, "waits": waits(_spans, workload.shape)}


def _serve(peer: Any, replies: str) -> None:
    """Measure each workload that arrives on standard input."""
    warm = set()
    with open(int(replies), "w", buffering=1) as out:  # noqa: PTH123
        for line in sys.stdin:
            workload = Workload(*json.loads(line))
            if (warm_up := workload._replace(calls=3)) not in warm:
                _run(peer, warm_up)
                warm.add(warm_up)
            found = _run(peer, workload)
            peer.verify(found["id"], workload)
            print(json.dumps(found | {"settings": peer.settings()}), file=out)


def main() -> None:
    """A peer's command line. `benchmarks.peers` lists the functions that it calls."""
    peer = sys.modules["__main__"]
    match sys.argv[1:]:
        case ["serve", replies]:
            _serve(peer, replies)
        case ["once"]:
            mark("ran", _run(peer, Workload(1))["id"])
        case ["verify", *run_ids]:
            for run_id in run_ids:
                peer.verify(run_id, Workload(1))
        case ["pause", count]:
            mark("paused", peer.pause(int(count)))
        case ["verify-pause", run_id, count]:
            peer.verify_pause(run_id, Workload(int(count)))
        case ["resume", run_id]:
            peer.resume(run_id)
        case _:
            sys.exit("Run `python -m benchmarks`.")
