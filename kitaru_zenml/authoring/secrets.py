"""Secrets, in ZenML's secrets store."""

from __future__ import annotations

import re

from kitaru_zenml.engine import offline, scopes
from kitaru_zenml.engine.secret import Secret
from kitaru_zenml.engine.values.containers import is_text
from kitaru_zenml.errors import KitaruUsageError
from kitaru_zenml.runtime import stand_ins
from kitaru_zenml.runtime.launching.images import VARIABLE_NAME

_NAME = re.compile(r"[\w][\w.-]{0,199}")
# ZenML keeps a secret's values in one column of 64 kB, after encoding and encrypting them.
_MAX_SIZE = 32_000


def get_secret(name_or_id: str) -> Secret:
    """Read a secret. In a flow, its values are masked from then on."""
    if store := stand_ins.current("kitaru.get_secret()"):
        secret = store.secret(name_or_id)
    else:
        from kitaru_zenml.backend import secrets  # ZenML takes seconds to import

        secret = secrets.readable(name_or_id)
    if scope := scopes.active.get():
        scope.execution.masks.known.add(secret.values.values())
    return secret


def create_secret(name: str, values: dict[str, str], *, private: bool = False) -> Secret:
    """Create a secret, or set these keys of the one that has this name."""
    if not _NAME.fullmatch(name):
        raise KitaruUsageError("A secret's name has up to 200 letters, digits, dots, dashes and underscores.")
    if not values:
        raise KitaruUsageError("A secret needs at least one value, given as --KEY=value.")
    for position, (key, value) in enumerate(values.items(), 1):
        # The key is not shown: a mistyped command may have put the value in its place.
        if not VARIABLE_NAME.fullmatch(key):
            raise KitaruUsageError(f"Key {position} cannot be a variable's name. Use letters, digits and _.")
        if not (isinstance(value, str) and value and "\0" not in value):
            raise KitaruUsageError(f"The value of {key} must be text, and not empty.")
        if not is_text(value):
            raise KitaruUsageError(
                f"The value of {key} is not UTF-8 text. Encode a binary key, as in base64."
            )
    if len(ascii(values)) > _MAX_SIZE:
        raise KitaruUsageError(f"A secret holds at most {_MAX_SIZE:,} characters.")
    offline.forbid("kitaru.create_secret()")
    from kitaru_zenml.backend import secrets

    return secrets.put(name, values, private=private)


def list_secrets() -> list[Secret]:
    offline.forbid("kitaru.list_secrets()")
    from kitaru_zenml.backend import secrets

    return secrets.newest_first()


def delete_secret(name_or_id: str) -> Secret:
    offline.forbid("kitaru.delete_secret()")
    from kitaru_zenml.backend import secrets

    return secrets.delete(name_or_id)
