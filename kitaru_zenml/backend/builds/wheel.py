"""Packs this installation into a wheel, since no index has it."""

from __future__ import annotations

import base64
import csv
import hashlib
import importlib.metadata
import importlib.util
import io
import zipfile
from pathlib import Path

from kitaru_zenml.errors import KitaruStateError

NAME = "kitaru-zenml"

# In an editable install the adapters lie outside their parent's folder.
_PACKAGES = ("kitaru", "kitaru.adapters", "kitaru_zenml")
_WHEEL = b"Wheel-Version: 1.0\nGenerator: kitaru-zenml\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def installed() -> importlib.metadata.Distribution:
    # A checkout may also hold an `egg-info` folder, which has no METADATA.
    for distribution in importlib.metadata.distributions(name=NAME):
        if distribution.read_text("METADATA"):
            return distribution
    raise KitaruStateError(f"An image gets the installed {NAME}, but this copy was not installed.")


def pack(folder: Path) -> Path:
    """Write the wheel into a folder. Equal files give equal bytes."""
    distribution = installed()
    stem = f"kitaru_zenml-{distribution.version}"
    info = f"{stem}.dist-info"
    files = {name: path.read_bytes() for name, path in _sources(distribution).items()}
    for name in ("METADATA", "entry_points.txt", "licenses/LICENSE"):
        if text := distribution.read_text(name):
            files[f"{info}/{name}"] = text.encode()
    files[f"{info}/WHEEL"] = _WHEEL
    files[f"{info}/RECORD"] = _record(files, f"{info}/RECORD")
    wheel = folder / f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, data in sorted(files.items()):
            entry = zipfile.ZipInfo(name)  # dated 1980
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, data)
    return wheel


def _sources(distribution: importlib.metadata.Distribution) -> dict[str, Path]:
    found = {
        file.as_posix(): Path(file.locate()).resolve()
        for file in distribution.files or ()
        if not file.parts[0].endswith(".dist-info")
    }
    if Path(__file__).resolve() not in found.values():  # an editable install records no sources
        found = {}
        for package in _PACKAGES:
            spec = importlib.util.find_spec(package)
            assert spec and spec.origin
            root = Path(spec.origin).parent
            for path in filter(Path.is_file, root.rglob("*")):
                found[f"{package.replace('.', '/')}/{path.relative_to(root).as_posix()}"] = path
    return {
        name: path
        for name, path in found.items()
        if not any(part.startswith((".", "__pycache__")) for part in name.split("/"))
    }


def _record(files: dict[str, bytes], own_name: str) -> bytes:
    text = io.StringIO()
    rows = csv.writer(text, lineterminator="\n")
    for name, data in sorted(files.items()):
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
        rows.writerow([name, f"sha256={digest}", len(data)])
    rows.writerow([own_name, "", ""])
    return text.getvalue().encode()
