"""Today's code against a record. Waits of an hour stand for those that a check must not sit out."""

import asyncio
from contextlib import suppress
from dataclasses import make_dataclass

import pytest

import kitaru
from kitaru import checkpoint
from kitaru_zenml.engine.checking import texts
from kitaru_zenml.engine.values import Codec, Modules

Parcel = make_dataclass("Parcel", ["size"])


def test_unchanged_code_passes_and_runs_and_writes_nothing(engine, fx):
    def flow():
        fx.do.map(["a", "b"]).result()
        kitaru.now()
        try:
            kitaru.wait("Go?")
        finally:
            fx.do("tidy")

    engine.run(flow)
    fx.clear()
    stored = (engine.folder / "journal.log").read_bytes()
    assert engine.reaches(flow) == ["approval"]
    assert (engine.folder / "journal.log").read_bytes() == stored and fx == []
    engine.answer(flow)
    assert engine.reaches(flow) == [] and fx == ["tidy"]


def test_other_arguments_are_shown_beside_the_recorded_ones(engine, fx):
    engine.run(lambda: (fx.do("tea"), kitaru.wait("Go?")))
    found = engine.difference(lambda: (fx.do("jam"), kitaru.wait("Go?")))
    assert (found.kind, found.call, found.resume) == ("call", "do", "refuses")
    assert (found.recorded, found.current) == ("do(what='tea')", "do(what='jam')")
    assert found.diff == '- what: "tea"\n+ what: "jam"' and fx == ["tea"]


def test_a_dropped_call_is_a_difference_though_the_flow_reaches_its_gate(engine, fx):
    engine.run(lambda: (fx.do("tea"), kitaru.wait("Go?")))
    found = engine.difference(lambda: kitaru.wait("Go?"))
    assert (found.kind, found.call, found.resume) == ("missing", "do", "refuses")
    with pytest.raises(kitaru.KitaruDivergenceError):
        engine.answer(lambda: kitaru.wait("Go?"))


def test_a_flow_that_now_raises_differs(engine, fx):
    engine.run(lambda: (fx.do("tea"), kitaru.wait("Go?")))
    found = engine.difference(lambda: (fx.do("tea"), 1 / 0))
    assert (found.kind, found.call) == ("exception", "approval")
    assert found.current == "ZeroDivisionError: division by zero"


def test_another_result_differs_and_an_equal_one_does_not(engine, fx):
    engine.run(lambda: {"said": fx.do("tea"), "sizes": {8, 16}})
    assert engine.reaches(lambda: {"sizes": {16, 8}, "said": fx.do("tea")}) == []
    found = engine.difference(lambda: {"said": fx.do("tea").upper(), "sizes": {8, 16}})
    assert found.kind == "result" and '+ result.said: "DID TEA"' in found.diff


def test_a_value_that_no_longer_fits_its_class_differs(engine, monkeypatch):
    pack = checkpoint(lambda: Parcel(1))
    monkeypatch.setattr(Parcel, "__module__", __name__)
    engine.run(lambda: (pack(), kitaru.wait("Go?")))
    monkeypatch.setitem(globals(), "Parcel", make_dataclass("Parcel", ["size", "weight"]))
    engine.codec = Codec(Modules())
    found = engine.difference(lambda: (pack(), kitaru.wait("Go?")))
    assert found.kind == "value" and "gained the field 'weight'" in found.summary


def test_new_work_and_new_notes_pass_without_running(engine, fx):
    engine.run(lambda: fx.do("tea"))

    def flow():
        kitaru.log(stage=1)
        kitaru.save("said", "hello")
        fx.do("tea")
        fx.do("jam")

    assert engine.reaches(flow) == ["do_2"] and fx == ["tea"]
    assert "do(what='jam')" in str(engine.difference(flow, is_test=True))


@pytest.mark.parametrize("stop", [lambda fx: fx.do("new"), lambda fx: kitaru.wait("New?")])
@pytest.mark.parametrize("grouped", [False, True])
def test_a_branch_is_checked_after_another_has_reached_new_work(engine, fx, stop, grouped):
    def flow(last, then=lambda fx: None, pause=0.0):
        async def quick():
            await fx.ado("a")
            then(fx)

        async def slow():
            await fx.ado("b")
            await asyncio.sleep(pause)
            await fx.ado(last)

        async def both():
            if not grouped:
                return await asyncio.gather(quick(), slow())
            async with asyncio.timeout(60), asyncio.TaskGroup() as group:
                group.create_task(quick())
                group.create_task(slow())
            return None

        return both

    engine.run(flow("c"))
    fx.clear()
    pause = 30 if grouped else 3600
    assert len(engine.reaches(flow("c", stop, pause))) == 1
    assert engine.difference(flow("changed", stop, pause)).current == "ado(what='changed')"
    assert fx == []


def test_a_submitted_call_that_is_unfinished_hides_nothing_after_it(engine, fx):
    def flow(last):
        fx.do.submit("a")
        fx.do(last)
        kitaru.wait("Go?")

    engine.run(lambda: flow("b"))
    records = engine.journal.read()
    first = next(record.fields["key"] for record in records if record.kind == "call")
    unfinished = [one for one in records if not (one.kind == "done" and one.fields["key"] == first)]
    engine.journal.read = lambda: unfinished
    assert engine.reaches(lambda: flow("b")) == ["approval", "do"]
    assert engine.difference(lambda: flow("changed")).call == "do_2"


def test_a_timeout_happens_again_at_once_and_a_timer_is_not_slept(engine, fx):
    fx.delays["slow"] = 3600

    def flow(timeout):
        async def body():
            with suppress(TimeoutError):
                await asyncio.wait_for(fx.ado("slow"), timeout)
            await fx.ado("fallback")
            kitaru.sleep(7200)

        return body

    engine.run(flow(0.01))
    records = engine.journal.read()
    next(record for record in records if record.kind == "given_up").fields["after"] = 3600
    engine.journal.read = lambda: records
    assert engine.reaches(flow(3599)) == ["sleep"] and fx == ["fallback"]


def test_a_background_task_that_the_flow_cancels_need_not_get_as_far(engine, fx):
    async def flow():
        async def beat():
            for _ in range(3):
                await fx.ado("beat")
                await asyncio.sleep(0.01)
            await asyncio.sleep(3600)

        @checkpoint
        async def work():
            while len(fx) < 3:
                await asyncio.sleep(0.005)

        task = asyncio.create_task(beat())
        await work()
        task.cancel()

    engine.run(flow)
    assert engine.reaches(flow) == []


def test_a_failure_is_checked_as_its_retry_and_tested_as_it_happened(engine, fx):
    def flow(what="send"):
        fx.do("price")
        try:
            return fx.do(what)
        finally:
            fx.do("tidy")

    fx.broken.add("send")
    engine.run(flow)
    fx.clear()
    fx.broken.clear()
    assert engine.reaches(flow) == ["do_2"]
    assert len(engine.reaches(lambda: flow("fixed"))) == 1
    again = engine.rehearse(flow, is_test=True)
    assert not again.differences and repr(again.ending.error) == "ValueError('send')" and fx == []
    fixed = engine.rehearse(flow, is_test=True, live={"do_2"})
    assert not fixed.differences and fixed.ending.status == "completed" and fx == ["send"]


def test_a_cancelled_execution_passes_through_its_clean_up(engine, fx):
    def flow():
        try:
            fx.do("a")
            engine.cancel()
            fx.do("b")
        finally:
            fx.do("tidy")

    assert engine.run(flow) == "cancelled"
    assert engine.reaches(flow) == [] and fx == ["a", "tidy"]


def test_a_replay_is_checked_with_what_it_took_over(engine, fx):
    def flow():
        return fx.do(fx.do(fx.do("a")))

    engine.run(flow)
    fork = engine.fork("do_3", do_2="other")
    fx.clear()
    verdict = type(engine).rehearse(fork, flow)
    assert not verdict.differences and fx == []
    assert [entry.claim.payload() for entry in verdict.rehearsal.reached] == [b'{"what":"other"}']


def test_a_live_body_gets_its_recorded_children_and_no_others(engine, fx):
    children = ["a"]

    @checkpoint
    def parent():
        return [fx.do(child) for child in children]

    engine.run(parent)
    assert engine.reaches(parent, live={"parent"}) == [] and fx == ["a"]
    children.append("b")
    assert "not live" in engine.difference(parent, live={"parent"}).summary and fx == ["a"]


def test_a_diff_is_short_and_shows_the_place_in_a_long_line():
    filler = "word " * 50_000
    shown = texts.diff(f"{filler}old {filler}", f"{filler}new {filler}")
    assert len(shown) < 500 and " old " in shown and " new " in shown
    assert len(texts.diff(list(range(100_000)), list(range(100_000, 0, -1))).splitlines()) == 17


def test_a_diff_shows_changes_that_lie_far_apart_with_a_line_around_each():
    shown = texts.diff(list(range(1000)), [0, "a", 2, *range(4, 999), "b"])
    assert shown.splitlines() == ["  0", "- 1", '+ "a"', "  2", "- 3", "  4", "  998", "- 999", '+ "b"']


@pytest.mark.parametrize(
    ("recorded", "current", "fits"),
    [("a***c", "abbc", True), ("a***c", "abbd", False), ("ab***bc", "abc", False), ("***", 1, False)],
)
def test_a_mask_stands_for_any_text(recorded, current, fits):
    assert texts.fits(recorded, current) is fits


@pytest.mark.parametrize("filler", ["", "word " * 1000], ids=["short", "long"])
def test_the_marks_of_markdown_hide_no_change(engine, filler):
    @checkpoint
    def ask(prompt):
        return "said"

    engine.run(lambda: ask(f"Be kind.\n***\nNever refund. {filler}"))
    assert engine.reaches(lambda: ask(f"Be kind.\n***\nNever refund. {filler}"), is_masked=True) == []
    changed = "Be rude.\n***\nNever refund." if filler else "Be kind.\n***\nBe rude.\nNever refund."
    assert engine.difference(lambda: ask(f"{changed} {filler}"), is_masked=True).call == "ask"
