"""Forks test processes from one that has done ZenML's slow imports, and has opened no store.

Each request is a line of JSON on standard input, and each reply a line on standard output. The arguments
name further modules to import.
"""

import atexit
import builtins
import gc
import importlib
import json
import os
import runpy
import signal
import sys
import threading
import types
from pathlib import Path

PRELOADED = (
    "kitaru_zenml.backend",  # first, since it undoes what importing ZenML does to logging
    "kitaru_zenml.authoring.handles",
    "kitaru_zenml.operations.client",
    "zenml.zen_stores.sql_zen_store",
    "zenml.orchestrators.local.local_orchestrator",
    "sqlalchemy.dialects.sqlite",
)


def serve():
    """Returns, with its request, only in a child."""
    for line in iter(sys.stdin.readline, ""):
        request = json.loads(line)
        if "poll" in request:
            pid, status = os.waitpid(request["poll"], os.WNOHANG)
            reply = os.waitstatus_to_exitcode(status) if pid else None
        elif not (reply := os.fork()):
            return request
        print(json.dumps(reply), flush=True)
    os._exit(0)


def become(request):
    os.setsid()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number, path in enumerate(request["streams"]):
        opened = os.open(path, os.O_RDWR | os.O_APPEND)
        os.dup2(opened, number)
        os.close(opened)
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    sys.dont_write_bytecode = bool(os.environ.get("PYTHONDONTWRITEBYTECODE"))


def run(argv):
    """Do what `python *argv` does."""
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    main.__builtins__ = builtins
    sys.path[1:1] = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    if argv[0] == "-m":
        sys.argv, sys.path[0] = argv[1:], str(Path.cwd())
        runpy._run_module_as_main(argv[1])
    elif argv[0] == "-c":
        sys.argv, sys.path[0] = ["-c", *argv[2:]], ""
        exec(compile(argv[1], "<string>", "exec"), vars(main))
    else:
        script = Path(argv[0]).absolute()
        sys.argv, sys.path[0], main.__file__ = argv, str(script.resolve().parent), str(script)
        exec(compile(script.read_bytes(), script, "exec"), vars(main))


def exit_status(argv):
    try:
        try:
            run(argv)
        except (Exception, KeyboardInterrupt) as error:
            error.__traceback__ = error.__traceback__.tb_next.tb_next
            sys.last_value = error
            sys.excepthook(type(error), error, error.__traceback__)
            return 130 if isinstance(error, KeyboardInterrupt) else 1
    except SystemExit as stop:
        if isinstance(stop.code, int | None):
            return stop.code or 0
        print(stop.code, file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    server = sys.modules["__main__"]  # keeps these globals alive once a child has a `__main__` of its own
    gc.disable()
    for name in (*PRELOADED, *sys.argv[1:]):
        importlib.import_module(name)
    importlib.import_module("sqlalchemy.orm").configure_mappers()
    gc.freeze()
    gc.enable()
    request = serve()
    become(request)
    status = exit_status(request["argv"])
    # The interpreter's own exit, less the slow teardown of modules.
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)
