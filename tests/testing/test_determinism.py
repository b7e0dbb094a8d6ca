"""`check_determinism=True` finds a flow body that would not do the same again, and no other."""

import asyncio
import itertools
import random
import time
import uuid
from collections import Counter

import pytest

import kitaru
from kitaru import checkpoint, flow
from kitaru.testing import TIMEOUT, run

RAN = Counter()
COUNTER = itertools.count()
TOPICS = {"tea", "rice", "salt"}


@pytest.fixture(autouse=True)
def _nothing_has_run():
    RAN.clear()


@checkpoint
def do(what):
    RAN[what] += 1
    return random.random()


@checkpoint
async def slowly(what, seconds):
    RAN[what] += 1
    await asyncio.sleep(seconds)
    return what


def through_a_set():
    for topic in TOPICS:
        do(topic)


def joins_a_set():
    do(", ".join(TOPICS))


def only_the_first_time():
    if not RAN:
        do("first")


def more_the_second_time():
    again = bool(RAN)
    do("first")
    if again:
        do("second")


def fails_the_second_time():
    assert not RAN
    do("first")


def asks_the_second_time():
    again = bool(RAN)
    do("first")
    if again:
        kitaru.wait()


async def in_a_branch():
    async def branch():
        await slowly(random.random(), 0)

    await asyncio.gather(branch(), branch())


@pytest.mark.parametrize(
    ("body", "recorded", "now"),
    [
        (lambda: do(random.random()), r"do\(what=0", r"do\(what=0"),
        (lambda: do(time.perf_counter_ns()), r"do\(what=\d", r"do\(what=\d"),
        (lambda: do(str(uuid.uuid4())), r"do\(what='", r"do\(what='"),
        (lambda: do(next(COUNTER)), r"do\(what=\d", r"do\(what=\d"),
        (lambda: [do("a"), time.perf_counter_ns()], "the flow returns", "the flow returns"),
        (lambda: random.random(), "the flow returns", "the flow returns"),
        (through_a_set, r"do\(what='", r"do\(what='"),
        (joins_a_set, r"do\(what='", r"do\(what='"),
        (only_the_first_time, r"do\(what='first'\)", "the flow returns"),
        (more_the_second_time, "the flow returns None", r"do\(what='second'\)"),
        (fails_the_second_time, "the flow returns None", "the flow raises AssertionError"),
        (asks_the_second_time, "the flow returns None", "the flow pauses"),
        (in_a_branch, r"slowly\(what=", r"slowly\(what="),
    ],
)
def test_a_body_that_is_not_deterministic_is_exposed(body, recorded, now):
    code = body.__code__
    with pytest.raises(
        kitaru.KitaruDivergenceError, match=rf"recorded: {recorded}.*\n  now: +{now}.*\nA resume"
    ):
        run(flow(body), check_determinism=True)
    assert set(RAN.values()) <= {1}
    assert body.__code__ is code
    RAN.clear()
    assert run(flow(body)).status == "completed"


def test_the_flow_is_replayed_for_each_call_and_each_body_runs_once():
    passes = []

    @flow
    def job():
        passes.append(0)
        for name in "abc":
            do(name)
            passes[-1] += 1

    run(job, check_determinism=True)
    assert (passes, RAN) == ([3, 1, 2, 3, 3], {"a": 1, "b": 1, "c": 1})


def with_recorded_values():
    do(str((kitaru.now(), kitaru.uuid4(), kitaru.random(), kitaru.memory.get("key"))))
    kitaru.memory.set("key", do("a"))
    kitaru.log(took=time.perf_counter())
    kitaru.save("noise", random.random())
    kitaru.sleep(10)
    kitaru.sleep(10_000)
    return (
        [do(topic) for topic in sorted(TOPICS)],
        [do(n) for n in {1, 2}],
        {len(one) for one in TOPICS},
        TOPICS,
    )


def fanned_out():
    unread = do.submit("unread")
    return [do(value) for value in do.map(range(8)).result()], unread and None


async def racing():
    async def branch(name, seconds):
        return await slowly(await slowly(name, seconds) + "!", 0)

    order = [await one for one in asyncio.as_completed([branch("slow", 0.02), branch("fast", 0)])]
    try:
        await asyncio.wait_for(slowly("stuck", 60), 0.02)
    except TimeoutError:
        await slowly("instead", 0)
    return order


def failing():
    do("a")
    raise ValueError(time.perf_counter())


def with_gates():
    return do(kitaru.wait(timeout=60, default="late")), do(kitaru.wait()), kitaru.wait()


@pytest.mark.parametrize(
    ("body", "answers", "status"),
    [
        (with_recorded_values, [], "completed"),
        (fanned_out, [], "completed"),
        (racing, [], "completed"),
        (failing, [], "failed"),
        (with_gates, [TIMEOUT, "yes"], "paused"),
    ],
)
def test_a_deterministic_body_raises_no_alarm(body, answers, status):
    outcome = run(flow(retries=1)(body), answers=answers, check_determinism=True)
    assert outcome.status == status, outcome
    assert set(RAN.values()) == {1}


def test_a_flow_that_succeeds_on_its_retry_raises_no_alarm():
    @checkpoint
    def flaky():
        RAN["flaky"] += 1
        return 1 / (RAN["flaky"] - 1)

    @flow(retries=1)
    def job():
        try:
            return flaky()
        except ZeroDivisionError:
            do("tidy")
            raise

    assert run(job, check_determinism=True).result == 1
    assert RAN == {"flaky": 2, "tidy": 1}
