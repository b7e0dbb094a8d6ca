"""OpenTelemetry spans, as the SDK's in-memory exporter receives them."""

import json
import os
import signal

import pytest

# A batch waits for ever, so a span arrives only if something flushes it. Each process adds to one file.
TELEMETRY = """
    import json
    from opentelemetry import trace
    from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
    from world import HERE, effect

    class Kept(InMemorySpanExporter):
        def export(self, spans):
            result = super().export(spans)
            with (HERE / "spans").open("a") as file:
                file.writelines(span.to_json(None) + "\\n" for span in self.get_finished_spans())
            self.clear()
            return result

    class Counted(SpanProcessor):
        def on_start(self, span, parent_context=None):
            effect("span")

    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(Counted())
    provider.add_span_processor(BatchSpanProcessor(Kept(), schedule_delay_millis=10**9))
    trace.set_tracer_provider(provider)
    span = trace.get_tracer("app").start_as_current_span
"""
UNDER_A_REQUEST = 'with span("request"):\n    job.run()'


class Traced:
    def __init__(self, project):
        self.project = project
        self._seen = 0
        project.write("telemetry.py", TELEMETRY)

    def script(self, body, main="job.run()"):
        file = self.project.script(body, main)
        file.write_text(f"from telemetry import provider, span\n{file.read_text()}")

    def take(self):
        """The new spans, each with its `path` from the root. Every one that was started has ended."""
        spans = [json.loads(line) for line in (self.project.folder / "spans").read_text().splitlines()]
        assert len(spans) == self.project.counts["span"]
        by_id = {one["context"]["span_id"]: one for one in spans}

        def path(one):
            name = one["name"].removeprefix("checkpoint ")
            return f"{path(by_id[one['parent_id']])} > {name}" if one["parent_id"] else name

        new, self._seen = spans[self._seen :], len(spans)
        return [one | {"path": path(one)} for one in sorted(new, key=lambda one: one["start_time"])]

    def outcomes(self):
        return [
            (one["path"], one["attributes"].get("kitaru.status"), one["status"].get("description"))
            for one in self.take()
        ]


@pytest.fixture
def traced(project):
    return Traced(project)


def test_own_spans_nest_under_attempts_in_threads_and_tasks(project, traced):
    traced.script(
        """
        @checkpoint
        def inner(name):
            with span(name):
                return kitaru.now()

        @checkpoint
        def outer():
            return inner("child")

        @checkpoint
        async def later(name):
            await asyncio.sleep(0)
            with span(name):
                await asyncio.sleep(0)

        @flow
        async def job():
            outer()
            await inner.submit("thread")
            await asyncio.gather(later("one"), later("two"))
        """,
        UNDER_A_REQUEST,
    )
    project.run()
    spans = traced.take()
    assert sorted(one["path"].removeprefix("request > flow job > ") for one in spans[2:]) == [
        *("inner", "inner > thread"),
        *("later", "later", "later > one", "later > two"),
        *("outer", "outer > inner", "outer > inner > child"),
    ]
    assert len({one["parent_id"] for one in spans if one["name"] in ("one", "two")}) == 2


def test_attempts_have_their_figures_and_masked_errors_and_no_values(project, traced):
    traced.script("""
        from kitaru_zenml.authoring.pricing import count_request
        models = ["gpt-4o", "unheard-of"]

        @checkpoint(retries=1, retry_delay=0, type="llm_call")
        def ask(prompt):
            count_request(models.pop(), "openai", 1000, 10)
            if models:
                raise ValueError(f"refused {os.environ['MODEL_API_KEY']}")
            return "private answer"

        @flow
        def job():
            ask("private prompt")
            raise KeyError(os.environ["MODEL_API_KEY"])
    """)
    exec_id = project.run(status=1, env={"MODEL_API_KEY": "sk-private-0123456789"}).exec_id
    whole, failed, done = spans = traced.take()
    assert "private" not in str(spans)
    assert [one["status"] for one in spans] == [
        {"status_code": "ERROR", "description": "KeyError: '***'"},
        {"status_code": "ERROR", "description": "ValueError: refused ***"},
        {"status_code": "UNSET"},
    ]
    assert done["attributes"] == {
        "kitaru.execution.id": exec_id,
        "kitaru.flow": "job",
        "kitaru.status": "completed",
        "kitaru.call.name": "ask",
        "kitaru.call.id": project.get(exec_id)["checkpoints"][0]["call_id"],
        "kitaru.call.type": "llm_call",
        "kitaru.attempt": 2,
        "kitaru.usage.requests": 1,
        "kitaru.usage.input_tokens": 1000,
        "kitaru.usage.output_tokens": 10,
        "kitaru.usage.cost_usd": 0.0026,
        "kitaru.usage.known_cost_usd": 0.0026,
        "kitaru.usage.unpriced_requests": 0,
    }
    assert whole["attributes"]["kitaru.usage.input_tokens"] == 2000
    assert "kitaru.usage.cost_usd" not in whole["attributes"] | failed["attributes"]


def test_a_pause_is_no_error_and_calls_that_do_not_run_make_no_span(project, traced):
    traced.script("""
        @checkpoint(cache=True)
        def cached(key):
            pass

        @checkpoint
        def before():
            pass

        @checkpoint
        def after():
            pass

        @flow
        def job():
            cached(os.getcwd())
            cached(os.getcwd())
            before()
            kitaru.wait("Go on?")
            after()
    """)
    exec_id = project.run().exec_id
    assert traced.outcomes() == [
        ("flow job", "paused", None),
        ("flow job > cached", "completed", None),
        ("flow job > before", "completed", None),
    ]
    project.answer(exec_id, True)
    assert traced.outcomes() == [("flow job", "completed", None), ("flow job > after", "completed", None)]
    words = ("--from", "before", "--overrides", '{"checkpoint.before": null}')
    replay = project.json("executions", "replay", exec_id, *words)["exec_id"]
    assert traced.outcomes() == [("flow job", "paused", None)]

    project.edit("    before()\n", "    after()\n")
    project.answer(replay, True, status=1)
    [(_, status, error)] = traced.outcomes()
    assert status == "interrupted" and error.startswith("KitaruDivergenceError: ")


HELD = """
    from kitaru_zenml.runtime.workers import shutdown
    shutdown.GRACE = 0

    @checkpoint
    def inner():
        pass

    @checkpoint
    def slow():
        hold("go")
        inner()

    @flow
    def job():
        slow()
"""


@pytest.mark.parametrize(
    ("cause", "of_flow", "of_call"),
    [
        ("cancel", "cancelled", "cancelled"),
        ("SIGINT", "paused", "interrupted"),
        ("SIGTERM", *["interrupted"] * 2),
    ],
)
def test_no_span_stays_open_when_a_worker_is_stopped(project, traced, cause, of_flow, of_call):
    traced.script(HELD)
    worker = project.held("go")
    if cause == "cancel":
        project.cli("executions", "cancel", worker.exec_id, "--detach")
        project.set("go")
    else:
        os.kill(worker.pid, getattr(signal, cause))
    worker.wait(None)
    assert traced.outcomes() == [("flow job", of_flow, None), ("flow job > slow", of_call, None)]


def test_a_worker_in_its_own_process_goes_on_under_the_callers_span_and_flushes(project, traced):
    traced.script(
        """
        @checkpoint
        def where():
            effect(f"worker {os.getpid()}")

        @flow(image=kitaru.ImageSettings(environment={"APART": "1"}))
        def job():
            where()
            kitaru.wait("Go on?")
        """,
        f"{UNDER_A_REQUEST}\nprovider.shutdown()",
    )
    caller = project.run()
    assert [one["path"] for one in traced.take()] == [
        "request",
        "request > flow job",
        "request > flow job > where",
    ]
    assert f"worker {caller.pid}" not in project.effects
    project.answer(caller.exec_id, True)
    assert traced.outcomes() == [("flow job", "completed", None)]


def test_an_agents_requests_and_tools_are_spans(project, traced):
    traced.script(
        """
        from kitaru.adapters.pydantic_ai import KitaruAgent
        from pydantic_ai import Agent

        def look_up() -> str:
            with span("query"):
                return "found"

        agent = KitaruAgent(Agent("test", name="helper", tools=[look_up]))

        @flow
        def job():
            agent.run_sync("Hello")
        """
    )
    project.run()
    spans = traced.take()
    calls = ["helper_model_request", "look_up_tool", "look_up_tool > query", "helper_model_request"]
    assert [one["path"] for one in spans[1:]] == [f"flow job > {path}" for path in calls]
    assert spans[1]["attributes"]["kitaru.usage.input_tokens"] > 0


def test_a_span_processor_that_raises_does_not_fail_the_flow(project, traced):
    traced.script(
        """
        from opentelemetry.sdk.trace import SpanProcessor

        class Broken(SpanProcessor):
            def on_start(self, span, parent_context=None):
                assert "first" not in span.name

            def on_end(self, span):
                raise OSError("no collector")

        provider.add_span_processor(Broken())

        @checkpoint
        def first():
            return 1

        @flow
        def job():
            return first()
        """,
        "print(job.run().wait())",
    )
    assert project.run().stdout == "1\n"


def test_without_a_provider_none_is_set_and_nothing_of_the_tracer_is_loaded(project):
    project.script(
        """
        @checkpoint
        def look():
            from opentelemetry import trace
            return type(trace.get_tracer_provider()).__name__, trace.get_current_span() is trace.INVALID_SPAN

        @flow
        def job():
            return look()
        """,
        'print(job.run().wait(), "opentelemetry.sdk.trace" in sys.modules)',
    )
    assert project.run().stdout == "('ProxyTracerProvider', True) False\n"
