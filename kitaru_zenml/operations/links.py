"""Signed, expiring links: one signs a browser in, and one lets an approver answer a single gate."""

from __future__ import annotations

import hashlib
import time

from itsdangerous import BadData, URLSafeSerializer

from kitaru_zenml.errors import KitaruStateError

SIGN_IN_LIFE = 15 * 60
GATE_LINK_LIFE = 7 * 86400


class KitaruLinkError(KitaruStateError):
    """A link has been altered, or has expired."""


class Links:
    def __init__(self, token: str, base_url: str) -> None:
        self._token = token
        self.base_url = base_url.rstrip("/")

    def sign_in(self) -> str:
        """Not the token itself, since a browser's address is seen in its history and on its command line."""
        return f"{self.base_url}/sign-in/{self._sign('sign-in', [], SIGN_IN_LIFE)}"

    def check_sign_in(self, signed: str) -> None:
        self._read("sign-in", signed)

    def gate(self, exec_id: str, condition: str, life: float = GATE_LINK_LIFE) -> str:
        """`condition` names one asking of the gate, so the link is used up once that is answered."""
        return f"{self.base_url}/approve/{self._sign('gate', [exec_id, condition], life)}"

    def read_gate(self, signed: str) -> tuple[str, str]:
        exec_id, condition = self._read("gate", signed)
        return exec_id, condition

    def _sign(self, purpose: str, content: list[str], life: float) -> str:
        return self._signer(purpose).dumps([int(time.time() + life), *content])

    def _read(self, purpose: str, signed: str) -> list[str]:
        signer = self._signer(purpose)
        try:
            expires, *content = signer.loads(signed)
        except BadData:
            raise KitaruLinkError("This link is not valid.") from None
        # Base64 has spare bits, so a link with its last character changed could otherwise pass.
        if signer.dumps([expires, *content]) != signed:
            raise KitaruLinkError("This link is not valid.")
        if expires < time.time():
            raise KitaruLinkError("This link has expired.")
        return list(map(str, content))

    def _signer(self, purpose: str) -> URLSafeSerializer:
        return URLSafeSerializer(self._token, salt=purpose, signer_kwargs={"digest_method": hashlib.sha256})
