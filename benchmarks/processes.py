"""Gives a measurement a folder, an empty ZenML configuration and processes of its own."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from benchmarks.environments import ROOT
from benchmarks.workloads import MARKS, Workload

_NOT_INHERITED = ("ZENML_", "KITARU_", "LANGSMITH_", "LANGCHAIN_", "DBOS_", "OTEL_", "PYTHON")
_OFFLINE = {
    "ZENML_ANALYTICS_OPT_IN": "false",
    "KITARU_ANALYTICS_OPT_IN": "false",
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
}
_PATIENCE = 120

Round = dict[str, Any]


class Failure(Exception):
    """A measurement gave no figure that could be trusted."""


class Ended(NamedTuple):
    began: float
    seconds: float
    output: str


class Place:
    """A project's folder. With a peer's script, it imports nothing from this clone."""

    def __init__(
        self, folder: Path, python: Path = Path(sys.executable), script: str = "", **variables: str
    ) -> None:
        self.folder, self.python = folder.resolve(), python
        self.env = {key: text for key, text in os.environ.items() if not key.startswith(_NOT_INHERITED)}
        self.env |= _OFFLINE | {"ZENML_CONFIG_PATH": str(self.folder / "zenml")} | variables
        if script:
            source, copy = ROOT / "benchmarks", self.folder / "benchmarks"
            copy.mkdir()
            for name in ("__init__.py", "models.py", "workloads.py"):
                shutil.copy(source / name, copy)
            shutil.copy(source / "peers" / f"{script}.py", self.folder / "flows.py")

    def script(self, *arguments: object) -> list[str]:
        return [str(self.python), "flows.py", *map(str, arguments)]

    def kitaru(self, *arguments: str) -> list[str]:
        return [str(self.python.with_name("kitaru")), *arguments]

    def call(
        self,
        command: list[str],
        watch: Callable[[subprocess.Popen[Any]], None] | None = None,
        **variables: str,
    ) -> Ended:
        began = time.monotonic()
        with self._started(command, env=self.env | variables, stdin=subprocess.DEVNULL) as (process, log):
            if watch:
                watch(process)
            status = process.wait()
            ended = Ended(began, time.monotonic() - began, log.read_text())
        if status:
            raise Failure(f"{' '.join(command)} failed:\n{ended.output[-3000:]}")
        return ended

    def peak_memory(self, command: list[str]) -> int:
        """The most bytes that the command and its children held together, sampled ten times a second."""
        samples = [0]

        def watch(process: subprocess.Popen[Any]) -> None:
            while process.poll() is None:
                with suppress(psutil.Error):
                    parent = psutil.Process(process.pid)
                    family = [parent, *parent.children(recursive=True)]
                    samples.append(sum(member.memory_info().rss for member in family))
                time.sleep(0.1)

        self.call(command, watch)
        return max(samples)

    @contextmanager
    def worker(self) -> Iterator[Callable[[Workload], Round]]:
        """A process that stays, and measures each workload that it is given."""
        ours, theirs = os.pipe()
        options = {"env": self.env, "stdin": subprocess.PIPE, "pass_fds": [theirs], "text": True}
        with os.fdopen(ours) as replies, self._started(self.script("serve", theirs), **options) as started:
            os.close(theirs)
            process, log = started

            def measure(workload: Workload) -> Round:
                with suppress(BrokenPipeError):
                    os.write(process.stdin.fileno(), json.dumps(workload).encode() + b"\n")
                if not (reply := replies.readline()):
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(10)  # it closes the pipe before it prints why
                    raise Failure(f"The peer in {self.folder.name} ended:\n{log.read_text()[-3000:]}")
                return dict(json.loads(reply))

            yield measure

    def marked(self, event: str, since: float = 0) -> tuple[float, Any]:
        """The time and value of the last such event. Waits for one."""
        file, deadline = self.folder / MARKS, time.monotonic() + _PATIENCE
        file.touch()
        while time.monotonic() < deadline:
            for name, moment, value in map(json.loads, reversed(file.read_text().split("\n")[:-1])):
                if name == event and moment >= since:
                    return moment, value
            time.sleep(0.05)
        raise Failure(f"The flow in {self.folder.name} never reported {event!r}.")

    @contextmanager
    def _started(self, command: list[str], **options: Any) -> Iterator[tuple[subprocess.Popen[Any], Path]]:
        with (
            tempfile.NamedTemporaryFile(dir=self.folder, suffix=".log") as log,
            subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log, **options) as process,
        ):
            try:
                yield process, Path(log.name)
            finally:
                if process.poll() is None:
                    process.kill()


def run_module(module: str, argument: str, scratch: str | None, **variables: str) -> dict[str, Any]:
    """The report that a module of this clone writes."""
    with tempfile.TemporaryDirectory(dir=scratch) as name:
        place = Place(Path(name), PYTHONPATH=str(ROOT), **variables)
        report = place.folder / "report.json"
        place.call([sys.executable, "-m", module, argument, str(report)])
        return dict(json.loads(report.read_text()))
