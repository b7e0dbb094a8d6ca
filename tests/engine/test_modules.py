import subprocess
import sys
import textwrap

import pytest

from kitaru_zenml.engine.values import Codec, Modules, stop_if_importing
from kitaru_zenml.errors import KitaruSerializationError

PROGRAM = """
import dataclasses, sys
from kitaru_zenml.engine.values import Codec, Modules, stop_if_importing

ARGV = list(sys.argv)

@dataclasses.dataclass
class Early:
    n: int

def make_local():
    @dataclasses.dataclass(slots=True)
    class Local:
        n: int
    return Local(1)

def run():
    stop_if_importing()
    data = Codec(Modules(__file__)).encode(Early(1))
    assert type(Codec(Modules(__file__)).decode(data)) is Early
    print(data.decode())

try:
    run()
except Exception:
    sys.exit("the script's handler ran")

class Late:
    pass
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def write(name, source=PROGRAM):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(textwrap.dedent(source))
        return str(path)

    yield write
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__") if hasattr(module, "__dict__") else "").startswith(str(tmp_path)):
            del sys.modules[name]


def python(*args, cwd=None):
    return subprocess.check_output([sys.executable, *args], cwd=cwd).strip()


def test_a_class_of_the_script_has_one_name_in_every_process(write, capsys):
    script = write("agent.py")
    data = python(script)
    argv = sys.argv
    value = Codec(Modules(script)).decode(data)
    assert value.n == 1 and Modules.name_of(type(value)) == "__main__:Early"
    assert Codec(Modules(script)).encode(value) == data
    assert Modules(script).find("__main__:Early") is type(value)
    assert Modules(script).find("__main__:ARGV") == [script] and sys.argv is argv
    assert capsys.readouterr().out == ""


def test_two_scripts_are_kept_apart(write):
    one, two = (Modules(write(name)).find("__main__:Early") for name in ("one.py", "two.py"))
    assert one is not two


def test_a_name_after_an_unguarded_run_asks_for_the_guard(write):
    with pytest.raises(KitaruSerializationError, match='if __name__ == "__main__"'):
        Modules(write("agent.py")).find("__main__:Late")
    stop_if_importing()


def test_a_module_run_with_dash_m_is_named_by_its_spec(write, tmp_path, capsys):
    write("shop/__init__.py", "")
    write("shop/agent.py")
    data = python("-m", "shop.agent", cwd=tmp_path)
    assert b'"shop.agent:Early"' in data
    value = Codec(Modules(paths=[str(tmp_path)])).decode(data)
    assert type(value) is sys.modules["shop"].agent.Early is sys.modules["shop.agent"].Early
    assert capsys.readouterr().out == ""


def test_a_package_run_with_dash_m_is_loaded_by_path(write, tmp_path):
    write("shop/__init__.py", "")
    write("shop/stock.py", "")
    script = write("shop/__main__.py", "from . import stock" + PROGRAM)
    value = Codec(Modules(script)).decode(python("-m", "shop", cwd=tmp_path))
    assert Modules.name_of(type(value)) == "__main__:Early"


def test_a_module_is_found_though_its_package_starts_a_flow(write, tmp_path):
    write("shop/__init__.py")
    write("shop/stock.py", "class Item: pass")
    assert Modules(paths=[str(tmp_path)]).find("shop.stock:Item").__name__ == "Item"


@pytest.mark.parametrize("source", ["1 / 0", "raise SystemExit(2)", "def (", "import no_such_module"])
def test_a_script_that_fails_gives_the_cause_and_can_be_mended(write, source):
    modules = Modules(write("agent.py", source))
    with pytest.raises(KitaruSerializationError, match="Cannot load __main__:Item") as caught:
        modules.find("__main__:Item")
    assert type(caught.value.__cause__).__name__ in str(caught.value)
    write("neighbour.py", "class Item: pass")
    write("agent.py", "from neighbour import Item")
    assert modules.find("__main__:Item").__module__ == "neighbour"


def test_a_local_class_is_found_only_once_this_process_has_defined_it(write):
    modules, name = Modules(write("agent.py")), "__main__:make_local.<locals>.Local"
    with pytest.raises(KitaruSerializationError, match="another process cannot import"):
        modules.find(name)
    value = modules.find("__main__:make_local")()
    assert modules.find(name) is type(value) and Modules.name_of(type(value)) == name


def test_a_notebook_class_is_found_only_where_it_was_named():
    cell = type("Cell", (), {"__module__": "__main__"})
    assert Modules().find(Modules.name_of(cell)) is cell
    with pytest.raises(KitaruSerializationError, match="another process cannot import"):
        Modules().find("__main__:OtherCell")


@pytest.mark.parametrize("module", ["shop.__main__", "this", "antigravity", "idlelib.idle", "turtledemo"])
def test_programs_are_never_imported(module, monkeypatch):
    imported = []
    with monkeypatch.context() as patch, pytest.raises(KitaruSerializationError, match="would run it"):
        patch.setattr("importlib.import_module", imported.append)
        Modules().find(f"{module}:main")
    assert imported == []


@pytest.mark.parametrize("name", ["", "json", "json:", ".json:loads", "json:nope", "sys:stdout.name"])
def test_a_bad_name_is_a_serialization_error(name):
    with pytest.raises(KitaruSerializationError):
        Modules().find(name)
