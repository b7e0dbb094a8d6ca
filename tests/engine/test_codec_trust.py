"""What stored bytes can make the decoder import, build and call, shown with classes that only take notes."""

import json
import sys
from dataclasses import dataclass

import pytest

from kitaru_zenml.engine.journal import LocalFiles
from kitaru_zenml.engine.values import Codec, Modules, Unstorable, view
from kitaru_zenml.errors import KitaruSerializationError

CANARY = """
import dataclasses, enum, pydantic
calls = []

def note(name, result=None):
    return lambda *args, **kwargs: calls.append(name) or result

function = note("function")

def __getattr__(name):
    calls.append("module getattr") if name == "lazy" else None
    raise AttributeError(name)

class Meta(type):
    __call__, __or__, __ror__, __getitem__ = map(note, ["meta call", "or", "ror", "getitem"])
    computed = property(note("class property"))

class Plain(metaclass=Meta):
    __new__, __init__, __class_getitem__, _missing_ = map(note, ["new", "init", "class getitem", "missing"])

class Proxy:
    __class__ = property(note("proxy", type))
proxy = Proxy()

@dataclasses.dataclass
class Data:
    __post_init__, __setattr__, __setstate__ = map(note, ["post init", "setattr", "setstate"])
    __iter__, __fspath__, __float__, __index__ = map(note, ["iter", "fspath", "float", "index"])
    __str__, __getitem__, __or__, __ror__ = map(note, ["str", "getitem", "or", "ror"])
    __class_getitem__ = note("class getitem")

class Model(pydantic.BaseModel):
    def __class_getitem__(cls, item):
        calls.append("class getitem")
    def model_post_init(self, context):
        calls.append("post init")

class Text(str):
    __slots__ = ()
    __new__ = note("new")

class Failure(Exception):
    __new__, __init__ = map(note, ["new", "init"])

@dataclasses.dataclass
class Lease:
    __del__ = note("del")

class LeaseModel(pydantic.BaseModel):
    def __del__(self):
        calls.append("del")

class LeaseError(Exception):
    __del__ = note("del")

@dataclasses.dataclass
class Key:
    __hash__ = note("hash", 1)

class Open(enum.Enum):
    A = 1
    @classmethod
    def _missing_(cls, value):
        calls.append("missing")
        return cls.A
"""
KINDS = ["dataclass", "model", "enum", "namedtuple", "text", "url", "exception"]
DATA = {"$": "dataclass", "class": "canary:Data", "v": {}}


@pytest.fixture
def canary(tmp_path, monkeypatch):
    (tmp_path / "canary.py").write_text(CANARY)
    monkeypatch.syspath_prepend(tmp_path)
    yield lambda: Modules().find("canary:calls")
    sys.modules.pop("canary", None)


def encoded(tree):
    return json.dumps(tree, separators=(",", ":")).encode()


def decode(tree):
    try:
        return Codec(Modules()).decode(encoded(tree))
    except KitaruSerializationError as error:
        return str(error)


def test_no_tag_calls_a_function_a_constructor_a_property_or_a_finalizer(canary):
    names = "function proxy proxy.x Plain Plain.computed Data Model Text Failure Lease LeaseModel LeaseError"
    for name in [f"canary:{name}" for name in names.split()]:
        for kind in KINDS:
            for value in ({}, [], "text"):
                decode({"$": kind, "class": name, "v": value, "text": None, "bases": [name]})
            for of in ([name], [[name, name]], [["|", name, name]], [["|", "None", name]], [["Union", name]]):
                decode({"$": kind, "class": name, "of": of, "v": {}, "text": None, "bases": []})
        assert canary() == [], name


def test_an_object_is_never_used_as_a_number_a_path_a_list_or_text(canary):
    for kind in ("tuple", "set", "dict", "deque", "float", "complex", "posixpath", "range", "ipv4address"):
        assert "stored" in decode({"$": kind, "v": DATA, "maxlen": None})
    for kind, name in (("text", "Text"), ("dataclass", "Data"), ("model", "Model")):
        assert "stored" in decode({"$": kind, "class": f"canary:{name}", "v": DATA})
    decode(
        {"$": "exception", "class": "builtins:ExceptionGroup", "bases": [], "text": "", "group": [DATA] * 2}
    )
    assert canary() == []


def test_what_remains_trusted_is_an_import_and_the_hooks_that_building_needs(canary):
    assert "canary" not in sys.modules
    decode({"$": "set", "v": [{"$": "dataclass", "class": "canary:Key", "v": {}}]})
    decode({"$": "enum", "class": "canary:Open", "v": 2})
    assert sys.modules["canary"].calls == ["hash", "missing"]
    decode({"$": "dataclass", "class": "canary:lazy", "v": {}})
    assert set(sys.modules["canary"].calls[2:]) == {"module getattr"}


def test_an_exception_with_a_finalizer_takes_the_same_except_and_releases_nothing(canary):
    error = decode({"$": "exception", "class": "canary:LeaseError", "bases": [], "text": "no", "v": ["no"]})
    assert isinstance(error, sys.modules["canary"].LeaseError) and str(error) == "no"
    del error
    assert canary() == []


def test_a_class_that_its_package_imports_on_demand_is_found(tmp_path, monkeypatch):
    (tmp_path / "on_demand.py").write_text(
        "def __getattr__(name):\n    import inner\n    return getattr(inner, name)\n"
    )
    (tmp_path / "inner.py").write_text("class Refused(Exception):\n    __module__ = 'on_demand'\n")
    monkeypatch.syspath_prepend(tmp_path)
    tag = {"$": "exception", "class": "on_demand:Refused", "bases": ["builtins:Exception"], "text": ""}
    assert type(decode(tag)).__name__ == "Refused"


def test_a_view_imports_nothing(canary):
    tags = [{"$": kind, "class": "canary:Data", "v": {}, "text": ""} for kind in KINDS]
    assert len(view(encoded([*tags, {"$": "foreign", "v": {"materializer": "canary:Data"}}]))) == 8
    assert "canary" not in sys.modules


def test_a_name_cannot_lead_to_a_file_off_the_import_path(tmp_path, monkeypatch):
    (tmp_path / "outside.py").write_text("open(__file__ + '.ran', 'w').close()")
    (tmp_path / "project").mkdir()
    monkeypatch.syspath_prepend(tmp_path / "project")
    for module in ("../outside", "..outside", str(tmp_path / "outside"), str(tmp_path / "outside.py")):
        assert "Cannot" in decode({"$": "dataclass", "class": f"{module}:X", "v": {}})
    assert not (tmp_path / "outside.py.ran").exists()


def test_a_value_with_a_finalizer_is_not_copied():
    released = []

    @dataclass
    class Lease:
        def __del__(self):
            released.append(True)

    codec, lease = Codec(Modules()), Lease()
    with pytest.raises(Unstorable, match="__del__"):
        codec.freeze(lease)
    assert codec.argument(lease).value is lease
    assert released == []


@pytest.mark.parametrize(
    "attrs", [{"object": "a", "start": -(2**40), "end": 1 - 2**40}, {"object": 1, "end": 1}]
)
def test_a_unicode_error_that_python_cannot_print_safely_gives_way_to_its_base(attrs):
    bases = ["builtins:UnicodeEncodeError", "builtins:ValueError"]
    error = decode({"$": "exception", "class": "builtins:int", "bases": bases, "text": "", "attrs": attrs})
    assert type(error) is ValueError


@pytest.fixture
def load(tmp_path):
    from kitaru_zenml.backend.stores.objects import Objects

    codec = Codec(Modules(), Objects(None, LocalFiles(str(tmp_path)), Modules(), allow_pickle=False))
    return lambda **changes: codec.decode(foreign(**changes))


def foreign(**changes):
    reference = {"type": "builtins:dict", "materializer": "canary:Plain", "folder": "0" * 32, "files": {}}
    return encoded({"$": "foreign", "v": reference | changes})


@pytest.mark.parametrize(
    "materializer",
    [
        "canary:function",
        "canary:Plain",
        # These two would go on to import and call what their own files name.
        "zenml.materializers:BuiltInContainerMaterializer",
        "kitaru_zenml.backend.plugin.materializer:KitaruMaterializer",
        "zenml.materializers:StructuredStringMaterializer",
    ],
)
def test_only_a_materializer_that_could_have_saved_a_value_loads_it(canary, load, materializer):
    with pytest.raises(KitaruSerializationError, match=r"not a materializer|not what Kitaru stores"):
        load(materializer=materializer)
    assert canary() == []


@pytest.mark.parametrize(
    "change", [{"folder": "../.."}, {"folder": 1}, {"files": {"../../x": ""}}, {"files": {"{outside}": ""}}]
)
def test_a_reference_cannot_read_or_write_outside_its_folder(tmp_path, load, change):
    from kitaru_zenml.backend.stores.objects import copy_objects

    (outside := tmp_path / "x").write_text("private")
    change = json.loads(json.dumps(change).replace("{outside}", str(outside)))
    with pytest.raises(KitaruSerializationError, match="malformed reference"):
        load(**change)
    with pytest.raises(KitaruSerializationError, match="malformed reference"):
        copy_objects(foreign(**change), LocalFiles(str(tmp_path)), LocalFiles(str(tmp_path / "copy")))
    assert not (tmp_path / "copy").exists()
