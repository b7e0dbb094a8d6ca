"""Checks each block that `test_pages.py` cannot run, since it is data or needs a network or a cluster."""

import json
import queue
import re
import shlex
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import yaml
from manual import EXAMPLES, PAGES, ROOT, RUN, blocks, command_of, each

COVERED = set()


def covers(pages, start=""):
    """Give the test, as `sample`, each block of the page or pages that begins so and is not run."""
    paths = [ROOT / page for page in ([pages] if isinstance(pages, str) else pages)]
    found = [
        (path, text)
        for path in paths
        for kind, text in blocks(path)
        if kind not in RUN and text.startswith(start)
    ]
    COVERED.update(found)
    # With no block left, pytest would only skip the test. None fails it.
    samples = [pytest.param(text, id=path.name) for path, text in found] or [None]
    return pytest.mark.parametrize("sample", samples)


def typed(sample):
    """The words of each command, without comments and the variables that it sets."""
    parts = (part for line in sample.replace("\\\n", " ").splitlines() for part in line.split(" && "))
    found = (shlex.split(re.sub(r"^([A-Z_]+=\S* )+", "", part), comments=True) for part in parts)
    return list(filter(None, found))


def parsed(words):
    """What the real command line makes of them. Nothing is carried out."""
    assert words[0] == "kitaru"
    command, rest = command_of(words[1:])
    return command.make_context("kitaru", rest).params


def check_command(words, project, folder=ROOT):
    """That all which it names exists. Installs need an index, and the rest take minutes."""
    match [words[0].rpartition("/")[2], *words[1:]]:
        case ["python3", "-m", "venv", _] | ["cd" | "source", _]:
            pass
        case ["pip", "install", *options, "-e", target]:
            assert options in ([], ["-c", "constraints.txt"]) and (folder / "constraints.txt").exists()
            assert set(re.findall(r"[\w-]+", target)) <= extras_of(folder)
        case ["uv", "sync", *options]:
            assert set(options[::2]) == {"--extra"} and set(options[1::2]) <= extras_of(folder)
        case ["pytest", *options]:
            # Collecting the whole suite would import every framework.
            chosen = [] if any(word.startswith("tests/") for word in options) else [__file__]
            project.run("-m", "pytest", "--collect-only", "-q", *options, *chosen, cwd=folder)
        case ["python", "-m", module, *options]:
            assert_takes(options, project.run("-m", module, "--help", cwd=folder).stdout)
        case ["python", script, *options]:
            assert_takes(options, (folder / script).read_text())
        case _:
            parsed(words)


def extras_of(folder):
    return tomllib.loads((folder / "pyproject.toml").read_text())["project"]["optional-dependencies"].keys()


def assert_takes(words, usage):
    assert {word for word in words if word.startswith("--")} <= set(re.findall(r"--[\w-]+", usage))


@covers(["README.md", "CONTRIBUTING.md", "docs/performance.md", "docs/reliability.md"])
def test_the_commands_that_install_test_and_measure_name_what_exists(sample, project):
    for words in typed(sample):
        check_command(words, project)


@each(EXAMPLES)
def test_an_examples_commands_name_what_exists(page, project):
    folder = page.parent if (page.parent / "pyproject.toml").exists() else ROOT
    for _, sample in blocks(page):
        for words in typed(sample):
            check_command(words, project, folder)


@covers("docs/stacks.md", "kitaru login")
def test_the_ways_to_log_in_are_understood(sample):
    by_browser, by_key, _ = map(parsed, typed(sample))
    assert by_browser["url"] == by_key["url"] and (by_browser["api_key"], by_key["api_key"]) == (None, "-")


@covers("docs/stacks.md", "zenml integration install")
def test_the_kubernetes_stack_has_a_valid_spec_and_its_integrations(sample):
    from kitaru_zenml.backend.stacks import stack_specs

    (_, _, _, *integrations), create = typed(sample)
    given = parsed(create)
    spec = stack_specs.read(ROOT / given["file"], {key: given[key] for key in ("name", "namespace")})
    components = spec.components()
    assert components["orchestrator"].configuration["kubernetes_namespace"] == "agents"
    assert [components[part].flavor for part in ("orchestrator", "artifact_store")] == integrations


@covers("docs/webhooks.md", "kubectl exec")
def test_the_sign_in_on_kubernetes_names_the_manifests_deployment(sample):
    [[_, _, target, _, *inside]] = typed(sample)
    manifests = yaml.safe_load_all((ROOT / "stacks" / "supervisor" / "kubernetes.yaml").read_text())
    assert [target] == [
        f"deploy/{one['metadata']['name']}" for one in manifests if one["kind"] == "Deployment"
    ]
    assert parsed(inside)["url"] is None


@covers("docs/webhooks.md", "{")
def test_a_webhook_gets_the_request_that_is_shown(sample, project):
    heard = queue.SimpleQueue()

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            heard.put(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(204)
            self.end_headers()

    project.use_new_store()
    project.script('@flow\ndef refund():\n    kitaru.wait("Refund $240?", schema=bool)', "refund.run()")
    project.run()
    with HTTPServer(("127.0.0.1", 0), Receiver) as receiver:
        threading.Thread(target=receiver.handle_request, daemon=True).start()
        url = f"http://127.0.0.1:{receiver.server_port}"
        project.start_cli(
            "serve", "--port", "0", env={"KITARU_NOTIFY_URL": url, "KITARU_NOTIFY_SECRET": "s" * 16}
        )
        event, shown = heard.get(timeout=120), json.loads(sample)
    described = {name: shown[name] for name in ("exec_id", "approve_url", "answer_url", "text")}
    assert event.keys() == shown.keys() and event | described == shown


@covers("docs/mcp.md", "{")
def test_an_assistants_configuration_starts_the_server(sample):
    [server] = json.loads(sample)["mcpServers"].values()
    assert parsed([server["command"].rpartition("/")[2], *server["args"]])["allow"]


@each(PAGES)
def test_every_block_is_run_or_has_a_test_here(page):
    assert [text for kind, text in blocks(page) if kind not in RUN and (page, text) not in COVERED] == []
    fences = re.findall(r"^[ >]*(?:```|~~~)", page.read_text(), re.MULTILINE)
    assert len(fences) == 2 * len(blocks(page)), "a block that is indented or left open would not be tested"
