"""The mask for records that are handed to somebody else. Results are stored whole, so they need one."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress

from kitaru_zenml.backend import secrets
from kitaru_zenml.backend.executions.runs import Run
from kitaru_zenml.engine.history import History
from kitaru_zenml.engine.masking import MASKED, Mask, credentials
from kitaru_zenml.errors import KitaruBackendError, KitaruNotFoundError
from kitaru_zenml.runtime.launching.images import ImageSettings
from kitaru_zenml.runtime.launching.launch import Launch

# What marks the place where a text was cut short.
_CUT = "…"
_SHORTEST_PART = 6


class OutboundMask(Mask):
    """Begins with this process's credentials alone, so that it can mask a failure to read the rest."""

    def __init__(self) -> None:
        super().__init__(credentials(os.environ))

    def cover_store(self) -> None:
        """Add every secret that the account can read. A flow may have fetched any of them."""
        self.add(value for secret in secrets.newest_first() for value in secret.values.values())

    def cover(self, run: Run, history: History | None) -> None:
        """Add what this execution was given. Raises if it names a secret that the account may not read."""
        variables, named = secrets.of_stack(run.model.stack) if run.model.stack else ({}, [])
        self.add(credentials(variables))
        if isinstance(arguments := run.model.run_metadata.get("arguments"), dict):
            self.add(credentials({name: one for name, one in arguments.items() if isinstance(one, str)}))
        if history:
            image = ImageSettings(**history.start.fields["image"])
            named += image.secret_environment_from or ()
            self.add([*credentials(image.environment or {}), *credentials(Launch.of(history).variables())])
        for name in named:
            with suppress(KitaruNotFoundError):  # it has been deleted, and its values with it
                secret = secrets.find(name)
                if secret.has_missing_values:
                    raise KitaruBackendError(
                        f"Execution {run.id} uses secret {secret.name}, which this account may not read, "
                        "so its values cannot be masked. Use an account that may."
                    )
                self.add(secret.values.values())

    def text(self, text: str) -> str:
        """Whoever cut a long text short may not have known a secret, and left a part of it at the cut."""
        text = super().text(text)
        if _CUT not in text:
            return text
        forms, backwards = self._forms, [form[::-1] for form in self._forms]
        first, *middle, last = text.split(_CUT)
        middle = [MASKED if _lies_within(piece, forms) else piece for piece in middle]
        first, *middle = (_without_beginning(piece, forms) for piece in (first, *middle))
        rest = (_without_beginning(piece[::-1], backwards)[::-1] for piece in (*middle, last))
        return _CUT.join([first, *rest])


def _lies_within(piece: str, forms: Iterable[str]) -> bool:
    return len(piece) >= _SHORTEST_PART and any(piece in form for form in forms)


def _without_beginning(piece: str, forms: Iterable[str]) -> str:
    """Mask the end of the piece if one of the forms begins so."""
    first = len(piece)
    for form in forms:
        start = piece.find(form[:_SHORTEST_PART], -len(form))
        while start >= 0 and not form.startswith(piece[start:]):
            start = piece.find(form[:_SHORTEST_PART], start + 1)
        first = first if start < 0 else min(first, start)
    return piece[:first] + MASKED if first < len(piece) else piece
