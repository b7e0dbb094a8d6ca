"""The wheel, built from a copy of the tree and used away from it."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PACKAGES = ("kitaru", "kitaru_zenml")
_NOT_SOURCE = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist", "venv")


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("wheel")
    tree = shutil.copytree(ROOT, folder / "tree", ignore=_NOT_SOURCE)
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, tree]
    built = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert built.returncode == 0, built.stdout + built.stderr
    [wheel] = folder.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "unpacked")
    return folder / "unpacked"


def source_files(root: Path, folders: tuple[str, ...] = PACKAGES) -> set[Path]:
    found = (path for folder in folders for path in (root / folder).rglob("*"))
    return {path.relative_to(root) for path in found if path.is_file() and "__pycache__" not in path.parts}


def test_the_wheel_holds_every_source_file(unpacked: Path) -> None:
    adapters = {"kitaru/adapters" / path for path in source_files(ROOT / "integrations", (".",))}
    assert source_files(unpacked) == source_files(ROOT) | adapters


@pytest.mark.parametrize(
    ("missing", "code", "extra"),
    [
        ("pydantic_ai", "import kitaru.adapters.pydantic_ai", "pydantic-ai"),
        ("openai", "from kitaru.adapters.pydantic_ai import *; resolve_model('ollama:llama3.3')", "llm"),
    ],
)
def test_a_missing_extra_is_named(
    unpacked: Path, tmp_path: Path, missing: str, code: str, extra: str
) -> None:
    command = [sys.executable, "-c", f"import sys; sys.modules[{missing!r}] = None; {code}"]
    env = os.environ | {"PYTHONPATH": str(unpacked), "OLLAMA_BASE_URL": ""}
    ended = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert f"needs the `{extra}` extra" in ended.stderr.splitlines()[-1]


def test_the_wheel_installs_no_other_top_level_name(unpacked: Path) -> None:
    assert {path.name for path in unpacked.iterdir() if path.suffix != ".dist-info"} == set(PACKAGES)


_HELP = """
from importlib.metadata import distribution
[script] = distribution("kitaru-zenml").entry_points.select(group="console_scripts", name="kitaru")
assert script.load()(["--help"], standalone_mode=False) == 0
"""


@pytest.mark.parametrize(
    "code", ["import kitaru", "from kitaru import checkpoint, flow", _HELP], ids=["import", "names", "help"]
)
def test_starting_up_does_not_import_zenml(unpacked: Path, tmp_path: Path, code: str) -> None:
    check = (
        "import sys\n"
        "assert 'zenml' not in sys.modules\n"
        "import kitaru_zenml\n"
        f"assert kitaru_zenml.__file__.startswith({str(unpacked)!r})"
    )
    env = os.environ | {"PYTHONPATH": str(unpacked), "ZENML_CONFIG_PATH": str(tmp_path / "zenml")}
    ended = subprocess.run(
        [sys.executable, "-c", f"{code}\n{check}"], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert ended.returncode == 0, ended.stderr
