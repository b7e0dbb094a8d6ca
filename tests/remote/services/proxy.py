"""A proxy that delays each HTTP request, and notes it."""

import re
import socket
import socketserver
import threading
import time
from contextlib import contextmanager, suppress
from selectors import EVENT_READ, DefaultSelector
from urllib.parse import urlsplit

from .daemons import HOST

_REQUEST = re.compile(rb"([A-Z]+ \S+) HTTP/1\.1\r\n")


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, target, delay):
        super().__init__((HOST, 0), _Relay)
        self.url = f"http://{HOST}:{self.server_address[1]}"
        self.target, self.delay = (HOST, urlsplit(target).port), delay
        # Each request's method and path, and how many others were being delayed when it came.
        self.requests = []
        self._delayed = set()

    def hold_up(self, request):
        self.requests.append((request, len(self._delayed)))
        self._delayed.add(threading.get_ident())
        time.sleep(self.delay)
        self._delayed.remove(threading.get_ident())


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        client = self.request
        with (
            suppress(OSError),
            socket.create_connection(self.server.target) as far,
            DefaultSelector() as ends,
        ):
            for end, other in ((client, far), (far, client)):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                ends.register(end, EVENT_READ, other)
            while True:
                for ready, _ in ends.select():
                    if not (data := ready.fileobj.recv(1 << 16)):
                        return
                    if ready.fileobj is client and (request := _REQUEST.match(data)):
                        self.server.hold_up(request[1].decode())
                    ready.data.sendall(data)


@contextmanager
def slow_proxy(target, delay):
    with Proxy(target, delay) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
