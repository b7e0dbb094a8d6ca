"""Where and how an execution was started. A resume never runs the script's `main()`, so it restores this."""

from __future__ import annotations

import os
import sys
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from dotenv import dotenv_values, load_dotenv

from kitaru_zenml.engine import scopes
from kitaru_zenml.engine.history import History
from kitaru_zenml.engine.values import Modules
from kitaru_zenml.errors import (
    KitaruJournalError,
    KitaruSerializationError,
    KitaruStateError,
    KitaruUsageError,
)
from kitaru_zenml.runtime.launching import programs
from kitaru_zenml.runtime.launching.programs import Program
from kitaru_zenml.runtime.memories import memory_scopes

_ENCODING = "utf-8-sig"

# Where the project's code is, if this process is a job on a remote stack.
_job_root: Path | None = None


@dataclass(frozen=True)
class Launch:
    flow: str
    folder: str
    interpreter: str
    # The folder from which the flow's module is imported. ZenML names the code of steps relative to it.
    source_root: str
    # The arguments of `Modules`.
    modules: dict[str, Any]
    # The path alone. The values are never recorded.
    dotenv: str | None
    # The type and name of the memory scope that was configured.
    memory: list[str | None] | None = None

    @classmethod
    def capture(cls, program: Program) -> Launch:
        flow = Modules.name_of(program.function)
        module = program.function.__module__ if flow.startswith("__main__:") else "__main__"
        main = _file_of(module)
        memory = memory_scopes.configured()
        home = _file_of(program.function.__module__)
        near = [file.parent for file in (main, home) if file]
        depth = flow.partition(":")[0].count(".") + bool(home and home.name == "__init__.py")
        return cls(
            flow=flow,
            folder=str(Path.cwd()),
            interpreter=sys.executable,
            source_root=str(home.parents[depth] if home else Path.cwd()),
            modules=_modules(main),
            dotenv=_loaded_dotenv([*near, Path.cwd()]),
            memory=list(memory) if memory else None,
        )

    @classmethod
    def of(cls, history: History) -> Launch:
        stored = history.start.fields.get("launch")
        if stored is None or stored.keys() - cls.__dataclass_fields__.keys():
            raise KitaruJournalError("The journal is damaged at record 0 (start): its launch is malformed.")
        launch = cls(**stored)
        return launch._moved(Path(history.start.fields["code_root"]), _job_root) if _job_root else launch

    def _moved(self, old: Path, new: Path) -> Launch:
        """As it is in a job, which has the project's code in another place and no `.env`."""

        def moved(paths: list[str | None]) -> list[str]:
            inside = (Path(path) for path in paths if path and Path(path).is_relative_to(old))
            return [str(new / path.relative_to(old)) for path in inside]

        [folder, *_] = [path for path in moved([self.folder]) if Path(path).is_dir()] or [str(new)]
        modules = {
            "main": next(iter(moved([self.modules["main"]])), None),
            "paths": moved(self.modules["paths"]),
        }
        return replace(self, folder=folder, source_root=str(new), modules=modules, dotenv=None)

    @property
    def code_folder(self) -> str:
        """The folder of the user's code: the flow's, unless the flow comes from an installed package."""
        if not self.source_root.startswith((sys.prefix, sys.base_prefix)) and not self.flow.startswith(
            "kitaru"
        ):
            return self.source_root
        main = self.modules["main"]
        return str(Path(main).parent) if main and not main.startswith(sys.prefix) else self.folder

    def check_portable(self, code_root: str, stack: str) -> None:
        """Raise unless a job could import the flow from an upload of `code_root`."""
        if not self.is_importable:
            raise KitaruUsageError(
                f"Stack {stack} runs a flow in a job, which cannot import {self.flow}. "
                "Define the flow at the top level of a script or a module."
            )
        if Path(code_root) in (Path.home(), *Path.home().parents):
            raise KitaruUsageError(
                f"A job gets an upload of the flow's whole folder, which here is {code_root}. "
                "Move the flow to a folder of its own."
            )

    def check_detachable(self) -> None:
        if not self.is_importable:
            raise KitaruStateError(f"Another process cannot import {self.flow}, so it cannot run detached.")

    def fields(self) -> dict[str, Any]:
        return asdict(self)

    def finder(self) -> Modules:
        return Modules(**self.modules)

    @property
    def is_importable(self) -> bool:
        return "<" not in self.flow and not (self.flow.startswith("__main__:") and not self.modules["main"])

    @property
    def python(self) -> str:
        """The interpreter to resume with: the original, unless it is gone."""
        return self.interpreter if Path(self.interpreter).exists() else sys.executable

    @property
    def has_this_python(self) -> bool:
        here, there = Path(sys.executable), Path(self.python)
        return here.parent == there.parent and here.resolve() == there.resolve()

    @property
    def is_in_place(self) -> bool:
        """Whether this process is as the launching one was, and has the flow loaded."""
        module = self.flow.partition(":")[0]
        loaded = (
            str(_file_of(module)) == self.modules["main"] if module == "__main__" else module in sys.modules
        )
        return (
            loaded
            and self.has_this_python
            and str(Path.cwd()) == self.folder
            and self.variables().keys() <= os.environ.keys()
        )

    def restore(self) -> None:
        """Change this process to be as the launching one was."""
        if not Path(self.folder).is_dir():
            raise KitaruStateError(
                f"The execution was started in {self.folder}, which no longer exists. Put that folder back."
            )
        os.chdir(self.folder)
        if self.variables():
            # As the program did: in `${NAME}`, the environment wins over the file.
            load_dotenv(self.dotenv, encoding=_ENCODING)

    def variables(self) -> dict[str, str]:
        """Those of the `.env` file, as it is now."""
        try:
            found = dotenv_values(self.dotenv, encoding=_ENCODING) if self.dotenv else {}
        except (OSError, UnicodeError) as error:
            raise KitaruStateError(f"{self.dotenv} cannot be read as UTF-8 text: {error}") from None
        if any("\0" in f"{name}{value}" for name, value in found.items()):
            raise KitaruStateError(f"{self.dotenv} cannot be read as UTF-8 text: it has NUL bytes.")
        return {name: value for name, value in found.items() if value is not None}

    def program(self) -> Program:
        try:
            found = self.finder().find(self.flow)
        except KitaruSerializationError as error:
            advice = "" if self.is_importable else " This execution can go on in the process that defines it."
            raise KitaruStateError(f"The flow cannot be loaded here. {error}{advice}") from error
        program = getattr(found, programs.ATTRIBUTE, None)
        if not isinstance(program, Program):
            raise KitaruStateError(f"The flow cannot be loaded here: {self.flow} is no longer a flow.")
        return program


def become_job() -> None:
    """ZenML has put the project's code in the working folder."""
    global _job_root
    _job_root = _job_root or Path.cwd()


def current_modules() -> dict[str, Any]:
    """Where another process finds the classes of the calling flow, or else of this program."""
    scope = scopes.active.get()
    return Launch.of(scope.execution.history).modules if scope else _modules(_file_of("__main__"))


def _modules(main: Path | None) -> dict[str, Any]:
    installed = (sys.prefix, sys.base_prefix)
    paths = [str(Path(path).absolute()) for path in sys.path if not path.startswith(installed)]
    return {"main": str(main) if main else None, "paths": list(dict.fromkeys(paths))}


def _file_of(module: str) -> Path | None:
    name = getattr(sys.modules.get(module), "__file__", None)
    return Path(name).resolve() if name and Path(name).is_file() else None


def _loaded_dotenv(folders: list[Path]) -> str | None:
    """The nearest `.env` that the program has loaded. One that it ignores must be ignored on resume too."""
    for folder in dict.fromkeys(place for start in folders for place in (start, *start.parents)):
        file = folder / ".env"
        try:
            variables = dotenv_values(file, encoding=_ENCODING) if file.is_file() else {}
        except (OSError, UnicodeError):
            continue
        if any(value and os.environ.get(name) == value for name, value in variables.items()):
            return str(file)
    return None
