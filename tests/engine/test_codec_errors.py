import dataclasses
import json
import ssl
import subprocess
import threading
import traceback
from types import SimpleNamespace

import pydantic
import pytest
from pydantic_core import PydanticCustomError

from kitaru_zenml.engine.values import Codec, Modules, Unstorable, view
from kitaru_zenml.errors import KitaruExecutionError, KitaruSerializationError, KitaruWaitTimeoutError


class ApiError(ConnectionError):
    made = 0

    def __init__(self, *, status, response=None):
        ApiError.made += 1
        super().__init__(f"status {status}")
        self.status, self.response = status, response


class WordyError(ApiError):
    def __str__(self):
        return f"the server said {self.response.text}"


class MixedError(ValueError, OSError):
    pass


class MuteError(Exception):
    def __str__(self):
        raise RuntimeError


class BatchError(ExceptionGroup):
    def __new__(cls, errors):
        return super().__new__(cls, "batch", errors)


@dataclasses.dataclass(frozen=True)
class FrozenError(Exception):
    code: int


class Form(pydantic.BaseModel):
    age: int = pydantic.Field(gt=0)
    name: str
    items: list[int]

    @pydantic.field_validator("name")
    @classmethod
    def check(cls, name):
        raise (
            ValueError("taken")
            if name == "a"
            else PydanticCustomError("odd", "{name} is odd", {"name": name})
        )


class HiddenForm(Form, hide_input_in_errors=True):
    pass


def caught(function, *args, **kwargs):
    with pytest.raises(Exception) as info:
        function(*args, **kwargs)
    return info.value


def replay(error):
    data = Codec(Modules()).encode_error(error)
    json.dumps(view(data))
    return Codec(Modules()).decode(data)


@pytest.mark.parametrize(
    ("error", "attributes"),
    [
        (KeyError("k"), ""),
        (ValueError("\ud800"), ""),
        (KeyboardInterrupt(), ""),
        (SystemExit(3), "code"),
        (StopIteration(4), "value"),
        (OSError(2, "gone", "a", None, "b"), "errno strerror filename filename2"),
        (OSError("plain"), "errno"),
        (MixedError("both"), ""),
        (ssl.SSLError(1, "handshake"), "errno"),
        (caught(b"\xff".decode), "encoding object start end reason"),
        (caught("é".encode, "ascii"), "object start"),
        (caught(json.loads, "{"), "pos doc"),
        (caught(compile, "a b", "f.py", "exec"), "lineno filename"),
        (caught(getattr, threading.Lock(), "nope"), "name"),
        (ImportError("no", name="a"), "name msg"),
        (subprocess.CalledProcessError(1, ["a"], b"out"), "returncode cmd output"),
        (FrozenError(3), "code"),
        (KitaruExecutionError("failed", "id"), "exec_id status"),
        (KitaruWaitTimeoutError("late"), ""),
        (Unstorable("no", "[1]"), "reason place"),
    ],
)
def test_an_exception_comes_back_the_same(error, attributes):
    for copy in (replay(error), Codec(Modules()).freeze([error])[1][0]):
        assert (type(copy), copy.args, str(copy)) == (type(error), error.args, str(error))
        for name in attributes.split():
            assert getattr(copy, name) == getattr(error, name)


def test_attributes_notes_and_cause_are_kept_without_calling_init():
    error = ApiError(status=429)
    error.add_note("try later")
    error.__cause__ = KeyError("k")
    error.__kitaru_call__ = 1
    made = ApiError.made
    copy = replay(error)
    assert vars(copy) == {"status": 429, "response": None, "__notes__": ["try later"]}
    assert repr(copy.__cause__) == "KeyError('k')" and ApiError.made == made


def test_an_unstorable_attribute_explains_itself_when_used():
    error = ApiError(status=500, response=SimpleNamespace(token="hunter2"))
    assert b"hunter2" not in Codec(Modules()).encode_error(error)
    copy = replay(replay(error))
    assert type(copy) is ApiError and copy.status == 500
    for use in (lambda response: response.status_code, lambda response: response["a"], bool, list):
        with pytest.raises(KitaruSerializationError, match="SimpleNamespace could not be stored"):
            use(copy.response)
    assert "status 500" in traceback.format_exception(copy)[-1]
    assert Codec(Modules()).argument(error).opaque


def test_the_message_outlives_the_parts_it_was_made_from():
    for error in (WordyError(status=1, response=SimpleNamespace(text="no")), KeyError(threading.Lock())):
        copy = replay(replay(error))
        assert isinstance(copy, type(error)) and str(copy) == str(error)


def test_groups_keep_their_members():
    error = BaseExceptionGroup("all", [BatchError([KeyError(1), ApiError(status=2)]), KeyboardInterrupt()])
    copy = replay(error)
    assert type(copy) is BaseExceptionGroup and str(copy) == str(error)
    assert type(copy.exceptions[0]) is BatchError and copy.exceptions[0].exceptions[1].status == 2
    assert copy.args == ("all", list(copy.exceptions))


@pytest.mark.parametrize(
    "error",
    [
        caught(Form, age=0, name="a"),
        caught(Form, age="x", name="b", items=[(), "y"]),
        caught(HiddenForm, age=0, name="b"),
        caught(Form.model_validate_json, '{"age": 1, "items": 3}'),
    ],
)
def test_a_validation_error_keeps_its_details(error):
    copy = replay(error)
    assert type(copy) is pydantic.ValidationError
    assert str(copy) == str(error) and copy.json() == error.json()


def test_a_class_that_is_gone_falls_back_to_its_nearest_base():
    data = Codec(Modules()).encode_error(WordyError(status=1, response=SimpleNamespace(text="no")))
    copy = Codec(Modules()).decode(data.replace(b"WordyError", b"GoneError"))
    assert isinstance(copy, ApiError) and not isinstance(copy, WordyError)
    assert str(copy) == "the server said no" and copy.status == 1


def test_an_extension_type_falls_back_when_raised_and_is_refused_as_a_result():
    error = PydanticCustomError("odd", "very odd")
    assert isinstance(replay(error), ValueError) and str(replay(error)) == "very odd"
    with pytest.raises(Unstorable, match="cannot be rebuilt"):
        Codec(Modules()).freeze([error])


def test_recording_an_error_never_fails():
    looped = ValueError("loop")
    looped.__cause__ = looped.me = looped
    chained, grouped = ValueError(), ValueError()
    for _ in range(300):
        outer = ValueError("outer")
        outer.__cause__, chained, grouped = chained, outer, ExceptionGroup("g", [grouped])
    for error in (looped, chained, grouped, MuteError()):
        assert type(replay(error)) is type(error)


def test_recording_an_error_outlives_a_failing_foreign_store():
    def save(value):
        raise OSError("disk full")

    codec = Codec(Modules(), SimpleNamespace(save=save))
    assert codec.decode(codec.encode_error(ApiError(status=1, response=object()))).status == 1
    with pytest.raises(OSError, match="disk full"):
        codec.freeze(object())
