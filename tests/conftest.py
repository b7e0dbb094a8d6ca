"""Isolates every test process, and runs scripts and the command line as real processes.

Importing this file imports no ZenML, so that tests of the engine start at once.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import textwrap
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

KITARU = str(Path(sys.executable).with_name("kitaru"))
PATIENCE = 120

OFFLINE = {
    "ZENML_ANALYTICS_OPT_IN": "false",
    # Not OTEL_SDK_DISABLED, since ZenML writes its local step logs through that SDK.
    **dict.fromkeys(("OTEL_TRACES_EXPORTER", "OTEL_METRICS_EXPORTER", "OTEL_LOGS_EXPORTER"), "none"),
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
}

# What every script written by `Project.script` begins with.
PRELUDE = """\
import asyncio, os, sys, time
import kitaru
from kitaru import checkpoint, flow
from world import effect, flag, hold
"""

WORLD = '''\
"""The world outside a flow: effects that can be counted, and flags that the test sets."""
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent

def effect(name):
    with (HERE / "effects.log").open("a") as log:
        log.write(f"{name}\\n")
    return name

def flag(name):
    return (HERE / f"{name}.flag").exists()

def hold(name):
    """Block until the test sets this flag."""
    (HERE / f"{name}.held").touch()
    while not flag(name):
        time.sleep(0.01)
'''


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, help="how many kills the chaos run makes on each stack")
    parser.addoption("--seed", type=int, default=1, help="what the chaos run draws its kills from")


def pytest_terminal_summary(terminalreporter):
    """The chaos run's table, with a column for each stack."""
    properties = (one for report in terminalreporter.getreports("passed") for one in report.user_properties)
    if columns := [value for name, value in properties if name == "chaos"]:
        terminalreporter.section(f"chaos run, seed {terminalreporter.config.getoption('seed')}")
        for row in columns[0]:
            terminalreporter.line(f"{row:<20}" + "".join(f"{column[row]:>16}" for column in columns))


def pytest_configure(config):
    for name in [name for name in os.environ if name.startswith(("ZENML_", "KITARU_", "OTEL_"))]:
        if not name.startswith("KITARU_TEST_"):
            del os.environ[name]
    folder = tempfile.mkdtemp(prefix="kitaru-tests-")
    config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
    os.environ.update(OFFLINE, ZENML_CONFIG_PATH=folder)


def until(condition):
    """Wait until the condition gives something true, and give that."""
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "what the test waits for never happened"
        time.sleep(0.01)
    return found


class ForkServer:
    def __init__(self, *preloaded):
        script = Path(__file__).parent / "e2e" / "fork_server.py"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen([sys.executable, script, *preloaded], text=True, **pipes)
        self._lock = threading.Lock()

    def ask(self, **request):
        with self._lock:
            print(json.dumps(request), file=self.process.stdin, flush=True)
            return json.loads(self.process.stdout.readline())


class Process:
    """A process in a group of its own. Its output can be read while it runs."""

    def __init__(self, server, argv, cwd, env, output, tty):
        self._files = [output.with_suffix(".out"), output.with_suffix(".err")]
        for file in self._files:
            file.touch()
        streams = [tty or os.devnull, str(self._files[0]), tty or str(self._files[1])]
        self.argv, self.status = argv, None
        if server:
            self.pid = server.ask(argv=argv, cwd=str(cwd), env=env, streams=streams)
            self._poll = lambda: server.ask(poll=self.pid)
            return
        opened = [os.open(path, os.O_RDWR | os.O_APPEND | os.O_NOCTTY) for path in streams]
        child = subprocess.Popen(
            [sys.executable, *argv],
            cwd=cwd,
            env=env,
            start_new_session=True,
            **dict(zip(("stdin", "stdout", "stderr"), opened, strict=True)),
        )
        for descriptor in opened:
            os.close(descriptor)
        self.pid, self._poll = child.pid, child.poll

    def __repr__(self):
        return f"{self.argv} ended with {self.status}\n--- stdout\n{self.stdout}--- stderr\n{self.stderr}"

    @property
    def stdout(self):
        return self._files[0].read_text()

    @property
    def stderr(self):
        return self._files[1].read_text()

    @property
    def has_ended(self):
        if self.status is None:
            self.status = self._poll()
        return self.status is not None

    @property
    def exec_id(self):
        """The first execution that this process started."""
        return self.until(lambda: re.search(r"started \(([0-9a-f-]{36})\)", self.stderr))[1]

    def until(self, condition):
        """Wait for something that this process must bring about."""
        until(lambda: self.has_ended or condition())
        found = condition()
        assert found, repr(self)
        return found

    def wait(self, status=0):
        """Wait for the end, and check the exit status unless that is None."""
        until(lambda: self.has_ended)
        assert status in (None, self.status), repr(self)
        return self

    def interrupt(self):
        """Ctrl-C."""
        os.killpg(self.pid, signal.SIGINT)
        return self

    def kill(self):
        """kill -9, with its children."""
        if not self.has_ended:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)
                os.killpg(self.pid, signal.SIGKILL)
        return self.wait(None)


class Project:
    """A folder of scripts. Its ZenML database is shared with other tests, until `use_new_store()`."""

    def __init__(self, root, server):
        self.folder, self.elsewhere, self._output = (root / name for name in ("project", "other", "output"))
        for folder in (self.folder, self.elsewhere, self._output):
            folder.mkdir()
        # The shared database is up to date, and to check that takes longer than most tests.
        self.env = {"DISABLE_DATABASE_MIGRATION": "true"}
        self.processes = []
        self.fork_server = server
        self.write("world.py", WORLD)

    def use_new_store(self):
        """From now on, use a ZenML configuration that does not exist yet. Gives its folder."""
        folder = self.folder.with_name("config")
        self.env.update(ZENML_CONFIG_PATH=str(folder), DISABLE_DATABASE_MIGRATION=None)
        return folder

    def write(self, name, text):
        file = self.folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(text))
        return file

    def script(self, body, main="print(repr(job.run().wait()))", name="app.py"):
        """Write the prelude, the body, and `main` under the usual guard."""
        guarded = textwrap.indent(textwrap.dedent(main), "    ")
        return self.write(name, f'{PRELUDE}{textwrap.dedent(body)}\nif __name__ == "__main__":\n{guarded}\n')

    def edit(self, old, new, name="app.py"):
        file = self.folder / name
        assert old in file.read_text()
        file.write_text(file.read_text().replace(old, new))

    def start(self, *argv, cwd=None, env=None, cold=False, tty=None):
        """Start `python *argv`, by default `app.py`. A variable set to None is removed.

        `cold` starts a new interpreter in place of a fork. `tty` is the path of a terminal.
        """
        variables = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"} | self.env | (env or {})
        process = Process(
            None if cold else self.fork_server,
            [str(word) for word in argv or ["app.py"]],
            cwd or self.folder,
            {name: value for name, value in variables.items() if value is not None},
            self._output / str(len(self.processes)),
            tty,
        )
        self.processes.append(process)
        return process

    def run(self, *argv, status=0, **options):
        return self.start(*argv, **options).wait(status)

    def python(self, code, *argv, **options):
        """Run code that has no file, from another folder."""
        return self.run("-c", textwrap.dedent(code), *argv, **{"cwd": self.elsewhere} | options)

    def start_cli(self, *words, **options):
        return self.start(KITARU, *words, **{"cwd": self.elsewhere} | options)

    def cli(self, *words, status=0, **options):
        """Run `kitaru *words` from another folder."""
        return self.start_cli(*words, **options).wait(status)

    def json(self, *words, **options):
        """The `item`, `items` or `error` of a command, which must print exactly one document."""
        document = json.loads(self.cli(*words, "-o", "json", **options).stdout)
        [key] = document.keys() & {"item", "items", "error"}
        return document[key]

    def error(self, *words, **options):
        """The message of a command that must be refused."""
        return self.json(*words, status=1, **options)["message"]

    def get(self, exec_id):
        return self.json("executions", "get", exec_id)

    def answer(self, exec_id, value, *words, **options):
        return self.json("executions", "input", exec_id, "--value", json.dumps(value), *words, **options)

    @property
    def effects(self):
        """What scripts gave to `effect`, in order."""
        log = self.folder / "effects.log"
        return log.read_text().splitlines() if log.exists() else []

    @property
    def counts(self):
        return dict(Counter(self.effects))

    def set(self, flag):
        """Make `flag(name)` true in scripts, and release `hold(name)`."""
        (self.folder / f"{flag}.flag").touch()

    def held(self, flag, process=None):
        """Wait until a process, by default a new `app.py`, blocks in `hold(flag)`."""
        process = process or self.start()
        process.until((self.folder / f"{flag}.held").exists)
        return process

    until = staticmethod(until)


@pytest.fixture(scope="session")
def fork_server(tmp_path_factory):
    server = ForkServer()
    first = Project(tmp_path_factory.mktemp("first"), server)
    first.cli("status", env={"DISABLE_DATABASE_MIGRATION": None})
    yield server
    server.process.communicate()


@pytest.fixture
def project(tmp_path, fork_server):
    project = Project(tmp_path, fork_server)
    yield project
    for process in project.processes:
        process.kill()


@pytest.fixture(scope="session")
def zen(fork_server):
    """ZenML's own client, in this process, on the shared database."""
    from kitaru_zenml.backend.connection import client

    return client()
