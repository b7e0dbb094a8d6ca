"""The work that every agent does, and how one adapter's process measures it."""

import asyncio
import itertools
import json
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.workloads import require, result_of
from kitaru import flow

CALLS = 30
CALL_SECONDS = 0.2
TURNS = (20, 200)


@dataclass
class Work:
    """Requests and tool calls in turns. If that leaves one over, the last turn calls two tools."""

    calls: int
    seconds: float
    # Tools that the model is offered and never calls.
    spare: list[Callable[..., Any]] = field(default_factory=list)
    clock: Callable[[], float] = time.perf_counter
    spans: list[tuple[float, float]] = field(default_factory=list)

    async def request(self, turn: int) -> list[int]:
        """The numbers that the model asks `fetch` for. With none, it answers."""
        await self._spend()
        left = self.calls - 2 * turn - 2
        return [turn, -1] if left == 2 else [turn] if left > 0 else []

    async def fetch(self, number: int) -> str:
        await self._spend()
        return result_of(number, 1000)

    async def _spend(self) -> None:
        began = self.clock()
        await asyncio.sleep(self.seconds)
        self.spans.append((began, self.clock()))


Build = Callable[[Work, bool], Callable[[], object]]


def run(build: Build, work: Work, durable: bool) -> dict[str, Any]:
    from zenml.client import Client

    agent = build(work, durable)

    @flow
    def bench() -> object:
        return agent()

    began = time.perf_counter()
    outcome = bench.run() if durable else agent()
    whole = time.perf_counter() - began
    require(len(work.spans) == work.calls, f"{len(work.spans)} calls ran of {work.calls}")
    if durable:
        steps = Client().list_run_steps(pipeline_run_id=outcome.exec_id, status="completed").total
        require(steps == work.calls, f"ZenML has {steps} steps of {work.calls}")
    gaps = [later[0] - earlier[1] for earlier, later in itertools.pairwise(work.spans)]
    return {"whole": whole, "gap": statistics.median(gaps)}


def stored_bytes(build: Build, turns: int) -> int:
    """What a run adds to ZenML's folder: the journal, the artifacts and the database."""

    def size() -> int:
        return sum(path.stat().st_size for path in Path("zenml").rglob("*") if path.is_file())

    before = size()
    run(build, Work(2 * turns - 1, 0), durable=True)
    return size() - before


def measure(build: Build) -> None:
    """An adapter's `main`."""
    rounds, report = sys.argv[1:]
    found: dict[str, Any] = {"bare": [], "durable": []}
    for durable in (False, True):
        run(build, Work(3, 0), durable)  # imports, and creates the database
    for _ in range(int(rounds)):
        for name in ("bare", "durable"):
            found[name].append(run(build, Work(CALLS, CALL_SECONDS), name == "durable"))
    found["stored"] = [stored_bytes(build, turns) for turns in TURNS]
    Path(report).write_text(json.dumps(found))
