"""Stops any connection or look-up that would leave this machine, while KITARU_TEST_BREACH names a file."""

import ipaddress
import os
import socket
import sys
import traceback
from pathlib import Path


def refuse(what):
    """An SDK may swallow the error, so the test also finds it in the file."""
    Path(os.environ["KITARU_TEST_BREACH"]).write_text(f"{what}\n{''.join(traceback.format_stack())}")
    raise SystemExit(f"refused: {what}")


def is_loopback(host):
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host in ("localhost", None)


def guard(event, args):
    if event in ("socket.connect", "socket.sendto", "socket.sendmsg") and isinstance(args[1], tuple):
        host = args[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        host = args[0]
    else:
        return
    if "KITARU_TEST_BREACH" in os.environ and not is_loopback(host):
        refuse(f"{event} {host}")


def guarded(method):
    """Given a name, `connect` looks it up before it raises its audit event."""

    def connect(self, address):
        guard("socket.connect", (self, address))
        return method(self, address)

    return connect


sys.addaudithook(guard)
socket.socket.connect = guarded(socket.socket.connect)
socket.socket.connect_ex = guarded(socket.socket.connect_ex)
