"""What lies past a limit is refused at once, and what lies below it takes no more memory than it must."""

import asyncio
import subprocess
import sys
import textwrap
import tracemalloc
from contextlib import suppress

import pytest

from kitaru import checkpoint
from kitaru_zenml.engine import execution
from kitaru_zenml.errors import KitaruLimitError

CAP = 512 << 20

CAPPED = f"""
import functools, resource, sys
from pathlib import Path
sys.path.insert(0, {__file__!r}.rpartition("/")[0])
from conftest import Harness
from kitaru import checkpoint

engine, ran = Harness(Path(sys.argv[1])), []

@checkpoint(retries=3, retry_delay=0)
def make():
    ran.append(1)
    return eval(sys.argv[2])

used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + {CAP},) * 2)
print(engine.run(make), len(ran), engine.ending.error)
"""


def test_a_loop_that_catches_everything_ends_at_the_limit_of_calls(engine, fx, monkeypatch):
    monkeypatch.setattr(execution, "MAX_CALLS", 5)

    def flow():
        while True:
            with suppress(Exception):
                fx.do("poll")

    assert engine.run(flow) == engine.retry(flow) == "failed"
    assert isinstance(engine.ending.error, KitaruLimitError)
    assert "do was not called: execution execution has made 5 calls" in str(engine.ending.error)
    assert fx.counts == {"poll": 5}


def test_calls_in_flight_at_the_limit_are_kept(engine, fx, monkeypatch):
    monkeypatch.setattr(execution, "MAX_CALLS", 2)
    fx.delays["slow"] = 0.01

    async def branch():
        await fx.ado("first")
        await fx.ado("too many")

    async def flow():
        await asyncio.gather(fx.ado("slow"), branch())

    assert engine.run(flow) == "failed"
    monkeypatch.undo()
    assert engine.retry(flow) == "completed"
    assert fx.counts == {"slow": 1, "first": 1, "too many": 1}


def test_checkpoints_nest_64_deep_and_runaway_recursion_is_not_retried(engine):
    entered = []

    @checkpoint(retries=3, retry_delay=0)
    def descend(left):
        entered.append(left)
        return descend(left - 1) + 1 if left > 1 else 1

    assert engine.run(lambda: descend(64)) == "completed" and engine.result == 64
    runaway = engine.another()
    assert runaway.run(lambda: descend(10**6)) == "failed"
    assert "nested 64 checkpoints" in str(runaway.ending.error)
    assert len(entered) == 2 * 64


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
@pytest.mark.parametrize(
    ("value", "why"),
    [
        ('["x" * 2**20] * 2000', "1 GiB"),
        ('[b"x" * 2**20] * 2000', "1 GiB"),
        ('["\\0" * 2**20] * 400', "1 GiB"),
        ("functools.reduce(lambda inner, _: [inner, inner], range(80), [])", "1 GiB"),
        ("functools.reduce(lambda inner, _: [inner], range(200_000), [])", "100 levels"),
        ('b"x" * 400 * 2**20', "Memory ran out"),
    ],
)
def test_a_huge_result_is_refused_under_a_cap_on_memory_and_its_body_runs_once(tmp_path, value, why):
    command = [sys.executable, "-c", textwrap.dedent(CAPPED), tmp_path / "journal", value]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert ended.stdout.startswith("failed 1 "), ended
    assert "result of make" in ended.stdout and why in ended.stdout


@pytest.mark.parametrize("size", [100_000, 2_000_000], ids=["in the line", "in a file"])
def test_memory_does_not_grow_with_the_total_size_of_results(engine, size):
    @checkpoint
    def make(index):
        return f"{index:04}" * (size // 4)

    @checkpoint
    def use(text):
        return len(text)

    def peak(calls):
        """Of a first run and a replay."""
        fresh = engine.another()
        tracemalloc.start()
        try:
            for _ in range(2):
                fresh.run(lambda: sum(use(make(index)) for index in range(calls)))
                assert fresh.result == calls * size
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(30) - peak(3) < 5 * size
