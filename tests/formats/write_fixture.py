"""Writes a fixture with the installed Kitaru: `python tests/formats/write_fixture.py NAME`."""

import getpass
import json
import os
import re
import runpy
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from archives import FIXTURES, ROOT, pack

HERE = Path(__file__).resolve().parent
HOST = "workstation"


def execute(folder):
    """Take the flow through all that leaves a kind of record, to its last gate. Gives the two runs."""
    from kitaru import KitaruClient
    from kitaru.errors import KitaruError
    from kitaru_zenml.backend.executions import runs
    from kitaru_zenml.runtime.steering import waking

    def refused(command, **options):
        try:
            command(exec_id, **options)
        except KitaruError:
            return
        raise SystemExit(f"{command.__name__} should have been refused.")

    script, executions = folder / "shop.py", KitaruClient().executions
    subprocess.run([sys.executable, script], cwd=folder, check=True)
    original = executions.latest().exec_id
    (folder / "outage.flag").touch()
    exec_id = executions.replay(original, from_="decline", overrides={"checkpoint.price": 5}).exec_id
    (folder / "outage.flag").unlink()
    (folder / "late.flag").touch()
    executions.retry(exec_id)
    refused(executions.input, value={"count": 3})
    executions.input(exec_id, value={"count": 4}, wait="order", resume=False)

    source = script.read_text()
    script.write_text("")
    refused(executions.resume)
    script.write_text(source)
    executions.resume(exec_id)

    # Nothing is due at an open gate, so it is the original that a supervisor wakes, to cancel it.
    runs.find(original).journal.request_cancel()
    assert waking.wake(runs.find(original))
    while executions.get(original).status != "cancelled" or runs.find(original).journal.is_owned():
        time.sleep(0.1)
    assert executions.get(exec_id).pending_wait.name == "approval"
    return runs.find(original), runs.find(exec_id)


def copy_to_objects(records, folder):
    """The same records as on an object store, from two owners. The first writes once more, too late."""
    from kitaru_zenml.engine.journal import LocalFiles, ObjectJournal
    from kitaru_zenml.engine.journal.records import encode
    from kitaru_zenml.engine.journal.segments import segment_path

    files, half = LocalFiles(str(folder)), len(records) // 2
    for part in (records[:half], records[half:]):
        with ObjectJournal(files, lambda epoch: True).own(create=True) as writer:
            for record in part:
                writer.append(record.kind, record.fields, record.payload(), sync=record.kind == "done")
    files.write(segment_path(1, half), encode(half, "retry", b"{}"))


def write(archive, folder):
    offline = runpy.run_path(str(HERE.parent / "conftest.py"))["OFFLINE"]
    for name in [name for name in os.environ if name.startswith(("ZENML_", "KITARU_", "OTEL_"))]:
        del os.environ[name]
    os.environ.update(offline, ZENML_CONFIG_PATH=str(folder / "config"), PYTHONDONTWRITEBYTECODE="1")
    shutil.copy(HERE / "shop.py", folder)
    original, paused = execute(folder)
    records = paused.journal.read()
    copy_to_objects(records, folder / "objects")
    journal = Path(paused.journal.files.uri).relative_to(folder).as_posix()
    about = {"original": original.id, "paused": paused.id, "journal": journal, "records": len(records)}
    (folder / "fixture.json").write_text(json.dumps(about))
    (folder / "effects.log").unlink()
    places = {
        str(folder): ROOT,
        sys.prefix: f"{ROOT}/absent/venv",
        sys.base_prefix: f"{ROOT}/absent/python",
        str(HERE.parents[1]): f"{ROOT}/absent/kitaru",
    }
    user, host = getpass.getuser(), socket.gethostname()
    hosts = {f'"{host}"': f'"{HOST}"', f"{user} on {host}": f"operator on {HOST}"}
    files = pack(folder, archive, dict(sorted(places.items(), key=lambda pair: -len(pair[0]))) | hosts)
    private = (str(Path.home()), f'"{user}"', host, folder.name)
    telling = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, private))})(?![\w-]).{{0,60}}".encode())
    if leaks := [(name, found) for name, data in files.items() for found in telling.findall(data)]:
        archive.unlink()
        raise SystemExit(f"The fixture would tell of this machine: {leaks}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        raise SystemExit(__doc__)
    target = FIXTURES / f"{sys.argv[1]}.tar.xz"
    if target.exists():
        raise SystemExit(f"{target} exists. A fixture is never written again: give a new name.")
    with tempfile.TemporaryDirectory() as scratch:
        write(target, Path(scratch).resolve())
    print(f"Wrote {target}, of {target.stat().st_size:,} bytes.")
