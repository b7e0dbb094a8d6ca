"""Starts a service, waits until it answers, and stops it."""

import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import requests

HOST = "127.0.0.1"
PATIENCE = 180


def free_port():
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]


def answers(url, session=requests):
    with suppress(requests.RequestException):
        return session.get(url, timeout=5).ok
    return False


@contextmanager
def daemon(argv, log, ready, env=None):
    with log.open("w") as output:
        process = subprocess.Popen(
            [str(word) for word in argv],
            cwd=log.parent,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
        )
    try:
        deadline = time.monotonic() + PATIENCE
        while not ready():
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{argv} did not start:\n{log.read_text()[-4000:]}")
            time.sleep(0.1)
        yield
    finally:
        # Its data is thrown away, and a polite stop takes an API server up to a minute.
        process.kill()
        process.wait()
