"""Timing must not matter: an async flow sees on replay what it saw live."""

import asyncio
import contextlib
import gc
import time

import pytest

import kitaru
from kitaru import checkpoint, wait
from kitaru_zenml.errors import KitaruDivergenceError, KitaruOwnershipError


def test_branches_keep_their_results_when_delays_are_reversed(engine, fx):
    @checkpoint
    async def ticket():
        fx.append("ticket")
        return len(fx)

    async def branch(delay):
        await asyncio.sleep(delay)
        return await ticket()

    async def flow():
        return await asyncio.gather(*map(branch, delays)), wait()

    delays = [0.02, 0]
    engine.run(flow)
    delays.reverse()
    engine.answer(flow)
    assert engine.result == ([2, 1], True)


@pytest.mark.parametrize("submitted", [True, False])
def test_results_complete_in_their_recorded_order(engine, fx, submitted):
    async def flow():
        start = fx.do.submit if submitted else fx.ado
        order = [await next_one for next_one in asyncio.as_completed([start(what) for what in "abc"])]
        return order, wait()

    fx.delays = {"a": 0.06, "c": 0.03}
    engine.run(flow)
    engine.answer(flow)
    assert (engine.result[0], len(fx)) == (["did b", "did c", "did a"], 3)


def test_as_completed_starts_its_branches_in_the_order_given(engine, fx):
    async def branch(what):
        return await fx.ado(what)

    async def flow():
        results = [await next_one for next_one in asyncio.as_completed(map(branch, range(20)))]
        return len(results), wait()

    engine.run(flow)
    engine.answer(flow)
    assert (engine.result, fx) == ((20, True), list(range(20)))


def test_a_race_keeps_its_winner_when_the_loser_runs_again(engine, fx):
    async def flow():
        tasks = [asyncio.create_task(fx.ado(what)) for what in ("slow", "fast")]
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        winners = sorted(task.result() for task in done)
        fx.do(str(winners))
        if fx.delays:
            engine.crash()
        return winners

    fx.delays = {"slow": 0.03}
    with pytest.raises(KitaruOwnershipError):
        engine.run(flow)
    fx.delays = {}
    engine.run(flow)
    assert engine.result == ["did fast"]


@pytest.mark.parametrize("kind", ["slow", "stubborn", "backing off"])
def test_a_caught_timeout_happens_again_on_resume_and_retry(engine, fx, kind):
    @checkpoint(retries=1, retry_delay=5)
    async def work():
        fx.append("work")
        if kind == "backing off":
            raise ValueError
        with contextlib.suppress(*[asyncio.CancelledError] if kind == "stubborn" else []):
            await asyncio.sleep(5)

    async def flow():
        try:
            await asyncio.wait_for(work(), 0.03)
        except TimeoutError:
            await fx.ado("fallback")
        wait()
        await fx.ado("last")

    fx.broken = {"last"}
    engine.run(flow)
    assert engine.answer(flow) == "failed"
    fx.broken = set()
    assert (engine.retry(flow), fx) == ("completed", ["work", "fallback", "last", "last"])


def test_a_timeout_around_a_blocking_call_replays_as_it_went(engine, fx):
    @checkpoint
    async def blocking():
        time.sleep(0.03)

    async def flow():
        try:
            async with asyncio.timeout(0.01):
                await blocking()
        except TimeoutError:
            fx.do("late")
        wait()

    engine.run(flow)
    assert (engine.answer(flow), fx) == ("completed", ["late"])


def test_a_retry_reruns_the_call_whose_timeout_failed_the_flow(engine, fx):
    async def flow():
        try:
            return await asyncio.wait_for(fx.ado("a"), 0.03 if fx.delays else 0.9)
        finally:
            await fx.ado("release")

    fx.delays = {"a": 5}
    assert engine.run(flow) == "failed"
    fx.delays = {}
    engine.retry(flow)
    assert (engine.result, fx) == ("did a", ["release", "a"])


@pytest.mark.parametrize("grouped", [True, False])
def test_one_retry_reruns_all_failed_siblings(engine, fx, grouped):
    async def flow():
        if not grouped:
            return await asyncio.gather(*map(fx.ado, "abcd"))
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(fx.ado(what)) for what in "abcd"]
        return [task.result() for task in tasks]

    fx.broken, fx.delays = {"b", "c"}, {"d": 0.02}
    assert engine.run(flow) == "failed"
    fx.broken = set()
    assert engine.retry(flow) == "completed"
    assert fx.counts == {"a": 1, "b": 2, "c": 2, "d": 1}


@pytest.mark.parametrize("broken", [True, False])
def test_an_unawaited_call_finishes_and_its_failure_counts(engine, fx, broken):
    async def flow():
        asyncio.create_task(fx.ado("a"))  # noqa: RUF006

    fx.broken, fx.delays = {"a"} if broken else set(), {"a": 0.01}
    assert (engine.run(flow), fx) == ("failed" if broken else "completed", ["a"])


def test_a_sync_flow_may_run_a_loop_with_threads(engine, fx):
    async def main():
        return await asyncio.gather(asyncio.to_thread(fx.do, "a"), fx.ado("b"), fx.ado.submit("c"))

    def flow():
        return asyncio.run(main()), wait()

    engine.run(flow)
    engine.answer(flow)
    assert (engine.result[0], len(fx)) == (["did a", "did b", "did c"], 3)


@pytest.mark.parametrize("nested", [True, False])
def test_a_renamed_task_function_diverges(engine, fx, nested):
    async def inner():
        await fx.ado("pay")

    async def old():
        await (asyncio.create_task(inner()) if nested else inner())

    async def new():
        await old()

    async def flow():
        await asyncio.gather(task())
        wait()

    task = old
    engine.run(flow)
    task = new
    with pytest.raises(KitaruDivergenceError):
        engine.answer(flow)
    assert fx == ["pay"]


def test_an_equal_call_in_a_later_task_is_no_divergence(engine, fx):
    async def branch(first):
        if first:
            wait()
        await fx.ado("notify")

    async def gated():
        await asyncio.sleep(delays[0])
        await branch(True)

    async def flow():
        task = asyncio.create_task(gated())
        await asyncio.sleep(delays[1])
        await asyncio.gather(branch(False), task)

    delays = [0.04, 0]
    engine.run(flow)
    delays.reverse()
    assert (engine.answer(flow), fx) == ("completed", ["notify"] * 2)


def test_an_override_finds_its_call_whatever_the_timing(engine, fx):
    async def branch(what):
        await asyncio.sleep(delays[what])
        return await fx.ado(what)

    async def flow():
        fx.do("start")
        return await asyncio.gather(branch("a"), branch("b"))

    delays = {"a": 0, "b": 0.02}
    engine.run(flow)
    delays = {"a": 0.02, "b": 0}
    fork = engine.fork("do", ado_2="other")
    fork.run(flow)
    assert fork.result == ["did a", "other"]


def test_a_timeout_on_a_submitted_call_happens_again(engine, fx):
    async def flow():
        try:
            await asyncio.wait_for(fx.do.submit("slow"), 0.01)
        except TimeoutError:
            fx.do("fallback")
        wait()

    fx.delays = {"slow": 0.1}
    engine.run(flow)
    assert (engine.answer(flow), fx.counts) == ("completed", {"slow": 1, "fallback": 1})


def test_a_future_can_be_awaited_again_after_a_timeout(engine, fx):
    async def flow():
        future = fx.do.submit("slow")
        while True:
            with contextlib.suppress(TimeoutError):
                return await asyncio.wait_for(future, 0.01), wait()

    fx.delays = {"slow": 0.05}
    engine.run(flow)
    engine.answer(flow)
    assert (engine.result, fx) == (("did slow", True), ["slow"])


def test_a_pause_in_several_tasks_logs_nothing(engine, caplog):
    async def ask():
        return kitaru.wait("May I?")

    async def flow():
        tasks = [asyncio.create_task(ask()) for _ in range(3)]
        return [await task for task in tasks]

    assert engine.run(flow) == "paused"
    del engine.execution, engine.ending
    gc.collect()
    assert not caplog.records
