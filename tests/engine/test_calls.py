"""Signatures, identity, failures, retries and values of checkpoint calls."""

import contextvars
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import BaseModel

import kitaru
from kitaru import checkpoint, wait
from kitaru_zenml.engine.masking import Mask, credentials
from kitaru_zenml.errors import KitaruContextError, KitaruDivergenceError, KitaruOwnershipError


class Order(BaseModel):
    items: list[str]


def steps(fx, *whats):
    return lambda: [wait() if what == "gate" else fx.do(what) for what in whats]


def test_every_kind_of_signature_replays(engine, fx):
    @checkpoint
    def anything(a, /, b=2, *rest, c, **more):
        fx.append("anything")
        return a, b, rest, c, more

    class Shop:
        @checkpoint
        def sell(self, order: Order, client):
            fx.append("sell")
            return order, client.locked()

        @classmethod
        @checkpoint
        def title(cls, mark):
            fx.append("title")
            return cls.__name__ + mark

    def flow():
        sold = Shop().sell(Order(items=["a"]), threading.Lock())
        return anything(1, 2, 3, c=4, d=5), sold, Shop.title("!"), wait()

    engine.run(flow)
    engine.answer(flow)
    assert engine.result == ((1, 2, (3,), 4, {"d": 5}), (Order(items=["a"]), False), "Shop!", True)
    assert fx == ["sell", "anything", "title"]


def test_equal_calls_each_run_under_their_own_name(engine, fx):
    engine.run(steps(fx, "a", "a", "a"))
    assert (fx, engine.names) == (["a"] * 3, ["do", "do_2", "do_3"])


@pytest.mark.parametrize("now", [("new", "a", "gate"), ("changed", "gate"), ("gate", "b"), ()])
def test_a_changed_flow_diverges_and_stays_resumable(engine, fx, now):
    old = steps(fx, "a", "gate")
    engine.run(old)
    with pytest.raises(KitaruDivergenceError, match=r"recorded: do\(what='a'\)"):
        engine.answer(steps(fx, *now))
    assert (engine.run(old), fx) == ("completed", ["a"])


def test_nothing_runs_after_a_swallowed_divergence(engine, fx):
    @checkpoint
    def renamed(what):
        fx.append("renamed")

    def flow():
        try:
            renamed("a")
        except BaseException:
            fx.do("b")

    engine.run(steps(fx, "a", "gate"))
    with pytest.raises(KitaruDivergenceError):
        engine.run(flow)
    assert fx == ["a"]


def test_a_retry_keeps_a_caught_failure_and_the_gate_in_its_handler(engine, fx):
    def flow():
        try:
            fx.do("first")
        except ValueError as error:
            caught = str(error), wait()
        return caught, fx.do("last")

    fx.broken = {"first", "last"}
    engine.run(flow)
    assert engine.answer(flow) == "failed"
    fx.broken = set()
    engine.retry(flow)
    assert (engine.result, fx) == ((("first", True), "did last"), ["first", "last", "last"])


@pytest.mark.parametrize("culprit", ["call", "flow"])
def test_a_retry_gets_past_the_clean_up_of_its_failure(engine, fx, culprit):
    def flow():
        try:
            fx.do("call")
            if "flow" in fx.broken:
                raise KeyError
            fx.do("more")
        except Exception:
            fx.do("alert")
            raise
        finally:
            fx.do("release")

    fx.broken = {culprit}
    engine.run(flow)
    fx.broken = set()
    assert engine.retry(flow) == "completed"
    assert fx.counts == {"call": 1 + (culprit == "call"), "alert": 1, "release": 1, "more": 1}


def test_retrying_inside_an_except_block_never_repeats_a_finished_call(engine, fx):
    flow = steps(fx, "a", "gate", "b")
    fx.broken = {"a", "b"}
    engine.run(flow)
    try:
        raise engine.ending.error
    except ValueError:
        fx.broken = {"b"}
        engine.retry(flow)
        engine.answer(flow)
    fx.broken = set()
    assert (engine.retry(flow), fx) == ("completed", ["a", "a", "b", "b"])


def test_a_retry_may_fix_the_failed_calls_arguments(engine, fx):
    fx.broken = {"typo"}
    engine.run(lambda: fx.do.map(["typo", "b"]).result())
    engine.retry(lambda: fx.do.map(["a", "b"]).result())
    assert (engine.result, sorted(fx)) == (["did a", "did b"], ["a", "b", "typo"])


def test_a_retried_call_is_held_to_its_arguments_again(engine, fx):
    fx.broken = {"a"}
    engine.run(steps(fx, "a"))
    fx.broken = set()
    with pytest.raises(KitaruOwnershipError):
        engine.retry(lambda: (fx.do("a"), engine.crash()))
    with pytest.raises(KitaruDivergenceError):
        engine.run(steps(fx, "changed"))


def test_failed_attempts_count_across_crashes_under_one_key(engine, fx):
    @checkpoint(retries=2, retry_delay=0)
    def flaky():
        fx.append(kitaru.idempotency_key())
        if len(fx) == 2:
            engine.crash()
        raise ValueError

    with pytest.raises(KitaruOwnershipError):
        engine.run(flaky)
    assert (engine.run(flaky), fx) == ("failed", [fx[0]] * 4)
    engine.another().run(flaky)
    assert len(set(fx)) == 2


def test_retries_back_off_with_fresh_arguments(engine, fx):
    @checkpoint(retries=2, retry_delay=0.01)
    def flaky(items):
        fx.append(items.pop())
        raise ValueError

    engine.run(lambda: flaky([1]))
    first, second, third = (record.fields for _, record in engine.history.attempts)
    assert fx == [1, 1, 1]
    assert second["start"] - first["end"] >= 0.01
    assert third["start"] - second["end"] >= 0.02


def test_a_parents_next_attempt_reruns_only_its_failed_children(engine, fx):
    @checkpoint(retries=1, retry_delay=0)
    def parent():
        futures = fx.do.map(["a", "b", "c"])
        return futures.result()

    fx.broken = {"b", "c"}
    engine.run(parent)
    assert fx.counts == {"a": 1, "b": 2, "c": 2}


@pytest.mark.parametrize("read", [True, False])
def test_one_retry_reruns_every_failure_of_a_wide_map(engine, fx, read):
    def flow():
        futures = fx.do.map(range(200))
        return futures.result() if read else None

    fx.broken = {3, 50, 199}
    assert engine.run(flow) == "failed"
    fx.broken = set()
    assert (engine.retry(flow), len(fx)) == ("completed", 203)


def test_nested_maps_do_not_starve(engine, fx):
    @checkpoint
    def parent(n):
        return fx.do.submit(n).result()

    engine.run(lambda: parent.map(range(70)).result())
    assert engine.result == [f"did {n}" for n in range(70)]


@pytest.mark.parametrize("copied", [True, False])
def test_a_flows_own_threads_are_refused(engine, fx, copied):
    def flow():
        context = contextvars.copy_context() if copied else contextvars.Context()
        with ThreadPoolExecutor() as pool:
            pool.submit(context.run, fx.do, "a").result()

    engine.run(flow)
    assert (type(engine.ending.error), fx) == (KitaruContextError, [])


def test_an_unstorable_result_fails_once_and_says_where(engine, fx):
    @checkpoint(retries=3)
    def connect():
        fx.append("connect")
        return {"pool": [threading.Lock()]}

    engine.run(connect)
    assert 'connect cannot be stored, at result["pool"][0]' in str(engine.ending.error)
    assert fx == ["connect"]


def test_changing_results_and_arguments_does_not_change_the_record(engine, fx):
    @checkpoint
    def grow(items):
        items.append("body")
        return items

    def flow():
        mine = []
        grown = grow(mine)
        grown.append("flow")
        fx.append((mine, grown, kitaru.now(), kitaru.uuid4(), kitaru.random()))
        wait()

    engine.run(flow)
    engine.answer(flow)
    assert fx[0] == fx[1]
    assert fx[0][:2] == ([], ["body", "flow"])


@pytest.fixture
def cached(fx):
    @checkpoint(cache=True)
    def double(n):
        fx.append(n)
        return n * 2

    return double


def test_the_cache_is_shared_by_equal_calls_only(engine, fx, cached):
    engine.run(lambda: cached(1))
    other = engine.another()
    other.run(lambda: (cached(n=1), cached(2)))
    assert (other.result, fx) == ((2, 4), [1, 2])
    other.another().run(lambda: cached(threading.Lock()))
    assert fx == [1, 2]


def test_a_cached_value_that_cannot_be_rebuilt_is_a_miss(engine, cached):
    engine.cache.get = lambda key: b'{"$":"unheard-of","v":1}'
    engine.run(lambda: cached(1))
    assert engine.result == 2


def test_a_full_cache_does_not_fail_the_call(engine, cached):
    def put(key, data):
        raise OSError("full")

    engine.cache.put = put
    engine.run(lambda: cached(1))
    assert engine.result == 2


def test_a_fork_runs_from_the_cut_and_keeps_earlier_answers(engine, fx):
    flow = steps(fx, "a", "gate", "b", "c")
    engine.run(flow)
    engine.answer(flow)
    assert (engine.fork("do_2").run(flow), fx) == ("completed", ["a", "b", "c", "b", "c"])
    assert engine.fork("do").run(flow) == "paused"


def test_an_override_replaces_a_result_and_voids_approvals(engine, fx):
    flow = steps(fx, "a", "gate", "b")
    engine.run(flow)
    engine.answer(flow)
    fork = engine.fork("do_2", do="other")
    assert fork.run(flow) == "paused"
    fork.answer(flow, False)
    assert (fork.result, fx) == (["other", False, "did b"], ["a", "b", "b"])


def test_names_that_differ_in_case_alone_are_numbered_apart(engine):
    def fetch():
        pass

    def Fetch():
        pass

    engine.run(lambda: [checkpoint(function)() for function in (fetch, Fetch)])
    assert engine.names == ["fetch", "Fetch_2"]


@pytest.mark.parametrize("size", [10, 2_000_000])
def test_text_that_a_call_passes_on_is_still_known_as_its_first_makers(engine, size):
    @checkpoint
    def draft():
        return "x" * size

    @checkpoint
    def screen(text):
        return text

    @checkpoint
    def send(raw, screened):
        pass

    def flow():
        raw = draft()
        send(raw, screen(raw))

    assert engine.run(flow) == "completed"
    history = engine.history
    sources = {name: history.calls[key].name for name, key in history.named("send").details["inputs"].items()}
    assert sources == {"raw": "draft", "screened": "screen"}


def test_a_password_in_a_url_is_a_credential_whatever_its_variable_is_called():
    variables = {
        "DATABASE_URL": "postgresql+psycopg://app:a-long@password@db:5432/shop",
        "LOCAL_URL": "postgres://postgres:postgres@localhost/shop",
        "SITE": "https://example.com:8080/@shop",
    }
    mask = Mask(credentials(variables))
    assert [*map(mask.text, variables.values())] == [
        "postgresql+psycopg://***@db:5432/shop",
        "postgres://***@localhost/shop",
        variables["SITE"],
    ]
    assert mask.text("postgres refused a-long@password") == "postgres refused ***"
