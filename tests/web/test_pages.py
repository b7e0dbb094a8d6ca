"""The dashboard's pages and forms, over plain HTTP."""

import html
import json
import math
import re
import time
from contextlib import nullcontext
from unittest.mock import Mock

import httpx
import pytest

from kitaru_zenml.backend.executions import listings
from kitaru_zenml.errors import KitaruUsageError
from kitaru_zenml.operations.conversations import Turn, turns
from kitaru_zenml.operations.timelines import Row, Stretch
from kitaru_zenml.surfaces.web.axis import Axis
from kitaru_zenml.surfaces.web.forms import Form

ORDER = """
    from typing import Literal
    from pydantic import BaseModel, Field

    class Order(BaseModel):
        size: Literal["small", "large"]
        count: int = Field(gt=0)
        note: str | None = None

    @flow
    def job():
        return kitaru.wait("Well, " * 60 + "which order?", schema=Order, name="order")
"""


@pytest.fixture
def visitor(served):
    with httpx.Client(base_url=served.url, trust_env=False, follow_redirects=True, timeout=120) as client:
        assert "No executions yet" in client.get(served.sign_in_url).text
        yield client


def hidden(page):
    found = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page)
    return {name: html.unescape(value) for name, value in found}


def test_the_inbox_explains_a_bad_answer_and_takes_a_good_one(project, served, visitor):
    assert "Nothing is waiting" in visitor.get("/inbox").text
    project.script(ORDER)
    exec_id = project.run().exec_id
    inbox = visitor.get("/inbox").text
    assert "which order?" in inbox
    assert "which order?" in visitor.get("/inbox?page=9").text
    assert exec_id in visitor.get("/?status=paused&flow=job").text
    assert "No execution matches" in visitor.get("/?status=failed").text

    form = hidden(inbox) | {"field.size": '"large"', "field.count": "0", "field.note": "by <noon>"}
    refused = visitor.post(f"/inbox/{exec_id}", data=form)
    assert refused.status_code == 422
    for kept in ("minimum of 0", "by &lt;noon&gt;</textarea>", "selected>large"):
        assert kept in refused.text

    form |= {"field.count": "2", "field.note": ""}
    assert visitor.post(f"/inbox/{exec_id}", data=form | {"form_token": ""}).status_code == 403
    assert visitor.post(f"/inbox/{exec_id}", data=form | {"condition": "order#2"}).status_code == 409
    assert "Your answer is recorded" in visitor.post(f"/inbox/{exec_id}", data=form).text
    assert served.until(exec_id, "completed")["result"] == {"size": "large", "count": 2, "note": None}


def test_the_inbox_shows_all_of_a_gate_and_why_the_flow_refused_an_answer(project, served, visitor):
    project.script("""
        from pydantic import BaseModel, Field, field_validator

        class Verdict(BaseModel):
            blocked: bool = Field(description="Stops the release")

            @field_validator("blocked")
            @classmethod
            def check(cls, value):
                raise ValueError("not on a Friday")

        @flow
        def job():
            kitaru.wait("Ship it?", schema=Verdict, metadata={"backup": None, "full_question": "Other?"})
    """)
    exec_id = project.run().exec_id
    inbox = visitor.get("/inbox").text
    for shown in ("Ship it?", "<dt>backup</dt><dd>null", 'value="true">Yes<', "Stops the release"):
        assert shown in inbox
    visitor.post(f"/inbox/{exec_id}", data=hidden(inbox) | {"field.blocked": "true"}).raise_for_status()
    project.until(lambda: time.sleep(0.2) or "not on a Friday" in visitor.get("/inbox").text)


@pytest.mark.parametrize(
    ("failed", "pages"), [(range(23), [[23, 24]]), (range(0, 24, 2), [[*range(1, 20, 2)], [21, 23, 24]])]
)
def test_the_gates_of_failed_runs_take_no_room_in_the_inbox(monkeypatch, failed, pages):
    runs = [Mock(id=n, status=Mock(is_finished=n in failed)) for n in range(25)]

    def conditions(page, size, **_):
        items = [Mock(run=run) for run in runs[(page - 1) * size : page * size]]
        return Mock(items=items, total=25, total_pages=math.ceil(25 / size))

    def owners(page, size, id):
        return [Mock(model=runs[int(n)]) for n in json.loads(id.removeprefix("oneof:"))], 1

    monkeypatch.setattr(
        listings, "calling_zenml", lambda _: nullcontext(Mock(list_run_wait_conditions=conditions))
    )
    monkeypatch.setattr(listings.runs, "page", owners)
    monkeypatch.setattr(listings, "_open_gate", lambda run, _: Mock(id=run.model.id, opened_at=-run.model.id))
    for number, expected in [*enumerate(pages, 1), (9, pages[-1])]:
        gates, *place = listings.open_gates(number, 10)
        assert [gate.id for gate in gates] == expected
        assert place == [min(number, len(pages)), len(pages)]


def test_an_approver_sees_one_gate_and_answers_it_once(project, served, visitor):
    project.script("@flow\ndef job():\n    return kitaru.wait('Ship it?', schema=bool, name='ship')")
    exec_id = project.run().exec_id
    link = served.api(f"executions/{exec_id}/gates/ship/link", {})["url"]
    form_token = hidden(visitor.get("/inbox").text)["form_token"]

    pages = [
        visitor.get(link),
        served.request("GET", f"{link}?value=true", headers={}),
        served.request("POST", link, headers={}, data={}),
        served.request("POST", link, headers={}, data={"value": "false", "by": "ops"}),
        served.request("POST", link, headers={}, data={"value": "true"}),
        served.request("GET", "/", headers={}),
    ]

    assert [page.status_code for page in pages] == [200, 200, 422, 200, 409, 401]
    assert "Ship it?" in pages[1].text
    assert "<code>kitaru login</code>" in pages[-1].text
    for page in pages:
        assert not any(secret in page.text for secret in (form_token, exec_id, "<a ", "<nav"))
    assert served.until(exec_id, "completed")["result"] is False
    assert "by ops (link)" in visitor.get(f"/executions/{exec_id}").text


def test_a_failure_is_retried_and_its_attempts_values_and_memory_are_shown(project, served, visitor):
    project.script("""
        @checkpoint
        def child():
            print("from the child")
            return "x" * 50_000

        @checkpoint
        def parent():
            child()
            assert flag("fixed"), "the feed is down"

        @flow
        def job():
            kitaru.memory.configure(scope="a/b")
            kitaru.memory.set("seen", "first value")
            kitaru.memory.set("seen", "second value")
            parent()
    """)
    exec_id = project.run(status=1).exec_id
    failed = visitor.get(f"/executions/{exec_id}").text
    assert "the feed is down" in failed
    project.set("fixed")
    visitor.post(f"/executions/{exec_id}/retry", data=hidden(failed)).raise_for_status()
    served.until(exec_id, "completed")

    page = visitor.get(f"/executions/{exec_id}").text
    assert "2 attempts" in page
    assert 'depth-1"><b title="child"' in page
    assert "xxxx" not in page
    parent, child = (visitor.get(url).text for url in re.findall(r'data-source="([^"]*/calls/\d+)"', page))
    assert "Attempt 1 failed" in parent
    assert "from the child" in child
    assert "from the child" in visitor.get(f"/executions/{exec_id}/logs").text
    assert len(child) < 25_000
    assert "x" * 50_000 in visitor.get(re.search(r'href="(/api/[^"]*)"', child)[1]).text

    page = visitor.get("/memory").text
    for _ in ("scope", "key"):
        page = visitor.get(html.unescape(re.search(r'class="item" href="([^"]*)"', page)[1])).text
    newest, oldest = map(html.unescape, re.findall(r'data-source="([^"]*)"', page))
    assert "second value" in visitor.get(newest).text
    assert "first value" in visitor.get(oldest).text


def members(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


@pytest.mark.parametrize(
    ("schema", "typed", "answer"),
    [
        ({"type": "boolean"}, {"value": "false"}, False),
        ({"type": "string"}, {"value": "007"}, "007"),
        ({"type": "number"}, {"value": ".5"}, 0.5),
        ({"enum": [1, "1"]}, {"value": '"1"'}, "1"),
        ({"anyOf": [{"type": "integer"}, {"type": "null"}]}, {"value": ""}, None),
        (members(a={"type": "string", "default": "x"}), {"field.a": ""}, {"a": ""}),
        (members(a={"type": "string", "default": "x"}), {}, {}),
        (
            members(a={"anyOf": [{"type": "integer"}, {"type": "null"}], "default": 5}),
            {"field.a": ""},
            {"a": None},
        ),
        ({}, {"value": '{"a": [1]}'}, {"a": [1]}),
        (members(["a"], a={"type": "array"}, b={"type": "string"}), {"field.a": "[]"}, {"a": []}),
        (
            members(a={"$ref": "#/$defs/A"}) | {"$defs": {"A": {"type": "string"}}},
            {"field.a": "1"},
            {"a": "1"},
        ),
    ],
)
def test_a_form_gives_the_type_that_its_schema_asks_for(schema, typed, answer):
    assert repr(Form(schema).answer(typed)) == repr(answer)


@pytest.mark.parametrize(
    ("schema", "text", "reason"),
    [
        ({"type": "number"}, "nan", "number|JSON"),
        ({}, "yes", "not JSON"),
        ({"type": "boolean"}, "", "required"),
    ],
)
def test_a_form_says_what_it_cannot_read(schema, text, reason):
    with pytest.raises(KitaruUsageError, match=reason):
        Form(schema).answer({"value": text})


@pytest.mark.parametrize(
    ("asked", "response"),
    [
        (
            {"kind": "user-prompt", "content": "Hi"},
            {
                "kind": "response",
                "parts": [
                    {"part_kind": "text", "content": "Hello"},
                    {"part_kind": "tool-call", "tool_name": "look", "args": {"at": 1}},
                ],
            },
        ),
        (
            {"role": "user", "content": "Hi"},
            {
                "output": [
                    {"role": "assistant", "content": [{"type": "output_text", "text": "Hello"}]},
                    {"type": "function_call", "name": "look", "arguments": '{"at": 1}'},
                ]
            },
        ),
        (
            {"role": "human", "content": "Hi"},
            {"type": "ai", "content": "Hello", "tool_calls": [{"name": "look", "args": {"at": 1}}]},
        ),
    ],
    ids=["pydantic-ai", "openai-agents", "langgraph"],
)
def test_each_adapters_request_reads_as_the_same_conversation(asked, response):
    expected = [Turn("user", "Hi"), Turn("model", "Hello"), Turn("tool call", {"at": 1}, "look")]
    assert turns({"messages": [asked]}, response) == expected


def test_a_day_of_waiting_leaves_room_for_calls_that_overlap():
    stretches = [Stretch(0, 2, "done"), Stretch(1, 3, "done"), Stretch(3, 86400, "waiting")]
    axis = Axis([Row(1, "call", "checkpoint", None, 0, "completed", None, stretches, None, None, None)])
    (left, width), (second_left, _), (_, wait) = map(axis.bar, stretches)
    assert left < second_left < left + width
    assert wait < 20
