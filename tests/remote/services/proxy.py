"""A proxy that delays each HTTP request, notes it, and can stand for a service that is down."""

import re
import select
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
        self.refused = 0
        self.restore()

    def cut(self, at=None, how="drop"):
        """Fail every request, from now or from the first that matches `at`.

        "drop" closes the connection, "503" answers as a load balancer would, and "hang" never answers.
        """
        self._how, self._cut_at, self.is_down = how, at, at is None

    def restore(self):
        self._cut_at, self.is_down = None, False

    def refuses(self, request, client):
        if self._cut_at and re.search(self._cut_at, request):
            self.is_down = True
        if not self.is_down:
            return False
        self.refused += 1
        if self._how == "503":
            client.sendall(b"HTTP/1.1 503 Unavailable\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
        # Closing a socket that has unread data would discard the answer.
        while self._how != "drop" and self.is_down:
            if select.select([client], [], [], 0.05)[0] and not client.recv(1 << 16):
                break
        return True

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
                        if self.server.refuses(request[1].decode(), client):
                            return
                    ready.data.sendall(data)


@contextmanager
def slow_proxy(target, delay=0):
    with Proxy(target, delay) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
