"""A fixture is an archive of a folder, which speaks of itself as /project.

Nothing here uses Kitaru's code, so that a change to that cannot bring the stored files along with it.
"""

import io
import sqlite3
import tarfile
import zlib
from contextlib import closing
from pathlib import Path

FIXTURES = Path(__file__).parent / "stored"
ROOT = "/project"
DATABASE = "config/local_stores/default_zen_store/zenml.db"
DUMP = "zenml.sql"


def pack(folder, archive, renamed):
    """Gives the files that it has stored, by name."""
    with closing(sqlite3.connect(folder / DATABASE)) as database:
        files = {DUMP: "\n".join(database.iterdump()).encode()}
    for file in sorted(folder.rglob("*")):
        name = file.relative_to(folder).as_posix()
        if file.is_file() and not name.startswith(DATABASE) and file.suffix != ".lock":
            files[name] = file.read_bytes()
    files = {name: relocated(name, data, renamed) for name, data in files.items()}
    with tarfile.open(archive, "w:xz") as packed:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            packed.addfile(member, io.BytesIO(data))
    return files


def restore(archive, folder):
    with tarfile.open(archive) as packed:
        for member in packed:
            file = folder / member.name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(relocated(member.name, packed.extractfile(member).read(), {ROOT: str(folder)}))
    (folder / DATABASE).parent.mkdir(exist_ok=True)
    with closing(sqlite3.connect(folder / DATABASE)) as database:
        database.executescript("PRAGMA synchronous = OFF;" + (folder / DUMP).read_text(encoding="utf-8"))


def relocated(name, data, renamed):
    def moved(text):
        for old, new in renamed.items():
            text = text.replace(old.encode(), new.encode())
        return text

    if not (name.endswith("/journal.log") or "/segments/" in name):
        return moved(data)
    # A line that names no place keeps the checksum that it was written with.
    lines = ((line, moved(line[9:-1])) for line in io.BytesIO(data))
    return b"".join(
        line if body == line[9:-1] else b"%08x\t%b\n" % (zlib.crc32(body), body) for line, body in lines
    )
