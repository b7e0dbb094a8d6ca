"""Exceptions. A replayed flow must take the same `except`, so a part that cannot be kept is left out."""

from __future__ import annotations

import builtins
from contextlib import suppress
from types import FunctionType
from typing import TYPE_CHECKING, Any, NoReturn

from kitaru_zenml.engine.values.classes import derives, has_finalizer
from kitaru_zenml.engine.values.foreign import Unstorable
from kitaru_zenml.engine.values.modules import Modules
from kitaru_zenml.engine.values.state import get_state, set_state
from kitaru_zenml.engine.values.tags import Tag, of_type
from kitaru_zenml.errors import KitaruSerializationError

if TYPE_CHECKING:
    from kitaru_zenml.engine.values.reader import Reader
    from kitaru_zenml.engine.values.writer import Writer

# Used directly, since a subclass may be frozen or have properties with these names.
_ARGS, _CAUSE = vars(BaseException)["args"], vars(BaseException)["__cause__"]
_STAND_IN = "__kitaru_stand_in__"


class Missing:
    """Takes the place of a part of an exception that was not kept. It can only be printed."""

    __slots__ = ("_kitaru_tag",)

    def __init__(self, tag: Tag) -> None:
        self._kitaru_tag = tag

    def __repr__(self) -> str:
        return str(self._kitaru_tag.get("repr", f"<{self._kitaru_tag['v']}, not stored>"))

    def __str__(self) -> str:
        return str(self._kitaru_tag.get("str", repr(self)))

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise KitaruSerializationError(
            f"This {self._kitaru_tag['v']} could not be stored with the exception that held it. "
            "Catch the exception inside the checkpoint, and return or raise what you need from it."
        )

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):  # Tracebacks, `copy` and debuggers probe for such names.
            raise AttributeError(name)
        self._refuse()

    __call__ = __getitem__ = __iter__ = __len__ = __bool__ = __contains__ = _refuse
    __int__ = __float__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse


def write_missing(writer: Writer, value: Missing) -> Tag:
    return dict(value._kitaru_tag)


def read_missing(reader: Reader, tag: Tag) -> Missing:
    of_type(tag["v"], str)
    return Missing(tag)


def text_of(value: object, render: Any = str) -> str | None:
    try:
        return str.__str__(render(value))
    except Exception:
        return None


def _class_of(error: BaseException) -> type:
    return vars(type(error)).get(_STAND_IN) or type(error)


def _is_exception(cls: type) -> bool:
    return issubclass(cls, BaseException)


def _is_validation_error(cls: type) -> bool:
    return derives(cls, "pydantic_core", "ValidationError")


def _blank(cls: Any, *group: Any) -> BaseException:
    """An instance made by the builtin base alone. An extension type with its own state raises TypeError."""
    base = cls
    while vars(builtins).get(base.__name__) is not base:
        base = base.__base__
    error: BaseException = base.__new__(cls, *(group if issubclass(cls, BaseExceptionGroup) else ()))
    return error


def write_value(writer: Writer, error: BaseException) -> Any:
    """An exception that is a result or an argument must come back as its own class."""
    cls = _class_of(error)
    if has_finalizer(cls) and not writer.in_error:
        return writer.unknown(error, "its class has a __del__")
    if not _is_validation_error(cls) and not isinstance(error, BaseExceptionGroup):
        try:
            _blank(cls)
        except TypeError:
            if not writer.in_error:
                return writer.unknown(error, "its class cannot be rebuilt")
    outer, writer.in_error = writer.in_error, True
    try:
        return _write(writer, error)
    finally:
        writer.in_error = outer


def outline(writer: Writer, error: BaseException) -> Tag:
    """The class and the message, which every exception has."""
    cls = _class_of(error)
    return {
        "$": "exception",
        **writer.classes.refer(cls),
        "bases": [Modules.name_of(base) for base in cls.__mro__[1:] if _is_exception(base)],
        "text": writer.write(text_of(error)),
    }


def _write(writer: Writer, error: BaseException) -> Tag:
    tag = outline(writer, error)
    text = text_of(error) or ""
    args, state = _ARGS.__get__(error), get_state(error)
    if isinstance(error, AttributeError):
        state.pop("obj", None)  # Python adds the whole object that lacked the attribute.
    if isinstance(error, BaseExceptionGroup):
        message, members = state.pop("message", error.message), state.pop("exceptions", error.exceptions)
        tag["group"] = [_write_part(writer, part, "exceptions") for part in (message, *members)]
        if len(args) == 2 and args[0] is message and type(args[1]) in (list, tuple):
            args = None  # The members again, which would double the size at each level.
    if args is not None:
        tag["v"] = [_write_part(writer, arg, f"args[{index}]", text) for index, arg in enumerate(args)]
    if _is_validation_error(type(error)):
        tag |= _write_validation(writer, error, text)
    if attrs := {
        name: _write_part(writer, item, name) for name, item in state.items() if name.isidentifier()
    }:
        tag["attrs"] = attrs
    if (cause := _CAUSE.__get__(error)) is not None:
        tag["cause"] = _write_part(writer, cause, "__cause__")
    return tag


def _write_part(writer: Writer, value: Any, name: str, message: str = "") -> Any:
    size = writer.size
    try:
        return writer.write(value, name, True)
    except Exception as error:
        if isinstance(error, Unstorable) and not writer.drops_parts:
            raise
    writer.size = size
    tag = {"$": "missing", "v": Modules.name_of(type(value))}
    # A repr may hold a secret, so it is kept only where the message shows it anyway.
    for render in (str, repr) if message else ():
        if (text := text_of(value, render)) and text in message:
            tag[render.__name__] = text.encode(errors="backslashreplace").decode()
    return tag


def _write_validation(writer: Writer, error: Any, text: str) -> Tag:
    lines = error.errors()
    for line in lines:
        line["input"] = _write_part(writer, line["input"], "errors()", text)
        line["loc"], line["msg"] = writer.write(line["loc"]), writer.write(line["msg"])
        if "ctx" in line:
            line["ctx"] = {
                key: _write_part(writer, item, "errors()", text) for key, item in line["ctx"].items()
            }
        line["known"] = line.pop("url", None) is not None
    return {"title": error.title, "errors": lines}


def read(reader: Reader, tag: Tag) -> BaseException:
    text = of_type(reader.read(tag["text"]), str, type(None))
    args = tuple(_read_part(reader, arg) for arg in tag["v"]) if "v" in tag else None
    attrs = {name: _read_part(reader, item) for name, item in tag.get("attrs", {}).items()}
    cause = _read_part(reader, tag.get("cause"))
    group: tuple[Any, ...] = ()
    if "group" in tag:
        message, *members = (_read_part(reader, part) for part in tag["group"])
        group = (
            _words(message),
            [m if isinstance(m, BaseException) else Exception(_words(m)) for m in members],
        )
    # Once, and not for each class that is tried: the errors may hold further exceptions.
    lines = [_read_line(reader, stored) for stored in tag.get("errors", ())]

    def build(cls: type) -> BaseException:
        if _is_validation_error(cls):
            # pydantic-core panics at a title that is not text, and no `except Exception` catches that.
            error = _validation(of_type(tag["title"], str), lines, text)
        else:
            error = _blank(cls, *group)
        _ARGS.__set__(error, group if args is None else args)
        for name, item in attrs.items():
            with suppress(AttributeError, TypeError):  # A slot that is read-only or takes only numbers.
                set_state(error, {name: item})
        if isinstance(error, UnicodeError) and not _can_print(error):
            raise ValueError("its position or its text is malformed")
        if isinstance(cause, BaseException):
            _CAUSE.__set__(error, cause)
        return error

    for reference in (tag, *({"class": name} for name in tag["bases"])):
        try:
            cls = reader.resolve(reference, _is_exception)
            # The flow must take the same `except`, but a copy must release nothing.
            error = build(_stand_in(cls, text or "") if has_finalizer(cls) else cls)
        except Exception:
            continue
        # A builtin __str__ shows the args, and differs at most in the order of a set.
        fragile = reference is not tag or type(cls.__str__) is FunctionType
        if text is not None and fragile and text_of(error) != text:
            with suppress(Exception):  # The class may refuse subclasses.
                return build(_stand_in(cls, text))
        return error
    raise KitaruSerializationError(f"{tag['class']} is not an exception class")


def _words(part: Any) -> str:
    return str(of_type(part, str, Missing))


def _can_print(error: UnicodeError) -> bool:
    """Python reads `object[start]` unchecked to print these, and can crash."""
    if not isinstance(error, UnicodeDecodeError | UnicodeEncodeError | UnicodeTranslateError):
        return True
    kind = bytes if isinstance(error, UnicodeDecodeError) else str
    return error.start >= 0 and (error.object is None or isinstance(error.object, kind))


def _stand_in(cls: type, text: str) -> type:
    """A subclass of the same name that prints the recorded message, for when the class itself cannot."""
    names = {"__module__": cls.__module__, "__qualname__": cls.__qualname__, "__del__": lambda self: None}
    return type(cls.__name__, (cls,), {**names, "__str__": lambda self: text, _STAND_IN: cls})


def _read_part(reader: Reader, node: Any) -> Any:
    try:
        return reader.read(node)
    except Exception:  # Such as a class that this process cannot import.
        return Missing({"$": "missing", "v": node.get("class", "value") if type(node) is dict else "list"})


def _read_line(reader: Reader, stored: Tag) -> Any:
    from pydantic_core import PydanticCustomError

    line = {key: _read_part(reader, stored[key]) for key in ("type", "loc", "input")}
    of_type(line["loc"], tuple)  # pydantic would run through anything, such as an endless range
    if "ctx" in stored:
        line["ctx"] = {key: _read_part(reader, item) for key, item in stored["ctx"].items()}
    if not stored["known"]:
        line["type"] = PydanticCustomError(line["type"], reader.read(stored["msg"]), line.get("ctx"))
    return line


def _validation(title: str, lines: list[Any], text: str) -> BaseException:
    from pydantic_core import ValidationError

    # The error does not tell whether it validated JSON or hides its input, but its message shows both.
    hidden = "input_value=" not in text
    from_json = ValidationError.from_exception_data(title, lines, "json", hidden)
    if str(from_json) == text:
        return from_json
    return ValidationError.from_exception_data(title, lines, "python", hidden)
