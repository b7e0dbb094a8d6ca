"""Data classes: enums, named tuples, dataclasses, kinds of text, and pydantic's models and URLs.

Each reader checks what kind of class it was given, so stored bytes cannot have any other kind built.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from enum import Enum, Flag
from functools import lru_cache
from types import BuiltinFunctionType
from typing import TYPE_CHECKING, Any, NamedTuple

from kitaru_zenml.engine.values.classes import derives, is_model
from kitaru_zenml.engine.values.containers import write_dict
from kitaru_zenml.engine.values.state import get_state, set_state
from kitaru_zenml.engine.values.tags import Tag, of_type
from kitaru_zenml.errors import KitaruSerializationError

if TYPE_CHECKING:
    from kitaru_zenml.engine.values.reader import Reader
    from kitaru_zenml.engine.values.writer import Writer

_set = object.__setattr__


def _is_enum(cls: type) -> bool:
    return issubclass(cls, Enum)


def _is_namedtuple(cls: type) -> bool:
    return issubclass(cls, tuple) and hasattr(cls, "_fields") and hasattr(cls, "_field_defaults")


def _is_dataclass(cls: type) -> bool:
    # A base written in C, such as dict, holds state that no attribute shows.
    native = any(type(vars(base).get("__new__")) is BuiltinFunctionType for base in cls.__mro__[:-1])
    return dataclasses.is_dataclass(cls) and not native


def _is_text(cls: type) -> bool:
    # With `__slots__ = ()`, as LangChain's `message.text` has, an instance has room for nothing but its text.
    return issubclass(cls, str) and not cls.__dictoffset__ and cls.__basicsize__ == str.__basicsize__


def _is_url(cls: type) -> bool:
    return derives(cls, "pydantic.networks", "_BaseUrl", "_BaseMultiHostUrl") or derives(
        cls, "pydantic_core", "Url", "MultiHostUrl"
    )


def _no_default(cls: type, name: str) -> KitaruSerializationError:
    return KitaruSerializationError(
        f"{cls.__qualname__} has gained the field {name!r} since this value was stored. Give it a default."
    )


def _read_fields(reader: Reader, node: Any) -> dict[str, Any]:
    fields: dict[str, Any] = of_type(reader.read(node), dict)
    return fields


def _write_enum(writer: Writer, member: Enum) -> Tag:
    cls = type(member)
    tag = {"$": "enum", **writer.classes.refer(cls)}
    if isinstance(member, Flag) or cls.__members__.get(member._name_) is not member:
        return tag | {"v": writer.write(member._value_, "value", True)}
    # Found by name, since a member's value can be anything. A simple value is kept for `view`.
    shown = member._value_ if type(member._value_) in (str, int, float, bool) else member._name_
    return tag | {"name": member._name_, "v": writer.write(shown)}


def _read_enum(reader: Reader, tag: Tag) -> Any:
    cls = reader.resolve(tag, _is_enum)
    if "name" not in tag:
        return cls(reader.read(tag["v"]))
    if tag["name"] not in cls.__members__:
        raise KitaruSerializationError(f"{cls.__qualname__} no longer has the member {tag['name']}")
    return cls.__members__[tag["name"]]


def _write_namedtuple(writer: Writer, value: Any) -> Any:
    if get_state(value):
        return writer.unknown(value, "it has attributes besides its fields")
    fields = write_dict(writer, dict(zip(value._fields, value, strict=True)), attributes=True)
    return {"$": "namedtuple", **writer.classes.refer(type(value)), "v": fields}


def _read_namedtuple(reader: Reader, tag: Tag) -> Any:
    cls = reader.resolve(tag, _is_namedtuple)
    fields = cls._field_defaults | _read_fields(reader, tag["v"])
    for name in cls._fields:
        if name not in fields:
            raise _no_default(cls, name)
    return tuple.__new__(cls, [fields[name] for name in cls._fields])


def _write_dataclass(writer: Writer, value: Any) -> Tag:
    state = get_state(value)
    tag = {"$": "dataclass", **writer.classes.refer(type(value)), "v": write_dict(writer, state, True)}
    # Told apart from the fields that the class gains later.
    if absent := [field.name for field in dataclasses.fields(value) if field.name not in state]:
        tag["absent"] = absent
    return tag


def _read_dataclass(reader: Reader, tag: Tag) -> Any:
    cls = reader.resolve(tag, _is_dataclass)
    state = _read_fields(reader, tag["v"])
    for field in dataclasses.fields(cls):
        if field.name in state or field.name in tag.get("absent", ()):
            continue
        if field.default is not dataclasses.MISSING:
            state[field.name] = field.default
        elif field.default_factory is not dataclasses.MISSING:
            state[field.name] = field.default_factory()
        else:
            raise _no_default(cls, field.name)
    value = object.__new__(cls)
    set_state(value, state)
    return value


class _Declared(NamedTuple):
    """What a model's class says. Its metaclass makes each such attribute slow to read."""

    fields: list[str]
    is_root: bool
    allows_extra: bool
    has_private: bool


@lru_cache(maxsize=1024)
def _declared(cls: Any) -> _Declared:
    if not cls.__pydantic_complete__:  # With `defer_build`, validation would have built its serializer.
        cls.model_rebuild(raise_errors=False, _parent_namespace_depth=0)
    return _Declared(
        list(cls.__pydantic_fields__),
        cls.__pydantic_root_model__,
        cls.model_config.get("extra") == "allow",
        bool(cls.__private_attributes__),
    )


def _write_model(writer: Writer, model: Any) -> Tag:
    cls: type = type(model)
    declared, is_root, allows_extra, _ = _declared(cls)
    fields, others = get_state(model), None
    if list(fields) != declared:
        others = fields
        fields = {name: others.pop(name) for name in declared if name in others}
    tag = {"$": "model", **writer.classes.refer(cls), "v": write_dict(writer, fields, True)}
    if is_root:
        tag["root"] = True
    if model.__pydantic_fields_set__ != fields.keys():
        tag["fields_set"] = writer.write(sorted(model.__pydantic_fields_set__))
    if len(fields) < len(declared):
        tag["absent"] = [name for name in declared if name not in fields]
    extra, private = model.__pydantic_extra__, model.__pydantic_private__
    if extra or private or others:
        for key, part in ("extra", extra), ("private", private), ("attrs", others):
            if part:
                tag[key] = write_dict(writer, part, True)
    # Validation and `model_construct` can disagree with the class on this, and `==` tells {} from None.
    if not extra and allows_extra == (extra is None):
        tag["extra"] = None if extra is None else {}
    return tag


def _read_model(reader: Reader, tag: Tag) -> Any:
    cls = reader.resolve(tag, is_model)
    declared, is_root, allows_extra, has_private = _declared(cls)
    fields = stored = _read_fields(reader, tag["v"])
    fields_set = set(reader.items(tag["fields_set"]) if "fields_set" in tag else stored)
    if list(stored) != declared:
        fields = _as_declared(cls, stored, tag.get("absent", ()))
        fields_set -= stored.keys() - fields.keys()
    model = object.__new__(cls)
    set_state(model, fields | _read_fields(reader, tag["attrs"]) if "attrs" in tag else fields)
    _set(model, "__pydantic_fields_set__", fields_set)
    private = _read_private(reader, tag, cls) if "private" in tag or has_private else None
    # A root model has these two as class attributes, and setting them would add to its __dict__.
    if not is_root:
        extra: dict[str, Any] | None = {} if allows_extra else None
        if "extra" in tag:
            extra = of_type(reader.read(tag["extra"]), dict, type(None))
        _set(model, "__pydantic_extra__", extra)
    if not is_root or private is not None:
        _set(model, "__pydantic_private__", private)
    return model


def _as_declared(cls: Any, stored: dict[str, Any], absent: Any) -> dict[str, Any]:
    """The fields of a model whose class has changed since it was stored."""
    fields = {}
    for name, field in cls.__pydantic_fields__.items():
        if name in stored:
            fields[name] = stored[name]
        elif name not in absent:
            if field.is_required():
                raise _no_default(cls, name)
            fields[name] = field.get_default(call_default_factory=True, validated_data=fields)
    return fields


def _read_private(reader: Reader, tag: Tag, cls: Any) -> dict[str, Any]:
    from pydantic_core import PydanticUndefined

    private = _read_fields(reader, tag.get("private", {}))
    for name, attribute in cls.__private_attributes__.items():
        if name not in private:
            default = attribute.default_factory() if attribute.default_factory else attribute.get_default()
            if default is not PydanticUndefined:
                private[name] = default
    return private


def _write_text(writer: Writer, text: str) -> Tag:
    return {"$": "text", **writer.classes.refer(type(text)), "v": writer.write(str.__str__(text))}


def _read_text(reader: Reader, tag: Tag) -> Any:
    return str.__new__(reader.resolve(tag, _is_text), of_type(reader.read(tag["v"]), str))


def _write_url(writer: Writer, url: Any) -> Any:
    if type(url)(str(url)) != url:
        return writer.unknown(url, "its text parses to another URL")
    return {"$": "url", **writer.classes.refer(type(url)), "v": writer.write(str(url))}


WRITERS: list[tuple[Callable[[type], bool], Callable[[Writer, Any], Any]]] = [
    (_is_enum, _write_enum),
    (is_model, _write_model),
    (_is_namedtuple, _write_namedtuple),
    (_is_dataclass, _write_dataclass),
    (_is_text, _write_text),
    (_is_url, _write_url),
]

READERS: dict[str, Callable[[Reader, Tag], Any]] = {
    "enum": _read_enum,
    "model": _read_model,
    "namedtuple": _read_namedtuple,
    "dataclass": _read_dataclass,
    "text": _read_text,
    "url": lambda reader, tag: reader.resolve(tag, _is_url)(of_type(tag["v"], str)),
}
