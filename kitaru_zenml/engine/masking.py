"""Keeps secret values out of what is stored or shown about a call."""

from __future__ import annotations

import copy
import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote, quote_plus

import orjson

MASKED = "***"
# Masking anything shorter would shred ordinary text, and would itself give the value away.
_SHORTEST = 4
# A variable that no secret supplied is taken for a credential by its name.
_CREDENTIAL = re.compile(
    r"(API_?KEY|ACCESS_KEY|PRIVATE_KEY|SECRET|SECRET_KEY|TOKEN|PASSWORD)$", re.IGNORECASE
)
_SHORTEST_CREDENTIAL = 12
_LOGIN = re.compile(r"[a-zA-Z][\w+.-]{0,40}://([^\s/:@]*:([^\s/]+))@")
# These tokens only mark a place in a listing.
_CURSOR = re.compile(r"(PAGE|NEXT|CONTINUATION)[_-]?TOKEN$", re.IGNORECASE)
# The codec's own keys, without whose values nothing can be rebuilt.
_STRUCTURE = ("$", "class", "of", "bases")
# The fields of records that hold the words of users, models and tools.
_WORDED = ("question", "metadata", "reason", "source", "doc", "text")


class Mask:
    def __init__(self, values: Iterable[str] = ()) -> None:
        self._forms: set[str] = set()
        self._pattern: re.Pattern[str] | None = None
        self._encoded: list[bytes] = []
        self.add(values)

    def __bool__(self) -> bool:
        return self._pattern is not None

    def add(self, values: Iterable[str]) -> None:
        for value in values:
            # As it is, as a traceback or a JSON log would escape it, and as a log would split it.
            lines = [line for line in map(str.strip, value.splitlines()) if len(line) >= 2 * _SHORTEST]
            forms = {value, value.strip(), *_escaped(value), *lines}
            self._forms = self._forms | {form for form in forms if len(form) >= _SHORTEST}
        if self._forms:
            self._encoded = [
                orjson.dumps(form.encode(errors="replace").decode())[1:-1] for form in self._forms
            ]
            self._pattern = re.compile("|".join(map(re.escape, sorted(self._forms, key=len, reverse=True))))

    def including(self, values: Collection[str]) -> Mask:
        """A mask for these too. This one stays as it is."""
        wider = copy.copy(self)
        if values:
            wider.add(values)
        return wider

    def text(self, text: str) -> str:
        return self._pattern.sub(MASKED, text) if self._pattern else text

    def tree(self, value: Any, tags: bool = False) -> Any:
        """Mask the text in a JSON value. With `tags`, the codec's own words stay."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list):
            return [self.tree(item, tags) for item in value]
        if isinstance(value, dict):
            if "$" in value and tags:
                return {
                    key: item if key in _STRUCTURE else self.tree(item, tags) for key, item in value.items()
                }
            return {self.text(key): self.tree(item, tags) for key, item in value.items()}
        return value

    def data(self, data: bytes) -> bytes:
        """Mask the text in an encoded value."""
        if any(form in data for form in self._encoded):
            return orjson.dumps(self.tree(orjson.loads(data), tags=True))
        return data


class Masks:
    """An execution's secrets."""

    def __init__(self, named: Iterable[str] = (), others: Iterable[str] = ()) -> None:
        named = list(named)
        # Left out of fingerprints, so that a key can be rotated while its executions are paused. Only
        # the secrets that an execution names will do there: every one of its workers knows them.
        self.named = Mask(named)
        self.known = Mask([*named, *others])

    def record(self, fields: dict[str, Any], payload: bytes) -> tuple[dict[str, Any], bytes]:
        """Results stay whole, since a replay must return them as they were."""
        if not self.known:
            return fields, payload
        masked = {name: self.known.tree(fields[name]) for name in _WORDED if name in fields}
        if "error" not in fields:
            return fields | masked, payload
        # Not its keys, which are ours: a secret's value may be a word such as "trace".
        error = {name: self.known.text(text) for name, text in fields["error"].items()}
        return fields | masked | {"error": error}, self.known.data(payload)


def _escaped(value: str) -> list[str]:
    return [
        repr(value)[1:-1],
        # `repr` escapes a single quote only if the text around it has a double one.
        repr(f'{value}"')[1:-2],
        repr(value.encode(errors="replace"))[2:-1],
        json.dumps(value)[1:-1],
        json.dumps(value, ensure_ascii=False)[1:-1],
        value.replace("'", "'\"'\"'"),  # in a shell command
        quote(value, safe="", errors="replace"),
        quote_plus(value, errors="replace"),
    ]


def credentials(environment: Mapping[str, str]) -> list[str]:
    """The values of variables such as ANTHROPIC_API_KEY, wherever they came from, and passwords in URLs."""
    named = [value for name, value in environment.items() if _CREDENTIAL.search(name)]
    logins = list(filter(None, map(_LOGIN.match, environment.values())))
    alone = [*named, *(login[2] for login in logins)]
    # A short password may be an ordinary word, so it is known only beside its user.
    return [
        *(value for value in alone if len(value) >= _SHORTEST_CREDENTIAL),
        *(login[1] for login in logins),
    ]


def credentials_within(value: Any) -> Iterator[str]:
    """Those that a JSON value holds under such a name, at any depth."""
    if isinstance(value, dict):
        yield from credentials(
            {key: item for key, item in value.items() if isinstance(item, str) and not _CURSOR.search(key)}
        )
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from credentials_within(item)
