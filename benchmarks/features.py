"""What memory, replay, logs, records and the adapters cost for a unit of work, small and large.

Figures are the CPU time of the calling thread, so neither the publisher nor a wait for the disk counts.
A ratio near 1 means that the cost keeps to the work. Each group has a process and a database of its own.
"""

import argparse
import importlib
import itertools
import json
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import kitaru
from benchmarks.agents.trials import Build, Work
from benchmarks.processes import run_module
from benchmarks.verdicts import folder, machine, number
from benchmarks.workloads import require
from kitaru import KitaruClient, checkpoint, flow, memory

# Seconds a unit, by what was measured.
Figures = dict[str, float]
# What was measured, the two sizes, and the seconds at each.
Row = tuple[str, tuple[int, int], list[float]]

_SAMPLES = 9
# Publishing a step takes far longer than all that is measured here, so most of a replay's calls are values.
_CALLS_A_CHECKPOINT = 50


def timed(action: Callable[[], Any]) -> tuple[float, Any]:
    began = time.thread_time()
    result = action()
    return time.thread_time() - began, result


def typical(action: Callable[[], Any], holds: Callable[[Any], bool], samples: int = _SAMPLES) -> float:
    seconds, results = zip(*(timed(action) for _ in range(samples)), strict=True)
    require(all(map(holds, results)), f"a result is wrong: {results[-1]!r:.200}")
    return statistics.median(seconds)


def last_of(count: int, action: Callable[[int], Any]) -> float:
    """The median of the last tenth of so many calls."""
    seconds = [timed(partial(action, index))[0] for index in range(count)]
    return statistics.median(seconds[-max(count // 10, _SAMPLES) :])


def compared(sizes: tuple[int, int], measure: Callable[[int], Figures]) -> Iterator[Row]:
    small, large = map(measure, sizes)
    return ((name, sizes, [small[name], large[name]]) for name in small)


def memory_rows() -> Iterator[Row]:
    memories = KitaruClient().memories

    def uses(where: str, size: int) -> Figures:
        versions = len(memory.history("key0"))
        written = itertools.count(versions + 1)
        require(versions >= size, f"the key has {versions} versions")
        return {
            f"`memory.get` {where}, among N keys and of N versions": typical(
                lambda: memory.get("key0", version=size), lambda value: value == size
            ),
            f"`memory.list` {where}, for each of N keys": typical(
                memory.list, lambda found: len(found) == size, 3
            )
            / size,
            f"`memory.history` {where}, for each of N versions": typical(
                lambda: memory.history("key0"), lambda found: len(found) == versions, 3
            )
            / versions,
            f"`memory.set` {where}, among N keys and of N versions": typical(
                lambda: memory.set("key0", 0), lambda entry: entry.version == next(written)
            ),
        }

    @flow
    def remember(size: int) -> Figures:
        return uses("in a flow", size)

    def measure(size: int) -> Figures:
        memory.configure(f"of{size}")
        for index in range(1, size):
            memory.set(f"key{index}", index)
        for version in range(1, size + 1):
            memory.set("key0", version)
        scopes = typical(memories.scopes, lambda found: size in [one.entry_count for one in found], 3)
        keys = sum(one.entry_count for one in memories.scopes())
        figures = uses("in a script", size) | remember.run(size).wait()
        return figures | {"`memories.scopes`, for each of N keys": scopes / keys}

    yield from compared((20, 250), measure)
    yield from compared((5, 40), inherited_memory)


def inherited_memory(size: int) -> Figures:
    @flow
    def inherit(size: int) -> float:
        memory.configure(scope_type="execution")
        for index in range(size):
            memory.set(f"key{index}", index)
        return step(0)

    client = KitaruClient()
    replay = client.executions.replay(inherit.run(size).exec_id, from_="step")
    read = partial(client.memories.read, "key1", scope=replay.exec_id, scope_type="execution")
    seconds = typical(read, lambda found: found[1].load() == 1)
    return {"`memories.read` of a replay that inherited N keys": seconds}


@checkpoint
def step(index: int) -> float:
    return time.thread_time()


def replay(size: int) -> Figures:
    checkpoints = size // _CALLS_A_CHECKPOINT

    @flow
    def long(checkpoints: int) -> list[float]:
        results = []
        for index in range(checkpoints):
            for _ in range(_CALLS_A_CHECKPOINT - 1):
                kitaru.random()
            results.append(step(index))
        return results

    original = long.run(checkpoints).exec_id
    *earlier, last = ["step", *(f"step_{count}" for count in range(2, checkpoints + 1))]
    overrides = {f"checkpoint.{name}": -1.0 for name in earlier}
    began = time.thread_time()
    *overridden, ran = KitaruClient().executions.replay(original, from_=last, overrides=overrides).result
    require(overridden == [-1.0] * len(earlier) and ran > began, "the replay's results are wrong")
    return {"Replay up to its first new call, for each of N calls, 2% overridden": (ran - began) / size}


def logs(size: int) -> Figures:
    @flow
    def talk(size: int) -> float:
        return last_of(size, print)

    handle, lines = talk.run(size), [str(index) for index in range(size)]
    executions = KitaruClient().executions

    def reading(read: Callable[..., Iterable[Any]], expected: list[str], **options: int) -> float:
        def holds(found: list[Any]) -> bool:
            return [entry.message for entry in found] == expected

        return typical(lambda: list(read(handle.exec_id, **options)), holds, 3)

    return {
        "`print`, as line N": handle.wait(),
        "`executions logs`, for each of N lines": reading(executions.logs, lines) / size,
        "`executions logs --limit 10`, of N lines": reading(executions.logs, lines[-10:], limit=10),
        "`executions logs --follow`, once ended, for each of N lines": reading(executions.follow_logs, lines)
        / size,
    }


def records(size: int) -> Figures:
    @flow
    def keep(size: int) -> Figures:
        return {
            "`kitaru.log`, as call N": last_of(size, lambda index: kitaru.log(index=index)),
            "`kitaru.save`, as call N": last_of(size, lambda index: kitaru.save(f"value{index}", index)),
        }

    handle = keep.run(size)
    logged = KitaruClient().executions.get(handle.exec_id).metadata["index"]
    require(logged == size - 1, f"the last field that was logged is {logged}")
    load = typical(lambda: kitaru.load(handle.exec_id, "value1"), lambda value: value == 1)
    return handle.wait() | {"`kitaru.load`, of N artifacts": load}


def execution_rows() -> Iterator[Row]:
    replay(2 * _CALLS_A_CHECKPOINT)  # imports, and creates the database
    yield from compared((100, 5000), replay)
    yield from compared((2000, 50_000), logs)
    yield from compared((30, 200), records)


def spare_tool(index: int) -> Callable[..., Any]:
    async def tool(query: str, limit: int = 10, exact: bool = False) -> str:
        """Search the records, and give those that match best."""
        raise NotImplementedError

    tool.__name__ = f"search_{index}"
    return tool


def conversation(build: Build, turns: int, tools: int) -> Figures:
    """The last turns of a first run, and all of a resume, each beside the same of the bare framework."""

    def work() -> Work:
        return Work(2 * turns - 1, 0, [*map(spare_tool, range(1, tools))], time.thread_time)

    def last_turns(done: Work) -> float:
        require(len(done.spans) == done.calls, f"{len(done.spans)} calls ran of {done.calls}")
        requests = [began for began, _ in done.spans[::2]][-_SAMPLES - 1 :]
        return statistics.median(later - earlier for earlier, later in itertools.pairwise(requests))

    bare, durable, runs = work(), work(), []
    whole, _ = timed(build(bare, False))

    @flow
    def converse() -> None:
        runs.append(timed(build(durable, True)))
        kitaru.wait(schema=bool)

    KitaruClient().executions.input(converse.run().exec_id, value=True)
    require([answer for _, answer in runs] == ["done", "done"], "the agent did not answer twice")
    return {
        "a late turn, bare": last_turns(bare),
        "a late turn, durable": last_turns(durable),
        "the mean turn, bare": whole / turns,
        "the mean turn, on resume": runs[1][0] / turns,
    }


def adapter_rows(title: str, module: str) -> Iterator[Row]:
    build = importlib.import_module(f"benchmarks.agents.{module}").build
    conversation(build, 2, 1)  # imports, and creates the database
    short = conversation(build, 12, 1)
    for unit, sizes, large in (
        ("turns", (12, 150), conversation(build, 150, 1)),
        ("tools", (1, 100), conversation(build, 12, 100)),
    ):
        yield from ((f"{title}, N {unit}: {name}", sizes, [short[name], large[name]]) for name in short)


GROUPS: dict[str, Callable[[], Iterator[Row]]] = {
    "memory": memory_rows,
    "executions": execution_rows,
    "langgraph": partial(adapter_rows, "LangGraph", "langgraph_agent"),
    "openai-agents": partial(adapter_rows, "OpenAI Agents", "openai_agents_agent"),
    "pydantic-ai": partial(adapter_rows, "PydanticAI", "pydantic_ai_agent"),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.features", description=__doc__)
    parser.add_argument("--group", choices=GROUPS, action="append", help="default: all")
    parser.add_argument(
        "--scratch", type=folder, help="a folder on the disk to measure (default: the temporary folder)"
    )
    options = parser.parse_args()
    print(f"{machine()}\n")
    print(
        "| Work | Small N | Large N | Small, ms | Large, ms | Ratio |\n| --- | --- | --- | --- | --- | --- |"
    )
    for group in options.group or GROUPS:
        report = run_module("benchmarks.features", group, options.scratch)
        for name, (few, many), (small, large) in report["rows"]:
            figures = f"{number(small * 1000)} | {number(large * 1000)} | {large / small:.2f}"
            print(f"| {name} | {few:,} | {many:,} | {figures} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:] and sys.argv[1] in GROUPS:
        Path(sys.argv[2]).write_text(json.dumps({"rows": list(GROUPS[sys.argv[1]]())}))
    else:
        main()
