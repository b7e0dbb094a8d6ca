"""The form for a gate's JSON schema, and the answer that a filled one gives. The gate checks that answer."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from kitaru_zenml.errors import KitaruUsageError
from kitaru_zenml.runtime import typed_json

_MAX_REFERENCES = 10
_WIDGETS = {"string": "text", "integer": "number", "number": "number"}


@dataclass(frozen=True)
class Field:
    name: str
    label: str
    # "decision" for Approve and Reject, "choice", "number", "text" or "json".
    widget: str
    is_required: bool
    is_nullable: bool
    schema: dict[str, Any]
    # The label of each choice, by its JSON.
    choices: dict[str, str] = field(default_factory=dict)

    @property
    def initial(self) -> str:
        default = self.schema.get("default")
        if default is None:
            return ""
        return str(default) if self.widget == "text" else json.dumps(default)

    @property
    def may_be_empty(self) -> bool:
        if self.is_nullable:
            return True
        return self.widget == "text" if self.initial else not self.is_required

    def read(self, text: str) -> Any:
        if self.widget == "text":
            return text
        if self.widget != "number":
            return typed_json.parse(text, self.label)
        # A browser takes ".5" and "007", which are no JSON.
        for kind in (int, float):
            try:
                return typed_json.as_json(kind(text), self.label)
            except ValueError:
                continue
        raise KitaruUsageError(f"{self.label} must be a number.")


class Form:
    def __init__(self, schema: dict[str, Any]) -> None:
        self._definitions = schema.get("$defs", {})
        whole = self._field("value", "Answer", schema, is_required=True)
        self._members = self._flat_members(whole.schema)
        fields = list(self._members.values()) or [whole]
        # A form has only one pair of buttons. Any other boolean stays a choice of yes and no.
        booleans = [one for one in fields if one.schema.get("type") == "boolean"]
        deciding = [one for one in booleans if one.name == "field.approved"] or [
            one for one in booleans if one.is_required
        ]
        self.decision = replace(deciding[0], widget="decision") if len(deciding) == 1 else None
        self._whole = whole
        self.fields = [one for one in fields if not (self.decision and one.name == self.decision.name)]

    def answer(self, typed: Mapping[str, str]) -> Any:
        if not self._members:
            return _value(self._whole, typed)
        # Leaving out a field that was cleared would bring back the default that the person removed.
        return {
            key: _value(one, typed)
            for key, one in self._members.items()
            if one.is_required or typed.get(one.name) or (one.initial and one.name in typed)
        }

    def _flat_members(self, schema: dict[str, Any]) -> dict[str, Field]:
        properties, required = schema.get("properties", {}), schema.get("required", ())
        if schema.get("type") != "object" or not properties.keys() >= set(required):
            return {}
        return {
            key: self._field(f"field.{key}", key.replace("_", " ").capitalize(), one, key in required)
            for key, one in properties.items()
        }

    def _field(self, name: str, label: str, given: Any, is_required: bool) -> Field:
        schema = self._resolved(given)
        options = [one for one in schema.get("anyOf", ()) if one != {"type": "null"}]
        is_nullable = len(options) < len(schema.get("anyOf", ()))
        if len(options) == 1:
            schema = self._resolved(options[0]) | {key: one for key, one in schema.items() if key != "anyOf"}
        values = schema.get("enum") or ([schema["const"]] if "const" in schema else [])
        choices = {json.dumps(one): one if isinstance(one, str) else json.dumps(one) for one in values}
        if not choices and schema.get("type") == "boolean":
            choices = {"true": "Yes", "false": "No"}
        widget = "choice" if choices else _WIDGETS.get(str(schema.get("type")), "json")
        return Field(name, label, widget, is_required, is_nullable, schema, choices)

    def _resolved(self, schema: Any) -> dict[str, Any]:
        found = dict(schema) if isinstance(schema, dict) else {}
        for _ in range(_MAX_REFERENCES):
            target = self._definitions.get(str(found.pop("$ref", "")).rpartition("/")[2])
            if not isinstance(target, dict):
                break
            found = target | found
        return found


def _value(field: Field, typed: Mapping[str, str]) -> Any:
    if text := typed.get(field.name):
        return field.read(text)
    if field.may_be_empty:
        return None if field.is_nullable else ""
    raise KitaruUsageError(f"{field.label} is required.")
