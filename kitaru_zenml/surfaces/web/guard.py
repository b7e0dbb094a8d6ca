"""Stands before every route: the host, the origin, the size and the token."""

from __future__ import annotations

import hmac
import secrets
from collections.abc import Callable
from urllib.parse import parse_qs, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY = 1024 * 1024
# These check a signature of their own, which stands in for the token.
_SIGNED = ("/sign-in/", "/approve/")
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_HEADERS = {
    "Cache-Control": "no-store",
    # Not "no-referrer", with which a browser sends no origin even to the page's own site.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Robots-Tag": "noindex",
}
_POLICY = (
    "default-src 'none'; style-src 'nonce-{0}'; script-src 'nonce-{0}'; img-src data:; connect-src 'self'; "
    "form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
)


class Credentials:
    """Derived from the token. A cookie goes to every port of a host, so it is not the token itself."""

    def __init__(self, token: str, port: int) -> None:
        self.token = token
        self.cookie_name = f"kitaru_{port}"
        self.cookie, self.form_token = (
            hmac.new(token.encode(), purpose, "sha256").hexdigest() for purpose in (b"cookie", b"form")
        )


class _Refusal(Exception):
    pass


class Guard:
    def __init__(
        self,
        app: ASGIApp,
        credentials: Credentials,
        public_url: str,
        refuse: Callable[[Request, int, str], Response],
    ) -> None:
        self._app = app
        self._credentials = credentials
        self._public = urlsplit(public_url)
        self._refuse = refuse

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        request = Request(scope, receive)
        request.state.nonce = nonce = secrets.token_urlsafe(16)

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(
                    _HEADERS | {"Content-Security-Policy": _POLICY.format(nonce)}
                )
            await send(message)

        try:
            body = await self._admit(request)
        except _Refusal as refusal:
            await self._refuse(request, *refusal.args)(scope, receive, send_guarded)
            return
        pending: list[Message] = [{"type": "http.request", "body": body}]

        async def receive_again() -> Message:
            return pending.pop() if pending else await receive()

        await self._app(scope, receive_again, send_guarded)

    async def _admit(self, request: Request) -> bytes:
        headers, credentials = request.headers, self._credentials
        host = headers.get("host", "").lower()
        # A page elsewhere can point a name of its own at this address, and would then count as our origin.
        if _name(host) not in (*_LOOPBACK, self._public.hostname):
            raise _Refusal(400, "This server does not answer to that host name. See KITARU_PUBLIC_URL.")
        changes = request.method not in ("GET", "HEAD")
        ours = (f"http://{host}", f"https://{host}", f"{self._public.scheme}://{self._public.netloc}")
        if changes and headers.get("origin", ours[0]).lower() not in ours:
            raise _Refusal(403, "This request came from another site.")
        is_signed = request.scope["path"].startswith(_SIGNED)
        has_token = _same(headers.get("authorization", ""), f"Bearer {credentials.token}")
        has_cookie = _same(request.cookies.get(credentials.cookie_name, ""), credentials.cookie)
        if not (is_signed or has_token or has_cookie):
            raise _Refusal(401, "Run `kitaru login`, and open the link that it prints.")
        body = await _body(request)
        if changes and not (is_signed or has_token):
            [given, *_] = parse_qs(body.decode(errors="replace")).get("form_token", [""])
            if not _same(given, credentials.form_token):
                raise _Refusal(403, "This form has expired, or came from another site. Load the page again.")
        return body


async def _body(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY:
            raise _Refusal(413, f"A request holds at most {MAX_BODY:,} bytes.")
    return bytes(body)


def _name(host: str) -> str | None:
    try:
        return urlsplit(f"//{host}").hostname if "@" not in host else ""
    except ValueError:
        return ""


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())
