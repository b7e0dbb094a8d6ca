"""The guard, the HTTP API, and answers that come through it."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from urllib.parse import urlsplit

from kitaru_zenml.operations.links import Links
from kitaru_zenml.surfaces.web.guard import MAX_BODY, Credentials

TWO_GATES = """
    @checkpoint
    def pay(amount):
        return effect(f"pay {amount}")

    @flow
    def job():
        pay(kitaru.wait("How much?", schema=int, name="first"))
        pay(kitaru.wait("And now?", schema=int, name="second"))
"""

# Newer FastAPIs keep an included router whole, and older ones copy its routes.
ROUTES = """
    import json
    from kitaru_zenml.operations.links import Links
    from kitaru_zenml.surfaces.web import app, guard, services

    def paths(router, prefix=""):
        for route in router.routes:
            if hasattr(route, "original_router"):
                yield from paths(route.original_router, prefix + route.include_context.prefix)
            else:
                yield from ([method, prefix + route.path] for method in getattr(route, "methods", ["GET"]))

    using = services.Services(guard.Credentials("token", 0), Links("token", "http://127.0.0.1"), print)
    print(json.dumps(list(paths(app.create(using)))))
"""


def paused(project):
    project.script(TWO_GATES, "job.run()")
    return project.run().exec_id


def link_to(served, exec_id, gate="first", **wanted):
    return served.api(f"executions/{exec_id}/gates/{gate}/link", wanted)["url"]


def use(served, link, value=1, **more):
    return served.request("POST", f"{link}/answer", headers={}, json={"value": value, **more})


def at_second_gate(served, exec_id):
    def is_there():
        return (served.until(exec_id, "paused")["pending_wait"] or {}).get("name") == "second"

    served.project.until(is_there)


def test_every_route_refuses_a_request_without_the_token(project, served):
    exec_id = paused(project)
    routes = json.loads(project.python(ROUTES).stdout)
    assert ["GET", "/api/openapi.json"] in routes and ["POST", "/approve/{link}/answer"] in routes
    assert ["GET", "/api/executions"] in routes and ["GET", "/inbox"] in routes
    cookie = Credentials(served.token, urlsplit(served.url).port).cookie_name
    wrong = [{}, {"Authorization": "Bearer"}, {"Authorization": f"Bearer {served.token[:-1]}"}]
    for method, pattern in routes:
        path = re.sub(r"\{.*?\}", "first", pattern.replace("{exec_id}", exec_id))
        for headers in [*wrong, {"Cookie": f"{cookie}={served.token}"}]:
            response = served.request(method, path, headers=headers, json={"value": 1})
            # These two take a signature for the token.
            expected = 403 if path.startswith(("/sign-in/", "/approve/")) else 401
            assert response.status_code == expected, (method, path)
            assert "How much" not in response.text and "set-cookie" not in response.headers
    assert served.api(f"executions/{exec_id}")["pending_wait"]["name"] == "first"


def test_host_origin_form_token_and_size_are_checked(project, served):
    exec_id, port = paused(project), urlsplit(served.url).port
    path, link = f"/api/executions/{exec_id}/resume", link_to(served, exec_id)
    token = {"Authorization": f"Bearer {served.token}"}

    def status(headers, where=path, **options):
        return served.request("POST", where, headers=headers, **options).status_code

    admitted = 409  # there is nothing to resume
    assert status(token | {"Host": f"localhost:{port}"}) == status(token | {"Origin": served.url}) == admitted
    for host in ("other.example", "127.0.0.1.other.example", "other.example@127.0.0.1", "[", ""):
        assert status(token | {"Host": host}) == 400
    for origin in ("https://other.example", "null", f"http://127.0.0.1:{port + 1}"):
        assert status(token | {"Origin": origin}) == 403
        assert status({"Origin": origin}, f"{link}/answer", json={"value": 1}) == 403

    signed_in = served.request("GET", served.sign_in_url, headers={})
    cookie = {"Cookie": signed_in.headers["set-cookie"].partition(";")[0]}
    assert served.token not in cookie["Cookie"]
    assert status(cookie) == status(cookie, data={"form_token": "wröng"}) == 403
    assert status(cookie, data={"form_token": Credentials(served.token, port).form_token}) == admitted
    assert "frame-ancestors 'none'" in signed_in.headers["content-security-policy"]

    assert status(token, content=b" " * MAX_BODY) == admitted
    assert status(token, content=b" " * (MAX_BODY + 1)) == 413
    assert status({}, f"{link}/answer", content=iter([b" " * MAX_BODY, b" "])) == 413


def test_a_link_answers_its_own_gate_once(project, served):
    exec_id, other = paused(project), paused(project)
    link = link_to(served, exec_id)
    base, _, signed = link.rpartition("/")
    _, condition = served.links.read_gate(signed)
    others = link_to(served, other).rpartition("/")[2]
    swapped = {"A": "B"}
    places = (3, 20, len(signed) - 1)
    refused = [
        *(f"{base}/{signed[:at]}{swapped.get(signed[at], 'A')}{signed[at + 1 :]}" for at in places),
        f"{base}/{others.rpartition('.')[0]}.{signed.rpartition('.')[2]}",
        f"{base}/{served.sign_in_url.rpartition('/')[2]}",
        served.links.gate(exec_id, condition, life=-1),
        Links("another token", served.url).gate(exec_id, condition),
    ]
    assert [use(served, one).status_code for one in refused] == [403] * len(refused)
    assert served.request("GET", f"/sign-in/{signed}", headers={}).status_code == 403
    as_token = {"Authorization": f"Bearer {signed}"}
    assert served.request("GET", "/api/executions", headers=as_token).status_code == 401
    for url in (link, f"{link}/answer", f"/api/executions/{exec_id}/gates/first/answer"):
        served.request("GET", url, params={"value": 1}, json={"value": 1})
    assert use(served, link, "many").status_code == 422
    assert use(served, link, gate="second").status_code == 422
    assert served.api(f"executions/{exec_id}")["gates"] == []

    assert use(served, link, 5, by="the approver").status_code == 200
    assert use(served, link, 5).status_code == 409
    at_second_gate(served, exec_id)
    for response in (use(served, link, 6), served.request("GET", link, headers={})):
        assert not response.is_success and "And now" not in response.text and "second" not in response.text
    [gate] = served.api(f"executions/{exec_id}")["gates"]
    assert (gate["answer"], gate["answered_by"]) == (5, "the approver (link)")
    assert served.api(f"executions/{other}")["gates"] == [] and project.effects == ["pay 5"]


def test_a_repeated_delivery_is_harmless_and_the_first_is_recorded(project, served):
    exec_id, began = paused(project), datetime.now(UTC)
    path, answer = f"executions/{exec_id}/gates/first/answer", {"value": 1, "by": "billing"}
    with ThreadPoolExecutor() as pool:
        replies = list(pool.map(lambda _: served.api(path, answer), range(4)))
    assert sorted(reply["repeated"] for reply in replies) == [False, True, True, True]
    ended = datetime.now(UTC)
    at_second_gate(served, exec_id)
    assert served.api(path, {"value": 1, "by": "another"})["repeated"]
    for value in (2, True):
        assert "answered already" in served.api(path, {"value": value}, 409)["message"]
    found = served.api(f"executions/{exec_id}")
    [gate] = found["gates"]
    assert gate["answered_by"] == "billing (API)"
    assert began <= datetime.fromisoformat(gate["answered_at"]) <= ended
    assert "billing (API)" in project.cli("executions", "get", exec_id).stdout
    assert found["pending_wait"]["name"] == "second" and project.effects == ["pay 1"]


def test_bad_requests_get_an_error_document(project, served):
    exec_id = paused(project)
    for query in ("limit=0", "limit=201", "page=0", f"page={10**30}", "status=sleepy"):
        served.api(f"executions?{query}", status=422)
    for path in ("executions/absent", f"executions/{exec_id}/artifacts/absent", "absent"):
        served.api(path, status=404)
    served.api(f"executions/{exec_id}/gates/second/link", {}, 422)
    served.api(f"executions/{exec_id}/gates/first/link", {"expires_in": 0}, 422)
    served.api(f"executions/{exec_id}/delete", {}, 422)
    headers = {"Authorization": f"Bearer {served.token}", "Content-Type": "application/json"}
    values = ["NaN", '"\\ud800"', "[" * 300 + "]" * 300, "[" * 100_000, f'"{"x" * 70_000}"', "9" * 5000]
    for body in ["", "{", "{}", '{"value": 1, "by": "\\ud800"}', *(f'{{"value": {one}}}' for one in values)]:
        path = f"/api/executions/{exec_id}/gates/first/answer"
        response = served.request("POST", path, headers=headers, content=body)
        assert response.status_code in (400, 422) and response.json()["error"], body[:30]
    assert served.api("executions?status=paused")[0]["pending_wait"]["name"] == "first"


def test_the_server_runs_none_of_the_users_code(project, served):
    library = """
        import os
        from pydantic import BaseModel
        from kitaru import checkpoint, flow
        from world import effect
        from zenml import step

        effect(f"imported by {os.getpid()}")

        class Report(BaseModel):
            text: str

        class Ratio(int):
            def __reduce__(self):
                return Ratio, (int(self),)

        @checkpoint
        def report(ratio):
            return Report(text="<b>done</b>")

        @checkpoint
        def pickled():
            return Ratio(3)

        @step
        def native() -> Ratio:
            return Ratio(4)

        @flow(allow_pickle=True)
        def job(given):
            native()
            return report(pickled())

        def make():
            @flow
            def inner():
                return report(1)
            return inner
    """
    project.write("library.py", library)
    project.script("import library", "library.job.run(library.Report(text='given')).wait()")
    exec_id = project.run().exec_id
    project.script("import library", "library.make().run().wait()")
    inner = project.run().exec_id

    assert "<b>done</b>" in str(served.api(f"executions/{exec_id}")["result"])
    names = [one["name"] for one in served.api(f"executions/{exec_id}/artifacts")]
    assert sorted(names) == ["native", "pickled", "report"]
    for path in ("logs", *(f"artifacts/{name}" for name in names)):
        served.api(f"executions/{exec_id}/{path}")
    page = served.request("GET", f"/executions/{exec_id}").raise_for_status().text
    calls = set(re.findall(r"/calls/\d+", page))
    assert len(calls) == 3
    for path in ("/overview", "/result", "/logs", *calls, *(f"{call}/output" for call in calls)):
        served.request("GET", f"/executions/{exec_id}{path}").raise_for_status()
    assert "cannot import" in served.api(f"executions/{inner}/replay", {"from": "report"}, 409)["message"]
    assert len(served.api("executions")) == 2
    changes = {"from": "report", "args": {"given": {"text": "new"}}, "overrides": {"checkpoint.pickled": 7}}
    served.until(served.api(f"executions/{exec_id}/replay", changes)["exec_id"], "completed")
    assert len(project.effects) == 3 and f"imported by {served.process.pid}" not in project.effects


def test_the_description_covers_the_api(served):
    paths = served.request("GET", "/api/openapi.json").json()["paths"]
    assert "/api/executions/{exec_id}/gates/{gate}/answer" in paths
    for path, methods in paths.items():
        for operation in methods.values():
            assert ("security" in operation) == (path != "/approve/{link}/answer")
