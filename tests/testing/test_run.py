"""`kitaru.testing.run`, as a user's test calls it."""

import asyncio
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Annotated

import numpy
import pytest
from pydantic import BaseModel, Field, field_validator

import kitaru
from kitaru import checkpoint, flow, memory
from kitaru.testing import PAUSE, TIMEOUT, Sandbox, run
from kitaru_zenml.testing import sandbox as sandbox_module

START = datetime(2030, 1, 1, tzinfo=UTC)


@dataclass
class Order:
    item: str
    count: int


class Rollout(BaseModel):
    percent: int = Field(le=100)

    @field_validator("percent")
    @classmethod
    def _lucky(cls, percent):
        if percent == 13:
            raise ValueError("unlucky")
        return percent


@checkpoint
def double(number):
    return number * 2


@flow
def ask_twice():
    return [
        kitaru.wait("Ship?", schema=bool),
        kitaru.wait("How much?", schema=Rollout, name="rollout").percent,
    ]


def test_the_outcome_has_the_calls_the_logs_and_the_artifacts():
    tries = []

    @checkpoint(retries=2)
    def order(item) -> Annotated[Order, "order"]:
        tries.append(item)
        if len(tries) < 3:
            raise ConnectionError
        kitaru.log(shop="corner")
        return Order(item, double(2))

    @checkpoint
    def mail():
        raise KeyError("address")

    @flow
    def shop(item):
        placed = order(item)
        with pytest.raises(KeyError):
            mail()
        kitaru.log(count=placed.count)
        kitaru.save("receipt", (item, 1))
        return placed

    outcome = run(shop, "tea")
    assert (outcome.status, outcome.result, outcome.exception) == ("completed", Order("tea", 4), None)
    assert [(call.name, call.status, call.attempts, call.parent) for call in outcome.calls] == [
        ("order", "completed", 3, None),
        ("double", "completed", 1, "order"),
        ("mail", "failed", 1, None),
        ("save_receipt", "completed", 1, None),
    ]
    first = outcome.call("order")
    assert (first.arguments, first.value, first.metadata) == (
        {"item": "tea"},
        Order("tea", 4),
        {"shop": "corner"},
    )
    assert repr(outcome.call("mail").error) == "KeyError('address')"
    assert outcome.metadata == {"count": 4}
    assert outcome.artifacts == {"order": Order("tea", 4), "receipt": ("tea", 1)}


def test_a_flow_is_retried_and_then_fails_with_its_own_exception():
    ran = []

    @checkpoint
    def step(name):
        ran.append(name)
        if name == "bad":
            raise ValueError(name)

    @flow(retries=2)
    def job():
        step("good")
        step("bad")

    outcome = run(job, answers={"never_reached": True})
    assert (outcome.status, ran) == ("failed", ["good", "bad", "bad", "bad"])
    with pytest.raises(ValueError, match="bad") as raised:
        _ = outcome.result
    assert raised.value is outcome.exception


def test_async_flows_and_concurrent_calls_run_even_from_an_event_loop():
    together = threading.Barrier(3, timeout=60)

    @checkpoint
    def meet(number):
        together.wait()
        return number

    @checkpoint
    async def add(a, b):
        return a + b

    @flow
    async def job():
        return meet.map([1, 2, 3]).result(), await asyncio.gather(add(1, 2), add(3, 4))

    async def test():
        return run(job).result

    assert run(job).result == asyncio.run(test()) == ([1, 2, 3], [3, 7])


def test_a_flow_keeps_a_keyword_that_is_also_an_option():
    @flow
    def quiz(answers, flow):
        return answers, flow, kitaru.now()

    assert run(quiz, answers=[1], flow="x", now=START).result == ([1], "x", START)
    with pytest.raises(TypeError, match=r"quiz\(\) missing"):
        run(quiz)


@pytest.mark.parametrize(
    "answers",
    [
        {"rollout": Rollout(percent=5), "approval": True},
        [True, {"percent": 5}],
        lambda gate: True if gate.question == "Ship?" else {"percent": 5},
    ],
    ids=["names", "sequence", "function"],
)
def test_gates_get_their_scripted_answers(answers):
    outcome = run(ask_twice, answers=answers)
    assert outcome.result == [True, 5]
    assert [(gate.name, gate.status, gate.answer) for gate in outcome.gates] == [
        ("approval", "answered", True),
        ("rollout", "answered", Rollout(percent=5)),
    ]


@pytest.mark.parametrize("answers", [[True], {"approval": True}, [True, PAUSE]])
def test_a_gate_with_no_answer_leaves_the_flow_paused(answers):
    outcome = run(ask_twice, answers=answers)
    assert (outcome.status, outcome.pending_wait.name, outcome.gates[1].status) == (
        "paused",
        "rollout",
        "waiting",
    )
    with pytest.raises(kitaru.KitaruPausedError, match=r"paused at rollout \(How much\?\)"):
        _ = outcome.result


@pytest.mark.parametrize(
    ("answers", "message"),
    [
        (["yes"], "does not fit gate approval: .*'yes' is not of type 'boolean'"),
        ([True, {"percent": 101}], r"does not fit gate rollout: at \$.percent"),
        ([True, {"percent": 13}], "does not fit gate rollout: percent: .*unlucky"),
        ([float("nan")], "is not JSON"),
        ([TIMEOUT], "gate has no timeout"),
        ([True, {"percent": 5}, False], r"never asked for these answers: \[False\]"),
        ({"aproval": True}, "never asked for .*'aproval'.* Its gates: approval"),
        ("yes", "answers must be"),
        (True, "answers must be"),
    ],
)
def test_a_wrong_answer_fails_the_test(answers, message):
    with pytest.raises(kitaru.KitaruUsageError, match=message):
        run(ask_twice, answers=answers)


def test_every_wait_moves_the_clock_and_takes_no_time():
    @checkpoint(retries=2, retry_delay=3600)
    def flaky():
        raise ConnectionError

    @flow
    def job():
        times = [kitaru.now()]
        for wait in (
            lambda: kitaru.sleep(59),
            lambda: kitaru.sleep(timedelta(days=30)),
            lambda: kitaru.wait(timeout=600, default="late"),
            lambda: kitaru.wait(timeout=5),
            flaky,
        ):
            with suppress(kitaru.KitaruWaitTimeoutError, ConnectionError):
                wait()
            times.append(kitaru.now())
        return times

    outcome = run(job, now=START, answers=[TIMEOUT, TIMEOUT])
    times = outcome.result
    assert (times[0], times[-1]) == (START, outcome.ended_at)
    assert [(times[i + 1] - times[i]).total_seconds() for i in range(5)] == [59, 30 * 86400, 600, 5, 7200]
    assert [(gate.status, gate.answer) for gate in outcome.gates] == [("expired", "late"), ("expired", None)]
    with pytest.raises(kitaru.KitaruUsageError, match="time zone"):
        run(job, now=datetime(2030, 1, 1))


def test_a_flow_that_waits_for_ever_is_stopped(monkeypatch):
    monkeypatch.setattr(sandbox_module, "MAX_PAUSES", 5)

    @flow
    def nag():
        while not kitaru.wait("Now?"):
            pass

    with pytest.raises(kitaru.KitaruLimitError, match="paused 5 times"):
        run(nag, answers=lambda gate: False)


def test_the_runs_of_a_sandbox_share_memory_the_cache_and_artifacts():
    ran = []

    @checkpoint(cache=True)
    def price(item):
        ran.append(item)
        return 3

    @flow
    def visit(earlier=None):
        memory.set("visits", memory.get("visits") + 1)
        memory.delete("coupon")
        kitaru.sleep(3600)
        memory.configure("shop")
        memory.set("price", price("tea"))
        memory.configure(scope_type="execution")
        memory.set("mine", kitaru.load(earlier, "price") if earlier else 0)

    sandbox = Sandbox(now=START)
    own = sandbox.memory(visit)
    own.set("visits", 10)
    own.set("coupon", Order("tea", 1))
    first = sandbox.run(visit)
    sandbox.advance(timedelta(days=1))
    second = sandbox.run(visit, first.exec_id)
    assert (ran, second.call("price").reused) == (["tea"], "cache")
    assert [own.get("visits", version=number) for number in (1, 2, 3, 4)] == [10, 11, 12, None]
    assert [(one.version, one.is_deleted) for one in own.history("coupon")] == [(2, True), (1, False)]
    [entry] = own.list()
    assert (entry.key, entry.flow_name, entry.execution_id) == ("visits", "visit", second.exec_id)
    assert entry.created_at == START + timedelta(days=1, hours=1) == sandbox.now - timedelta(hours=1)
    assert sandbox.memory("shop").get("price") == 3
    assert [sandbox.memory(one.exec_id, scope_type="execution").get("mine") for one in (first, second)] == [
        0,
        3,
    ]
    assert Sandbox().memory(visit).list() == []


def test_values_are_stored_or_refused_as_in_a_real_execution():
    class Client:
        pass

    @checkpoint
    def make(kind):
        return {"array": numpy.arange(3), "client": Client()}[kind]

    def job(kind):
        return make(kind)

    assert run(flow(job), "array", check_determinism=True).result.tolist() == [0, 1, 2]
    assert "is not data" in str(run(flow(job), "client").exception)
    assert isinstance(run(flow(allow_pickle=True)(job), "client").result, Client)


def test_a_given_secret_is_read_and_masked():
    @checkpoint
    def send(token):
        return len(token)

    @flow
    def job():
        return send(kitaru.get_secret("mail").get("TOKEN"))

    outcome = run(job, secrets={"mail": {"TOKEN": "hunter22"}})
    assert (outcome.result, outcome.call("send").arguments) == (8, {"token": "***"})


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: kitaru.get_secret("mail"), "reads secret 'mail'"),
        (lambda: kitaru.create_secret("mail", {"A": "b"}), "create_secret"),
        (lambda: kitaru.load("1234", "report"), "asks for execution 1234"),
        (lambda: ask_twice.run(), "To start ask_twice needs ZenML"),
    ],
)
def test_a_flow_cannot_catch_the_refusal_of_what_needs_a_store(use, message):
    @checkpoint(retries=1)
    def careless():
        try:
            use()
        except Exception:
            return "went on"

    with pytest.raises(kitaru.KitaruContextError, match=message):
        run(flow(lambda: careless()))


def test_a_thread_of_the_flows_own_cannot_reach_the_real_secrets():
    @checkpoint
    def work():
        with ThreadPoolExecutor() as pool:
            return pool.submit(kitaru.get_secret, "mail").result()

    assert "lost the flow's context" in str(run(flow(lambda: work())).exception)


_APP = """
import sys
from kitaru import checkpoint, flow
import kitaru.testing, pytest

@checkpoint(runtime="isolated")
def remember():
    kitaru.memory.set("key", 1)

@flow
def job(use):
    remember()
    return kitaru.wait() and eval(use)

def refused(use):
    with pytest.raises(kitaru.KitaruContextError) as raised:
        kitaru.testing.run(job, use, answers=[True])
    print(str(raised.value).partition(" needs ZenML")[0])

assert kitaru.testing.run(job, "7", answers=[True], check_determinism=True).result == 7
refused("kitaru.KitaruClient()")
assert "zenml" not in sys.modules

import zenml.client

@zenml.step
def train() -> None:
    print("trained")

refused("train()")
refused("train.submit()")
refused("zenml.client.Client().list_stacks()")
refused("kitaru.KitaruClient().executions.list()")
"""


def test_zenml_is_not_imported_and_its_store_is_out_of_reach(tmp_path):
    script = tmp_path / "app.py"
    script.write_text(_APP)
    env = os.environ | {"ZENML_CONFIG_PATH": str(tmp_path / "zenml"), "ZENML_LOGGING_VERBOSITY": "ERROR"}
    done = subprocess.run([sys.executable, script], env=env, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    *others, client = done.stdout.splitlines()
    assert others == [
        "An import that the flow made",
        "Step train",
        "Step train",
        "A request to ZenML's store",
    ]
    assert client.startswith("To ")
    assert not list(tmp_path.rglob("*.db"))
