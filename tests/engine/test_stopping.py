"""Gates, timers, cancels and interrupts."""

import asyncio
import contextlib

import pytest
from pydantic import BaseModel, field_validator

import kitaru
from kitaru import checkpoint, wait
from kitaru_zenml.errors import KitaruContextError, KitaruOwnershipError, KitaruWaitTimeoutError


class Budget(BaseModel):
    amount: int

    @field_validator("amount")
    @classmethod
    def _is_even(cls, amount):
        assert amount % 2 == 0
        return amount


def test_a_pause_runs_no_clean_up_and_cannot_be_swallowed(engine, fx):
    def flow():
        try:
            with contextlib.suppress(BaseException):
                wait()
            fx.do("pay")
        except BaseException as error:
            raise RuntimeError from error
        finally:
            fx.do("release")

    assert (engine.run(flow), engine.run(flow), fx) == ("paused", "paused", [])
    assert (engine.answer(flow), fx) == ("completed", ["pay", "release"])


def test_calls_in_flight_commit_before_a_pause_and_gates_are_asked_in_turn(engine, fx):
    async def ask(question):
        await asyncio.sleep(0.005)
        return wait(question)

    async def flow():
        fx.do.submit("thread")
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(work) for work in (fx.ado("task"), ask("x"), ask("y"))]
        return [task.result() for task in tasks]

    fx.delays = {"thread": 0.03, "task": 0.03}
    assert (engine.run(flow), len(fx)) == ("paused", 2)
    for _ in range(2):
        engine.answer(flow, engine.ending.waiting.details["question"].upper())
    assert (engine.result, len(fx)) == (["did task", "X", "Y"], 2)


def test_a_deadline_gives_the_default_or_raises(engine, fx):
    def flow():
        fx.append(wait(timeout=1, default="no"))
        wait(timeout=1)

    engine.run(flow)
    engine.answer(flow, expired=True)
    engine.answer(flow, expired=True)
    assert (fx, type(engine.ending.error)) == (["no", "no"], KitaruWaitTimeoutError)
    assert engine.retry(flow) == "paused"


def test_a_rejected_answer_leaves_the_gate_open(engine):
    def flow():
        return wait(schema=Budget)

    engine.run(flow)
    assert engine.answer(flow, {"amount": 1}) == "paused"
    engine.answer(flow, {"amount": 2})
    assert engine.result == Budget(amount=2)


def test_a_gate_is_refused_inside_a_checkpoint(engine):
    engine.run(checkpoint(lambda: wait()))
    assert type(engine.ending.error) is KitaruContextError


def test_a_long_sleep_pauses_and_does_not_start_again(engine):
    def flow():
        kitaru.sleep(0.001)
        kitaru.sleep(3600)

    assert engine.run(flow) == "paused"
    engine.skipped = 1800
    assert engine.run(flow) == "paused"
    engine.skipped = 3600
    assert engine.run(flow) == "completed"


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    ("during", "status", "effects"),
    [
        ("before", "cancelled", "before"),
        ("open", "cancelled", "before open release close"),
        ("a", "cancelled", "before open a release close"),
        ("b", "cancelled", "before open a b release close"),
        ("release", "cancelled", "before open a b release close"),
        ("close", "cancelled", "before open a b release close"),
        ("after", "completed", "before open a b release close after"),
    ],
)
def test_status_and_clean_up_agree_at_every_boundary(engine, fx, is_async, during, status, effects):
    @checkpoint
    def step(what):
        fx.append(what)
        if what == during:
            engine.cancel()

    @checkpoint
    async def astep(what):
        step.__wrapped__(what)

    class Session:
        def __enter__(self):
            step("open")

        def __exit__(self, *_):
            step("close")

    def flow():
        step("before")
        with Session():
            try:
                step("a")
                step("b")
            finally:
                step("release")
        step("after")

    async def aflow():
        await astep("before")
        with Session():
            try:
                await asyncio.gather(astep("a"))
                await astep("b")
            finally:
                await asyncio.gather(astep("release"))
        await astep("after")

    assert (engine.run(aflow if is_async else flow), fx) == (status, effects.split())


def test_cancelling_a_paused_flow_cleans_up_a_branch_that_is_still_replaying(engine, fx):
    async def worker():
        try:
            for what in "abc":
                await fx.ado(what)
            await asyncio.sleep(5)
        finally:
            await fx.ado("release")

    async def gate():
        while len(fx) < 3:
            await asyncio.sleep(0.001)
        await asyncio.sleep(0)
        wait()

    async def flow():
        async with asyncio.TaskGroup() as group:
            group.create_task(worker())
            group.create_task(gate())

    engine.run(flow)
    engine.cancel()
    assert (engine.run(flow), fx) == ("cancelled", ["a", "b", "c", "release"])


@pytest.mark.parametrize("wraps", [True, False])
@pytest.mark.parametrize("signal", ["cancel", "ctrl-c"])
def test_a_body_that_catches_a_signal_records_nothing(engine, fx, wraps, signal):
    @checkpoint
    def parent():
        try:
            if signal == "ctrl-c":
                engine.execution.stop(KeyboardInterrupt())
            engine.cancel()
            fx.do("child")
        except BaseException as error:
            if wraps:
                raise RuntimeError from error

    assert engine.run(parent) == ("cancelled" if signal == "cancel" else "paused")
    assert (engine.history.attempts, fx) == ([], [])


def test_ctrl_c_pauses_without_clean_up(engine, fx):
    @checkpoint
    def work():
        fx.append("work")
        if len(fx) == 1:
            raise KeyboardInterrupt

    def flow():
        try:
            work()
        finally:
            fx.do("release")

    assert (engine.run(flow), engine.run(flow), fx) == ("paused", "completed", ["work", "work", "release"])


def test_a_fenced_worker_starts_nothing_more(engine, fx):
    def flow():
        try:
            engine.crash()
            fx.do("a")
        finally:
            fx.do("release")

    with pytest.raises(KitaruOwnershipError):
        engine.run(flow)
    assert (fx, engine.history.end) == ([], None)
