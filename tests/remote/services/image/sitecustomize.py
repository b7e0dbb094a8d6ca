"""Gives a process that stands in for a container its own `/app` and host name."""

import os
import socket


def redirected(function):
    return lambda path, *args, **kwargs: function(APP if path == "/app" else path, *args, **kwargs)


if APP := os.environ.get("KITARU_TEST_APP"):
    os.makedirs, os.chdir = redirected(os.makedirs), redirected(os.chdir)
    socket.gethostname = lambda: os.environ["HOSTNAME"]
