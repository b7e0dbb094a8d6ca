"""A cancel or a takeover at every boundary, for each driver of `test_scenarios.py`, on the engine alone."""

import asyncio
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

import kitaru
from kitaru_zenml.errors import KitaruOwnershipError

DRIVERS = sorted((Path(__file__).parent / "programs").glob("*_driver.py"))
CALLS = ["request 1", "search", "request 2", "pay", "request 3"]


class Job:
    """A flow that runs an agent, then mails its answer, and cleans up whatever happens."""

    def __init__(self, engine, run, is_streamed):
        self.engine, self.run, self.is_streamed = engine, run, is_streamed
        self.effects, self.cancels_in, self.answers = [], None, {}

    def happen(self, what):
        self.effects.append(what)
        if what == self.cancels_in:
            self.engine.cancel()
        return what

    def agent(self):
        def search() -> str:
            return self.happen("search")

        def pay() -> str:
            return self.happen("pay")

        def reply(turn, results):
            self.happen(f"request {turn + 1}")
            return [[("search", {})], [("pay", {})], "done"][turn]

        async def tokens(text):
            for letter in text:
                await asyncio.sleep(0)
                yield letter

        scenario = SimpleNamespace(
            tools=[search, pay],
            answers=self.answers,
            retries=2,
            on_token=len if self.is_streamed else None,
            mcp_server=None,
            reply=reply,
            tokens=tokens,
        )
        return self.run(scenario, durable=True)

    def step(self, what):
        @kitaru.checkpoint
        def step(what):
            self.happen(what)

        step(what)

    def flow(self):
        try:
            self.agent()
            self.step("mail")
        except Exception:
            self.step("apologise")
        finally:
            self.step("release")


@pytest.fixture(scope="module", params=DRIVERS, ids=lambda path: path.stem)
def driver(request):
    return runpy.run_path(str(request.param))


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def job(request, engine, driver):
    return Job(engine, driver["run"], request.param)


@pytest.mark.parametrize("during", CALLS)
def test_the_call_in_flight_ends_and_only_the_clean_up_follows(engine, job, during):
    job.cancels_in = during
    assert engine.run(job.flow) == "cancelled", engine.ending
    assert job.effects == [*CALLS[: CALLS.index(during) + 1], "release"]
    assert {record.kind for _, record in engine.history.attempts} == {"done"}


@pytest.mark.parametrize("during", CALLS)
def test_a_worker_that_is_replaced_in_a_call_stops_whatever_the_framework_makes_of_it(engine, job, during):
    def happen(what):
        job.effects.append(what)
        if what == during:
            engine.crash()
            job.step("nested")
        return what

    job.happen = happen
    with pytest.raises(KitaruOwnershipError):
        engine.run(job.flow)
    assert (job.effects, engine.history.end) == (CALLS[: CALLS.index(during) + 1], None)


def test_a_cancel_at_an_approval_cleans_up_and_does_not_call_the_tool(engine, job):
    job.answers = {"pay": True}
    assert (engine.run(job.flow), job.effects) == ("paused", CALLS[:3])
    engine.cancel()
    assert (engine.run(job.flow), job.effects) == ("cancelled", [*CALLS[:3], "release"])


def test_a_cancel_just_before_an_approval_opens_no_gate(engine, job):
    job.answers, job.cancels_in = {"pay": True}, "request 2"
    assert (engine.run(job.flow), job.effects) == ("cancelled", [*CALLS[:3], "release"])


def test_a_cancel_after_the_agent_replays_it_to_reach_the_clean_up(engine, job):
    def flow():
        job.agent()
        try:
            kitaru.wait(prompt="mail?")
        finally:
            job.step("release")

    job.answers = {"pay": True}
    assert (engine.run(flow), engine.answer(flow)) == ("paused", "paused")
    engine.cancel()
    assert (engine.run(flow), job.effects) == ("cancelled", [*CALLS, "release"])


@pytest.mark.parametrize(("during", "before"), [("open", ["open"]), ("search", ["open", "mail"])])
def test_an_agent_may_be_the_clean_up(engine, job, during, before):
    def flow():
        try:
            job.step("open")
            job.step("mail")
        finally:
            job.agent()
        job.step("after")

    job.cancels_in = during
    assert (engine.run(flow), job.effects) == ("cancelled", [*before, *CALLS])


def test_an_agent_in_a_finally_block_still_asks_for_approval(engine, job):
    def flow():
        try:
            job.step("open")
        finally:
            job.agent()

    job.answers = {"pay": True}
    assert (engine.run(flow), job.effects) == ("paused", ["open", *CALLS[:3]])
    assert (engine.answer(flow), job.effects) == ("completed", ["open", *CALLS])
