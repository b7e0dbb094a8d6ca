"""A process that the server starts ahead of time, to become one execution's worker without the slow imports.

It opens the store only once it has an execution, so it goes by the configuration of that moment.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import sysconfig
import threading
from contextlib import suppress
from pathlib import Path

from kitaru_zenml.engine import collector
from kitaru_zenml.runtime import surroundings

_SPARE = "from kitaru_zenml.runtime.workers.spare import stand_by; stand_by()"

_lock = threading.Lock()
# With the environment that it was given.
_waiting: tuple[subprocess.Popen[bytes], dict[str, str]] | None = None


def keep(environment: dict[str, str]) -> None:
    """Start one, unless there is one."""
    global _waiting
    with _lock:
        if _waiting is None:
            child = subprocess.Popen(
                [sys.executable, "-P", "-c", _SPARE],
                env=environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            _waiting = child, environment


def employ(command: list[str], environment: dict[str, str], log: str) -> subprocess.Popen[bytes] | None:
    """Have it do what `python -P -c CODE ...` would, if there is one with this environment."""
    global _waiting
    with _lock:
        if _waiting and _waiting[1] == environment:
            child = _waiting[0]
            assert child.stdin
            with suppress(BrokenPipeError), child.stdin:  # it may have been killed
                child.stdin.write(json.dumps([command, log]).encode())
                child.stdin.flush()
                _waiting = None
                return child
    dismiss()
    return None


def dismiss() -> None:
    global _waiting
    with _lock:
        if _waiting:
            with _waiting[0] as child:
                child.kill()
            _waiting = None


def stand_by() -> None:
    """The spare's own life. Its input ends when it has a task, and when the server is gone."""
    environment, installed = dict(os.environ), _installed()
    collector.claim_process()
    with collector.paused():
        from kitaru_zenml.backend import warming
        from kitaru_zenml.runtime.workers import entrypoints  # noqa: F401

        warming.import_ahead()
    if not (task := sys.stdin.buffer.read()):
        os._exit(0)
    command, log = json.loads(task)
    with Path(os.devnull).open("rb") as nothing, Path(log).open("ab") as output:
        for number, file in enumerate((nothing, output, output)):
            os.dup2(file.fileno(), number)
    if _installed() != installed:
        os.execve(command[0], command, environment)
    code, *words = command[command.index("-c") + 1 :]
    sys.argv = ["-c", *words]
    exec(code, vars(sys.modules["__main__"]))


def _installed() -> list[object]:
    """Installing or removing any package changes the folder that holds them."""
    return [*surroundings.code_stamps(), Path(sysconfig.get_path("purelib")).stat().st_mtime_ns]
