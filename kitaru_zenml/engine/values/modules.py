"""Names classes and functions so that another process finds them, even those of the launching script."""

from __future__ import annotations

import gc
import hashlib
import importlib
import importlib.util
import inspect
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from kitaru_zenml.errors import KitaruSerializationError

_SCRIPT_PREFIX = "_kitaru_main_"
# Importing these opens a browser or a window, or prints.
_NEVER_IMPORTED = frozenset({"antigravity", "this", "idlelib", "turtledemo"})
_ABSENT: Any = object()

_importing: ContextVar[bool] = ContextVar("kitaru_importing", default=False)
# The name that a record has for a module, and the name under which it is imported here.
_renamed: ContextVar[tuple[str, str] | None] = ContextVar("kitaru_renamed", default=None)
_script_lock = threading.RLock()
_named: WeakValueDictionary[tuple[str, str], Any] = WeakValueDictionary()
_stopped: set[str] = set()


class _StopImport(BaseException):
    """Not an `Exception`, so that the script's own handlers let it through."""

    def __init__(self) -> None:
        # Python forgets each module whose import this ends.
        self.modules = sys.modules.copy()


def stop_if_importing() -> None:
    """End the import that `Modules.find` is doing, if any: the imported code is about to start a flow."""
    if _importing.get():
        raise _StopImport


@contextmanager
def renaming(recorded: str, imported: str) -> Iterator[None]:
    """Take a module for the one that a record names, such as a script that a test imports."""
    token = _renamed.set((recorded, imported))
    try:
        yield
    finally:
        _renamed.reset(token)


class Modules:
    """`main` is the script that launched the execution. `paths` go on `sys.path` when an import is needed."""

    def __init__(self, main: str | None = None, paths: Sequence[str] = ()) -> None:
        self.main = main
        self.paths = tuple(paths)
        self._script = Path(main).resolve() if main else None
        self._script_module = _script_module(self._script)
        self._renamed = _renamed.get()

    @staticmethod
    def name_of(obj: Any) -> str:
        """The `module:qualname` of a class or function."""
        module = getattr(obj, "__module__", None) or "builtins"
        qualname = getattr(obj, "__qualname__", None) or type(obj).__qualname__
        with suppress(TypeError):  # Not everything has weak references.
            _named[module, qualname] = obj
        if (renamed := _renamed.get()) and module == renamed[1]:
            module = renamed[0]
        elif module in ("__main__", "__mp_main__"):
            module = _running_module() or "__main__"
        elif module.rpartition(".")[2].startswith(_SCRIPT_PREFIX):
            module = "__main__"
        return f"{module}:{qualname}"

    def find(self, name: str) -> Any:
        """What `name_of` gave this name, imported if need be."""
        module, _, qualname = name.partition(":")
        if not module or not qualname:
            raise KitaruSerializationError(f"{name!r} is not of the form module:name")
        if self._renamed and module == self._renamed[0]:
            module = self._renamed[1]
        elif module == "__main__":
            module = self._script_module
        elif module == _running_module():
            module = "__main__"
        try:
            found = _look_up(module, qualname)
            if found is _ABSENT and "<" not in qualname:
                self._import(module)
                found = _look_up(module, qualname)
        except (Exception, SystemExit) as error:
            raise KitaruSerializationError(f"Cannot load {name}: {type(error).__name__}: {error}") from error
        if found is _ABSENT:
            found = _only_live_class(module, qualname)
        if found is _ABSENT:
            raise KitaruSerializationError(f"Cannot find {name}: {self._why_absent(module, qualname)}")
        return found

    def _why_absent(self, module: str, qualname: str) -> str:
        if "<" in qualname:
            return (
                "it is defined inside a function, so another process cannot import it. "
                "Define it at the top level of a module."
            )
        if module in _stopped:
            return (
                "its module starts a flow while it is imported, before it defines that name. "
                'Put the call under `if __name__ == "__main__":`.'
            )
        if module == "__main__" and self._script is None:
            return (
                "it was defined in a notebook or at the prompt, so another process cannot import it. "
                "Define it in a module."
            )
        return f"{self.main if module == self._script_module else module} does not define it when imported."

    def _import(self, module: str) -> None:
        if module == "__main__":
            return
        if self._script and module == self._script_module:
            _extend_path((*self.paths, str(_import_root(self._script)[0])))
            _load_script(self._script, module)
            return
        parts = module.split(".")
        if "__main__" in parts or parts[0] in _NEVER_IMPORTED:
            raise ImportError(f"{module} is a program, and importing it would run it")
        _extend_path(self.paths)
        # If it was a package's __init__ that stopped, the module inside is still to be imported.
        for _ in parts:
            if _run_import(lambda: importlib.import_module(module)):
                break


def _running_module() -> str | None:
    """The name given to `python -m`, unless it is one that we would not import."""
    name: str | None = getattr(getattr(sys.modules.get("__main__"), "__spec__", None), "name", None)
    return None if name is None or "__main__" in name.split(".") else name


def _script_module(script: Path | None) -> str:
    """The name that the script has in `sys.modules`, or will have."""
    running = getattr(sys.modules.get("__main__"), "__file__", None)
    if script is None or (running and Path(running).resolve() == script):
        return "__main__"
    name = _SCRIPT_PREFIX + hashlib.sha256(bytes(script)).hexdigest()[:12]
    return ".".join([*_import_root(script)[1], name])


def _import_root(script: Path) -> tuple[Path, list[str]]:
    """The folder that the script imports from, and its package: `python -m pkg` allows relative imports."""
    folder, package = script.parent, list[str]()
    while script.name == "__main__.py" and folder.name and (folder / "__init__.py").exists():
        package.insert(0, folder.name)
        folder = folder.parent
    return folder, package


def _extend_path(folders: Sequence[str]) -> None:
    # They stay, since the imported code may import its neighbours later.
    sys.path[:0] = [folder for folder in dict.fromkeys(folders) if folder not in sys.path]
    importlib.invalidate_caches()


def is_class(found: Any) -> bool:
    """`isinstance` would ask a proxy for its `__class__`, which makes a lazy one load."""
    return issubclass(type(found), type)


def _look_up(module: str, qualname: str) -> Any:
    first, *rest = qualname.split(".")
    # A module may import its names on demand. Beyond it, only through classes: a property would run code.
    found = getattr(sys.modules[module], first, _ABSENT) if module in sys.modules else _ABSENT
    for part in rest:
        found = inspect.getattr_static(found, part, _ABSENT) if is_class(found) else _ABSENT
    if type(found) in (staticmethod, classmethod):
        found = found.__func__
    return _named.get((module, qualname), _ABSENT) if found is _ABSENT else found


def _only_live_class(module: str, qualname: str) -> Any:
    """A resumed flow has defined its local classes again, but nothing has named them yet."""
    if len(_live_classes(module, qualname)) > 1:
        gc.collect()  # `dataclass(slots=True)` leaves a discarded class of the same name.
    matches = _live_classes(module, qualname)
    return _named.setdefault((module, qualname), matches[0]) if len(matches) == 1 else _ABSENT


def _live_classes(module: str, qualname: str) -> list[type]:
    seen: dict[int, type] = {}
    pending: list[type] = [object]
    while pending:
        subclasses: list[type] = type.__subclasses__(pending.pop())
        fresh = {id(cls): cls for cls in subclasses if id(cls) not in seen}
        seen |= fresh
        pending += fresh.values()
    return [cls for cls in seen.values() if cls.__qualname__ == qualname and cls.__module__ == module]


def _load_script(script: Path, name: str) -> None:
    with _script_lock:
        if name in sys.modules:
            return
        loader = SourceFileLoader(name, str(script))
        spec = importlib.util.spec_from_file_location(name, script, loader=loader)
        assert spec is not None
        # From the source, as `python script.py` does: cached bytecode can miss an edit within a second.
        code = loader.source_to_code(script.read_bytes(), str(script))
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        argv, sys.argv = sys.argv, [str(script)]
        try:
            _run_import(lambda: exec(code, vars(module)))
        except BaseException:
            del sys.modules[name]
            raise
        finally:
            sys.argv = argv


def _run_import(load: Callable[[], object]) -> bool:
    """Whether the import ran to its end. If it was stopped, the partly run modules are kept."""
    token = _importing.set(True)
    try:
        load()
    except _StopImport as stop:
        for frame, _ in traceback.walk_tb(stop.__traceback__):
            name = frame.f_globals.get("__name__", "")
            if frame.f_code.co_name == "<module>" and name in stop.modules:
                _stopped.add(name)
                sys.modules.setdefault(name, stop.modules[name])
                parent, _dot, child = name.rpartition(".")
                if parent in sys.modules:
                    setattr(sys.modules[parent], child, sys.modules[name])
        return False
    finally:
        _importing.reset(token)
    return True
