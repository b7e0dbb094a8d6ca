"""Tells people that a gate has opened: at least once, by webhook or through the stack's alerter."""

from __future__ import annotations

import base64
import hashlib
import hmac
import html
import json
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass

import httpx

from kitaru_zenml.backend.executions.runs import Run
from kitaru_zenml.backend.plugin import alerts
from kitaru_zenml.backend.plugin.alerts import Audience
from kitaru_zenml.backend.plugin.step_operator import operator_for
from kitaru_zenml.engine.gates import PendingWait
from kitaru_zenml.engine.history import History
from kitaru_zenml.errors import KitaruBackendError, KitaruError, KitaruUsageError
from kitaru_zenml.operations.links import Links
from kitaru_zenml.runtime import notices
from kitaru_zenml.runtime.steering import standing

_FIRST_RETRY, _LONGEST_RETRY = 2.0, 900.0
_TIMEOUT = 10.0
_SHORTEST_SECRET = 16
_MAX_CHAT = 1500


@dataclass
class _Notice:
    run: Run
    condition: str
    gate: PendingWait
    at: float = 0.0
    failures: int = 0

    @property
    def id(self) -> str:
        """The same for every delivery, by whichever supervisor, so that a receiver can drop repeats."""
        return hashlib.sha256(ascii((self.run.id, self.condition)).encode()).hexdigest()[:32]


def take_audience_from_environment() -> Audience:
    """For the stacks that name none. The variables are removed, or every woken flow would inherit them."""
    url, secret, alerter = (
        os.environ.pop(f"KITARU_NOTIFY_{name}", "").strip() for name in ("URL", "SECRET", "ALERTER")
    )
    if alerter.lower() not in ("", "0", "false", "1", "true"):
        raise KitaruUsageError("KITARU_NOTIFY_ALERTER must be true or false.")
    audience = Audience(url or None, secret or None, alerter.lower() in ("1", "true"))
    _check(audience)
    return audience


class Notifier:
    """Sends on a thread of its own, so that a slow receiver never delays a waking."""

    def __init__(self, links: Links, default: Audience) -> None:
        self._links = links
        self._default = default
        self._pending: dict[str, _Notice] = {}
        self._stirred, self._stopping = threading.Event(), threading.Event()

    @contextmanager
    def in_background(self) -> Iterator[None]:
        threading.Thread(target=self._loop, name="kitaru-notifier", daemon=True).start()
        try:
            yield
        finally:
            self._stopping.set()
            self._stirred.set()

    def on_paused(self, run: Run, history: History) -> None:
        entry = standing.open_gate(run, history)
        if entry and entry.asked:
            notice = _Notice(run.copy(), entry.asked.fields["condition"], PendingWait.of(entry))
            self._pending.setdefault(notice.id, notice)
            self._stirred.set()

    def _loop(self) -> None:
        while not self._stopping.is_set():
            self._stirred.clear()
            for notice in list(self._pending.values()):
                if notice.at <= time.time() and not self._stopping.is_set():
                    self._attempt(notice)
            next_at = min((notice.at for notice in list(self._pending.values())), default=None)
            self._stirred.wait(None if next_at is None else max(next_at - time.time(), 0))

    def _attempt(self, notice: _Notice) -> None:
        try:
            self._announce(notice)
        except Exception as error:  # it is tried again for as long as the gate is open
            notice.at = time.time() + min(_FIRST_RETRY * 2 ** min(notice.failures, 20), _LONGEST_RETRY)
            notice.failures += 1
            reason = str(error) if isinstance(error, KitaruError) else type(error).__name__
            notices.say(f"could not announce gate {notice.gate.name} of {notice.run.id}: {reason}")
        else:
            del self._pending[notice.id]

    def _announce(self, notice: _Notice) -> None:
        run = notice.run
        audience = alerts.audience_of(run) or self._default
        channels = {"webhook": audience.url, "alerter": audience.alerter}
        # What has been delivered is marked beside the journal, where the next supervisor looks too.
        marks = {name: f"notified/{notice.id}-{name}" for name, wanted in channels.items() if wanted}
        marks = {name: mark for name, mark in marks.items() if not run.journal.files.exists(mark)}
        if (
            not marks
            or notice.gate.is_overdue
            or operator_for(run).open_condition(run.refresh()) != notice.condition
        ):
            return
        _check(audience)
        link = self._links.gate(run.id, notice.condition)
        for name, mark in marks.items():
            if name == "webhook":
                _post(audience, notice, link)
            else:
                alerts.post(run, _chat_message(notice, link))
            run.journal.files.write(mark, b"")


def _check(audience: Audience) -> None:
    if audience.url and not audience.url.startswith(("http://", "https://")):
        raise KitaruUsageError("The URL to notify must begin with https:// or http://.")
    if audience.url and len(audience.secret or "") < _SHORTEST_SECRET:
        raise KitaruUsageError(
            f"A URL to notify needs a secret to sign with, of {_SHORTEST_SECRET} characters or more: "
            "KITARU_NOTIFY_SECRET, or the step operator's notify_secret."
        )


def _post(audience: Audience, notice: _Notice, link: str) -> None:
    """Signed as the Standard Webhooks specification says."""
    assert audience.url and audience.secret
    event = {
        "type": "gate.opened",
        "exec_id": notice.run.id,
        "flow_name": notice.run.flow_name,
        "gate": asdict(notice.gate),
        "approve_url": link,
        "answer_url": f"{link}/answer",
        "text": _chat_message(notice, link),
    }
    body, now = json.dumps(event, default=lambda moment: moment.isoformat()).encode(), str(int(time.time()))
    secret = audience.secret
    key = (
        base64.b64decode(secret.removeprefix("whsec_") + "==")
        if secret.startswith("whsec_")
        else secret.encode()
    )
    signature = base64.b64encode(hmac.digest(key, f"{notice.id}.{now}.".encode() + body, "sha256")).decode()
    headers = {
        "content-type": "application/json",
        "webhook-id": notice.id,
        "webhook-timestamp": now,
        "webhook-signature": f"v1,{signature}",
    }
    # A redirect is not followed, since the body holds a link that approves. The reply is not read.
    with httpx.stream("POST", audience.url, content=body, headers=headers, timeout=_TIMEOUT) as response:
        if not response.is_success:
            raise KitaruBackendError(f"the webhook answered with status {response.status_code}")


def _chat_message(notice: _Notice, link: str) -> str:
    """A model may have written the question, which must not mention people or disguise a link."""
    said = "\n".join(
        [f"{notice.run.flow_name} waits at gate {notice.gate.name}.", *notices.question(notice.gate)]
    )
    said = said if len(said) <= _MAX_CHAT else f"{said[:_MAX_CHAT]}… (the link shows the rest)"
    inert = html.escape(said, quote=False).replace("@", "@\u200b").replace("](", "]\u200b(")
    return f"{inert}\nAnswer: {link}"
