"""An open gate is announced, signed, until somebody has heard."""

import base64
import hmac
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import requests

SECRET = "sixteen-characters-or-more"
GATED = """
    @flow
    def job():
        first = kitaru.wait("Pay <!channel> @everyone?", schema=bool, name="pay")
        effect(f"paid {first} {'KITARU_NOTIFY_SECRET' in os.environ}")
        kitaru.wait("And then?", name="next")
"""


@pytest.fixture
def receiver():
    """Refuses its first request."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.heard.append((self.headers, self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(503 if len(server.heard) == 1 else 204)
            self.end_headers()

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.heard, server.url = [], f"http://127.0.0.1:{server.server_port}/hook"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def restart(served, project, **env):
    served.kill()
    project.env |= env
    served.start()


def test_a_webhook_is_signed_retried_and_not_repeated_and_its_link_answers(project, served, receiver):
    restart(served, project, KITARU_NOTIFY_URL=receiver.url, KITARU_NOTIFY_SECRET=SECRET)
    project.script(GATED)
    exec_id = project.run().exec_id
    project.until(lambda: len(receiver.heard) == 2)
    (refused, _), (headers, body) = receiver.heard
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    expected = base64.b64encode(hmac.digest(SECRET.encode(), signed, "sha256")).decode()
    assert (headers["webhook-signature"], headers["webhook-id"]) == (f"v1,{expected}", refused["webhook-id"])
    event = json.loads(body)
    assert (event["exec_id"], event["gate"]["question"]) == (exec_id, "Pay <!channel> @everyone?")
    assert "<!channel>" not in event["text"] and "@everyone" not in event["text"]

    assert requests.post(event["answer_url"], json={"value": True}, timeout=60).status_code == 200
    project.until(lambda: len(receiver.heard) == 3)
    assert project.effects == ["paid True False"]
    project.until(lambda: len(list(project.folder.with_name("config").rglob("notified/*-webhook"))) == 2)

    restart(served, project)
    other = project.run().exec_id
    project.until(lambda: len(receiver.heard) == 4)
    heard = [
        (event["exec_id"], event["gate"]["name"])
        for event in (json.loads(body) for _, body in receiver.heard)
    ]
    assert heard[1:] == [(exec_id, "pay"), (exec_id, "next"), (other, "pay")]


def test_a_stack_names_its_own_webhook_through_a_secret(project, served, receiver):
    project.cli("secrets", "set", "gates", f"--URL={receiver.url}", f"--KEY={SECRET}")
    settings = [
        "--extra",
        "step_operator.notify_url={{gates.URL}}",
        "--extra",
        "step_operator.notify_secret={{gates.KEY}}",
    ]
    project.cli("stack", "create", "watched", *settings)
    project.script(GATED)
    exec_id = project.run().exec_id
    assert json.loads(project.until(lambda: receiver.heard)[0][1])["exec_id"] == exec_id


def test_the_stacks_alerter_gets_the_question_and_a_link(project, served):
    project.write(
        "chat.py",
        """
        from zenml.alerter import BaseAlerter, BaseAlerterFlavor
        from world import effect

        class Chat(BaseAlerter):
            def post(self, message, params=None):
                return bool(effect(message))

        class ChatFlavor(BaseAlerterFlavor):
            name, implementation_class = "chat", Chat
        """,
    )
    project.script(
        GATED,
        """
        from kitaru_zenml.backend.connection import client

        zen = client()
        zen.create_flavor("chat.ChatFlavor", "alerter")
        zen.create_stack_component("chat", "chat", "alerter", {})
        parts = {"orchestrator": "default", "artifact_store": "default", "alerter": "chat"}
        zen.create_stack("chatty", parts)
        job.run(stack="chatty")
        """,
    )
    project.run()
    project.cli("init", project.folder)  # which is how ZenML finds a flavor's module
    served.kill()
    served.start(cwd=project.folder, env={"KITARU_NOTIFY_ALERTER": "true"})
    project.until(lambda: len(project.effects) == 3)
    assert project.effects[0] == "job waits at gate pay."
    assert project.effects[2].startswith(f"Answer: {served.url}/approve/")


def test_a_url_with_no_secret_stops_the_server_from_starting(project):
    project.use_new_store()
    refused = project.error("serve", "--port", "0", env={"KITARU_NOTIFY_URL": "http://127.0.0.1:9/hook"})
    assert "KITARU_NOTIFY_SECRET" in refused
