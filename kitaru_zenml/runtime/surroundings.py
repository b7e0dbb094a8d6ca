"""What decides the store, the project and the code that a process works with. It does not import ZenML."""

from __future__ import annotations

import hashlib
import os
import sys
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import click

# Besides ours and ZenML's, those that tell a cloud's SDK where a bucket is and who is asking.
_DECIDING = ("KITARU_", "ZENML_", "AWS_", "AZURE_", "GOOGLE_", "FSSPEC_")
_HARMLESS = (
    "KITARU_DASHBOARD_TOKEN",
    "KITARU_NOTIFY_",
    "KITARU_PUBLIC_URL",
    "KITARU_QUIET",
    "KITARU_STACK",
    "ZENML_CONFIG_PATH",  # counts as the folder that it names
)
_PROJECT, _STACK = b"active_project_id:", b"active_stack_id:"


@dataclass(frozen=True)
class Surroundings:
    """Take them before ZenML is opened, which sets variables, and `digest` after, since it saves files."""

    variables: list[tuple[str, str]]
    configuration: Path
    repository: Path | None
    # Only if a variable may name a database relative to it.
    folder: Path | None
    code: list[object]

    @classmethod
    def now(cls) -> Surroundings:
        names = sorted(
            name for name in os.environ if name.startswith(_DECIDING) and not name.startswith(_HARMLESS)
        )
        is_by_path = "ZENML_LOCAL_STORES_PATH" in names or "sqlite" in os.environ.get("ZENML_STORE_URL", "")
        return cls(
            [(name, os.environ[name]) for name in names],
            configuration_folder(),
            _repository(),
            Path.cwd() if is_by_path else None,
            code_stamps(),
        )

    def digest(self) -> str:
        """Two processes with the same digest read the same executions, in the same way."""
        saved = _settings(self.configuration / "config.yaml")
        project = [line for line in saved if line.startswith(_PROJECT)]
        # A database that was deleted and made again is another, to a process that has the first one open.
        databases = self.configuration.glob("local_stores/default_zen_store/zenml.db")
        facts = (
            self.variables,
            self.configuration,
            self.folder,
            self.code,
            [line for line in saved if line not in project],
            _settings(self.repository / "config.yaml") if self.repository else project,
            _settings(self.configuration / "credentials.yaml"),
            [database.stat().st_ino for database in databases],
        )
        return hashlib.sha256(ascii(facts).encode()).hexdigest()


def configuration_folder() -> Path:
    return Path(os.environ.get("ZENML_CONFIG_PATH") or click.get_app_dir("zenml")).resolve()


def code_stamps() -> list[object]:
    """Differs once this package or ZenML has been edited or installed again."""
    zenml = find_spec("zenml")
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    files += [Path(zenml.origin)] if zenml and zenml.origin else []
    return [sys.prefix, *((str(file), file.stat().st_mtime_ns) for file in files)]


def _repository() -> Path | None:
    """The `.zen` folder that ZenML would find."""
    given = os.environ.get("ZENML_REPOSITORY_PATH")
    roots = [Path(given).absolute()] if given else [Path.cwd(), *Path.cwd().parents]
    name = os.environ.get("ZENML_REPOSITORY_DIRECTORY_NAME", ".zen")
    return next((root / name for root in roots if (root / name).is_dir()), None)


def _settings(file: Path) -> list[bytes]:
    """Without the active stack, which only a new execution goes by."""
    lines = file.read_bytes().splitlines() if file.exists() else []
    return [line for line in lines if not line.startswith(_STACK)]
