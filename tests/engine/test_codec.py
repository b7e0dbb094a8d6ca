import dataclasses
import enum
import functools
import json
import os
import subprocess
import sys
import threading
from collections import OrderedDict, defaultdict, namedtuple
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from typing import Any, Generic, Literal, TypeVar

import numpy as np
import orjson
import pydantic
import pytest

from kitaru_zenml.engine.values import (
    Codec,
    Modules,
    Unstorable,
    foreign_references,
    is_plain,
    tags,
    top_tag,
    view,
)
from kitaru_zenml.errors import KitaruSerializationError

T = TypeVar("T")
calls = []


class Client:
    def __init__(self, token="hunter2"):
        self.token = token

    def __repr__(self):
        return f"Client({self.token})"

    def get(self):
        pass


class Shelf:
    """A foreign store that takes only clients."""

    def __init__(self):
        self.tokens = []

    def save(self, value):
        self.tokens.append(self.digest(value))
        return {"$": "mine", "index": len(self.tokens) - 1}

    def load(self, reference):
        return Client(self.tokens[reference["index"]])

    def digest(self, value):
        if not isinstance(value, Client):
            raise Unstorable("no materializer")
        return value.token


@dataclasses.dataclass
class Row:
    client: Any
    labels: list = dataclasses.field(default_factory=list)
    late: int = dataclasses.field(init=False, repr=False, compare=False)

    def __post_init__(self):
        calls.append("post_init")


class Base(pydantic.BaseModel):
    name: str
    size: int = 1

    @pydantic.field_validator("name")
    @classmethod
    def shout(cls, name):
        return name + "!"

    @functools.cached_property
    def lock(self):
        return threading.Lock()


class Child(Base):
    more: int = 2


class Page(pydantic.BaseModel, Generic[T]):
    item: T


class Mood(enum.StrEnum):
    GLAD = "glad"


class Label(str):
    __slots__ = ()

    def __new__(cls, text):
        return super().__new__(cls, f"#{text}")

    def __str__(self):
        return "a label"


class Tagged(Label):
    __slots__ = ("tag",)


Point = namedtuple("Point", "x y", defaults=[7])


def tripwire(*args, **kwargs):
    calls.append("tripwire")


class Tripwire:
    def __new__(cls, *args, **kwargs):
        tripwire()

    __class_getitem__ = tripwire


@pytest.fixture
def codec():
    return Codec(Modules())


def stored(kind, cls, v, **more):
    return json.dumps({"$": kind, "class": Modules.name_of(cls), "v": v, **more}).encode()


def nested(levels, wrap):
    return functools.reduce(lambda inner, _: wrap(inner), range(levels), date(2020, 1, 1))


def test_plain_values_are_plain_json(codec):
    value = {"a": [1, 2.0, None, True, '{"$":"tuple"}'], 'b"$': {}}
    data = codec.encode(value)
    assert is_plain(data) and top_tag(data) is None
    assert json.loads(data) == value


def test_a_dict_that_looks_like_a_tag_stays_a_dict(codec):
    for value in ({"$": "foreign", "v": 1}, {"v": [1], "$": "tuple"}):
        data, copy = codec.freeze(value)
        assert copy == value and foreign_references(data) == []


def test_an_int_may_have_more_digits_than_python_prints(codec):
    data, copy = codec.freeze(-(10**5000))
    assert copy == -(10**5000) and view(data).startswith("-0x")


@pytest.mark.parametrize("text", ["a", "\ud800"])
def test_a_string_that_holds_only_its_text_keeps_its_class(codec, text):
    copy = Codec(Modules()).decode(codec.encode(Label(text)))
    assert (type(copy), copy) == (Label, f"#{text}")
    assert view(codec.encode(Label("a"))) == "#a"
    assert codec.argument(Label(text)).canonical != codec.argument(Label("other")).canonical


def test_a_string_with_room_for_more_is_neither_stored_nor_built(codec):
    with pytest.raises(Unstorable, match="Tagged"):
        codec.freeze(Tagged("a"))
    with pytest.raises(KitaruSerializationError, match="not the kind of class"):
        codec.decode(stored("text", Tagged, "a"))


@pytest.mark.parametrize("base", [str, int, float, bytes, list, dict, tuple, set, OrderedDict, timedelta])
def test_a_subclass_is_not_taken_for_its_base(codec, base):
    with pytest.raises(Unstorable, match="Sub"):
        codec.freeze([type("Sub", (base,), {})()])


def test_subclasses_are_noticed_in_keys_and_in_numpy_scalars(codec):
    assert [type(key) for key in codec.freeze({Mood.GLAD: 1})[1]] == [Mood]
    for value in (np.float64(1), np.str_("a"), {np.str_("a"): 1}):
        with pytest.raises(Unstorable):
            codec.freeze([value])


def test_state_that_would_be_lost_is_refused(codec):
    @dataclasses.dataclass
    class Hybrid(dict):
        pass

    marked = OrderedDict()
    marked.version = 1
    for value in (Hybrid(), marked, defaultdict(lambda: 1)):
        with pytest.raises(Unstorable):
            codec.encode(value)


def test_a_refusal_says_where(codec):
    with pytest.raises(Unstorable) as caught:
        codec.freeze({"rows": [0, 1, 2, Row(Client())]})
    assert caught.value.place == '["rows"][3].client'
    assert "Client" in caught.value.reason and "hunter2" not in str(caught.value)
    with pytest.raises(Unstorable) as caught:
        codec.freeze(Client())
    assert caught.value.place == ""


def test_a_dataclass_is_rebuilt_without_running_its_code(codec):
    row = Row(1)
    calls.clear()
    copy = codec.freeze(row)[1]
    assert copy == row and not hasattr(copy, "late") and calls == []


def test_a_model_is_rebuilt_without_validation(codec):
    page = Page[Base](item=Child(name="a"))
    assert page.item.lock
    copy = codec.freeze(page)[1]
    assert type(copy.item) is Child and vars(copy.item) == {"name": "a!", "size": 1, "more": 2}
    assert copy.item.model_fields_set == {"name"}


@pytest.mark.parametrize("hint", [int, list[Base], Page[int] | None, Literal["a", 1], tuple[int, ...]])
def test_a_generic_model_keeps_its_parameters_in_another_codec(codec, hint):
    data = codec.encode(Page[hint].model_construct(item=None))
    assert type(Codec(Modules()).decode(data)) is Page[hint]


def test_a_field_added_since_gets_its_default(codec):
    assert codec.decode(stored("dataclass", Row, {"client": 1}, absent=["late"])) == Row(1)
    assert codec.decode(stored("namedtuple", Point, {"x": 1})) == Point(1, 7)
    model = codec.decode(stored("model", Base, {"name": "a", "removed": 1}))
    assert vars(model) == {"name": "a", "size": 1} and model.model_fields_set == {"name"}


@pytest.mark.parametrize(("kind", "cls"), [("dataclass", Row), ("namedtuple", Point), ("model", Base)])
def test_a_field_added_with_no_default_is_an_error(codec, kind, cls):
    with pytest.raises(KitaruSerializationError, match="Give it a default"):
        codec.decode(stored(kind, cls, {}))


def test_local_classes_of_one_name_are_kept_apart_across_threads(codec):
    def make():
        @dataclasses.dataclass
        class Local:
            pass

        return Local()

    values = [make() for _ in range(20)]
    with ThreadPoolExecutor(4) as pool:
        records = list(pool.map(codec.encode, values))
    assert [codec.decode(data) for data in records] == values
    assert len({codec.argument(value).canonical for value in values}) == 1


@pytest.mark.parametrize("secret", [pydantic.SecretStr("hunter2"), pydantic.SecretBytes(b"hunter2")])
def test_a_secret_is_never_stored(secret):
    codec = Codec(Modules(), Shelf())
    with pytest.raises(Unstorable, match="never stored"):
        codec.freeze([secret])
    argument = codec.argument([secret])
    assert argument.opaque and argument.value[0] is secret and b"hunter2" not in argument.data


@pytest.mark.parametrize(
    "wrap", [lambda x: [x], lambda x: {1: x}, lambda x: (x,), lambda x: Row(x, None), lambda x: Page(item=x)]
)
def test_nesting_stops_at_100_levels(codec, wrap):
    view(codec.freeze(nested(100, wrap))[0])
    assert codec.argument(nested(100, wrap)).opaque is None
    with pytest.raises(Unstorable, match="100 levels"):
        codec.freeze(nested(101, wrap))
    assert "100 levels" in codec.argument(nested(300, wrap)).opaque


def test_plain_values_have_the_same_limit_on_nesting(codec):
    value = json.loads("[" * 100 + "]" * 100)
    assert codec.freeze(value)[1] == value
    with pytest.raises(Unstorable, match="100 levels"):
        codec.freeze([value])


@pytest.mark.timeout(20)
def test_cycles_and_huge_values_are_refused_quickly(codec):
    graph = [[] for _ in range(30)]
    for node in graph:
        node.extend(graph)
    doubled = functools.reduce(lambda inner, _: [inner, inner], range(80), [])
    for value, why in ((graph, "contains itself"), (doubled, "1 GiB"), (["x" * 2**20] * 2000, "1 GiB")):
        with pytest.raises(Unstorable, match=why):
            codec.freeze(value)
        argument = codec.argument(value)
        assert why in argument.opaque and argument.value is value


def test_the_size_limit_counts_the_stored_bytes(codec, monkeypatch):
    monkeypatch.setattr(tags, "MAX_BYTES", 1000)
    for value in ("\n" * 600, b"x" * 800, {"k" * 1000: 1}):
        with pytest.raises(Unstorable, match="limit"):
            codec.encode(value)


@pytest.mark.parametrize("value", [["\0" * 900] * 2, ["語" * 2000] * 2, [{"k" * 900: 1}] * 20])
def test_escapes_and_keys_count_before_the_bytes_are_made(codec, monkeypatch, value):
    size, made = len(codec.encode(value)), []
    monkeypatch.setattr(tags, "MAX_BYTES", size - 1)
    monkeypatch.setattr("orjson.dumps", lambda part, dumps=orjson.dumps: made.append(part) or dumps(part))
    with pytest.raises(Unstorable, match="over the limit"):
        codec.encode(value)
    assert value not in made


def test_unknown_types_go_to_the_foreign_store():
    codec = Codec(Modules(), Shelf())
    data, copy = codec.freeze({"a": (Client("one"),), "b": Client("two")})
    assert copy["a"][0].token == "one" and codec.decode(data)["b"].token == "two"
    assert [reference["index"] for reference in foreign_references(data)] == [0, 1]
    assert top_tag(codec.encode(Client())) == "foreign"
    with pytest.raises(Unstorable, match=r"no materializer \(at \[0\]\)"):
        codec.freeze([object()])
    with pytest.raises(KitaruSerializationError):
        Codec(Modules()).decode(data)


def test_a_foreign_value_must_come_back_as_its_own_type():
    class Special(Client):
        pass

    with pytest.raises(Unstorable, match=r"come back as a Client \(at \[1\]\)"):
        Codec(Modules(), Shelf()).freeze([0, Special()])


def test_a_foreign_argument_is_digested_and_not_saved():
    shelf = Shelf()
    codec, value = Codec(Modules(), shelf), [Client("one")]
    argument = codec.argument(value)
    assert argument.value is value and argument.opaque is None and shelf.tokens == []
    assert codec.argument([Client("one")]).canonical == argument.canonical
    assert codec.argument([Client("two")]).canonical != argument.canonical


def test_an_unstorable_argument_is_known_by_type(codec):
    argument = codec.argument({"n": 1, "client": Client()})
    assert '["client"]' in argument.opaque and b"hunter2" not in argument.data
    assert view(argument.data) == {"n": 1, "client": "<Client>"}
    assert codec.argument({"client": Client("other"), "n": 1}).canonical == argument.canonical
    assert codec.argument({"client": Client(), "n": 2}).canonical != argument.canonical


def test_functions_and_classes_are_known_by_name(codec):
    arguments = [codec.argument(value) for value in (tripwire, len, Base, Child)]
    assert len({argument.canonical for argument in arguments}) == 4
    assert [argument.opaque for argument in arguments] == [None] * 4
    assert codec.argument(lambda: 1).opaque and codec.argument(Client().get).opaque


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ({"a": 1, "b": {"c": 1, "d": 2}}, {"b": {"d": 2, "c": 1}, "a": 1}, True),
        ({1: (), 2: {"a": 1, "b": 2}}, {2: {"b": 2, "a": 1}, 1: ()}, True),
        (Base(name="a"), Base(name="a", size=1), True),
        (OrderedDict(a=1, b=2), OrderedDict(b=2, a=1), False),
        ([1], (1,), False),
        (1, True, False),
        ({"text": 1, "t": ()}, {"text": 2, "t": ()}, False),
    ],
)
def test_fingerprints_follow_equality_and_type(codec, one, other, same):
    assert (codec.argument(one).canonical == codec.argument(other).canonical) is same


def test_bytes_do_not_depend_on_hash_randomisation_and_imports_are_light():
    code = """
import sys
from kitaru_zenml.engine.values import Codec, Modules
print(Codec(Modules()).argument({frozenset("abcdef"): set("uvwxyz")})[:2])
assert not {"pydantic", "zenml"} & set(sys.modules)
"""
    command = [sys.executable, "-c", code]
    assert len({subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": n}) for n in "12"}) == 1


@pytest.mark.parametrize("kind", ["dataclass", "model", "enum", "namedtuple", "url", "exception"])
@pytest.mark.parametrize("target", [tripwire, Tripwire])
@pytest.mark.parametrize("more", [{}, {"of": ["builtins:int"]}])
def test_stored_bytes_cannot_have_anything_called(codec, kind, target, more):
    calls.clear()
    with pytest.raises(KitaruSerializationError):
        codec.decode(stored(kind, target, [], text="", bases=[], **more))
    assert calls == []


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b'{"a":',
        b'{"$":"later","v":1}',
        b'{"$":"date","v":"soon"}',
        b'{"$":"tuple"}',
        b'{"$":"opaque","v":"a:B"}',
        b'{"$":"defaultdict","factory":"print","v":[]}',
        b'{"$":"model","class":"no_such_module:M","v":{}}',
    ],
)
def test_bad_data_is_a_serialization_error(codec, data):
    with pytest.raises(KitaruSerializationError):
        codec.decode(data)


def test_a_view_is_readable_and_needs_no_classes(codec):
    value = {
        1: Base(name="a"),
        "1": (Mood.GLAD, b"abcd", date(2020, 1, 2), timedelta(hours=1), float("inf")),
        "root": pydantic.RootModel[list[int]]([1]),
        "error": KeyError(1),
    }
    assert view(codec.encode(value).replace(__name__.encode(), b"no_such_module")) == {
        "1": {"name": "a!", "size": 1},
        "1'": ["glad", "<4 bytes>", "2020-01-02", "1:00:00", "inf"],
        "root": [1],
        "error": {"type": "KeyError", "message": "1"},
    }
