"""The journal on disk: torn tails, killed owners and a failing disk."""

import errno
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from kitaru_zenml.engine.journal import LocalJournal, local
from kitaru_zenml.errors import KitaruBackendError, KitaruOwnershipError


@pytest.fixture
def journal(tmp_path):
    return LocalJournal(str(tmp_path))


def kinds(journal):
    return [record.kind for record in journal.read()]


def python(code, path):
    opening = "import os, sys\nfrom kitaru_zenml.engine.journal import LocalJournal\n"
    opening += "writer = LocalJournal(sys.argv[1]).own(create=True)\n"
    command = [sys.executable, "-c", opening + code, str(path)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def test_a_tail_torn_at_any_byte_is_ignored_and_then_cut_off(journal, tmp_path):
    with journal.own(create=True) as writer:
        writer.append("old", {"n": 1}, b"[1]")
        writer.append("old", {})
    log = tmp_path / "journal.log"
    data = log.read_bytes()
    for size in range(len(data) + 1):
        log.write_bytes(data[:size])
        whole = ["old"] * data[:size].count(b"\n")
        assert kinds(journal) == whole
        assert log.stat().st_size == size
        with journal.own() as writer:
            writer.append("new", {})
        assert kinds(journal) == [*whole, "new"]


def test_a_killed_owner_frees_the_lock_and_leaves_its_unsynced_records(journal, tmp_path):
    with python("writer.append('unsynced', {}, sync=False); print(flush=True); input()", tmp_path) as child:
        child.stdout.readline()
        assert journal.is_owned()
        with pytest.raises(KitaruOwnershipError):
            journal.own()
        child.kill()
    assert not journal.is_owned()
    with journal.own() as writer:
        assert [record.kind for record in writer.records] == ["unsynced"]


def test_a_forked_child_is_not_the_owner(journal, tmp_path):
    code = """
if os.fork() == 0:
    try:
        writer.append("child", {})
    finally:
        writer.close()
        os._exit(0)
os.wait()
writer.append("parent", {}); print(flush=True); input()
"""
    with python(code, tmp_path) as child:
        child.stdout.readline()
        assert journal.is_owned()
        child.kill()
    assert kinds(journal) == ["parent"]


def test_probes_do_not_take_each_other_for_an_owner(journal):
    journal.own(create=True).close()
    with ThreadPoolExecutor(4) as pool:
        assert not any(pool.map(lambda _: journal.is_owned(), range(100)))


def test_a_cancel_request_is_seen_at_once(journal):
    with journal.own(create=True) as writer:
        journal.request_cancel()
        assert writer.cancel_requested()


def test_waiting_threads_share_one_fsync(journal, monkeypatch):
    syncs, syncing = [], threading.Event()

    def slow_sync(_):
        syncs.append(len(journal.read()))
        syncing.set()
        while len(journal.read()) < 8:
            time.sleep(0.001)

    with journal.own(create=True) as writer, ThreadPoolExecutor(8) as pool:
        monkeypatch.setattr(local, "_sync_data", slow_sync)
        pool.submit(writer.append, "first", {})
        syncing.wait()
        list(pool.map(lambda _: writer.append("next", {}), range(7)))
    assert syncs == [1, 8]


def test_after_a_failed_fsync_nothing_is_acknowledged(journal, monkeypatch):
    def fail(_):
        raise OSError(errno.EIO, "I/O error")

    with journal.own(create=True) as writer:
        with monkeypatch.context() as patch, pytest.raises(KitaruBackendError):
            patch.setattr(local, "_sync_data", fail)
            writer.append("doubtful", {})
        for use in (writer.sync, lambda: writer.append("later", {}, sync=False)):
            with pytest.raises(KitaruBackendError, match="I/O error"):
                use()
    journal.own().close()
    assert "later" not in kinds(journal)


@pytest.mark.parametrize("size", [5000, 2_000_000], ids=["line", "side file"])
def test_a_full_disk_leaves_a_journal_that_opens(journal, tmp_path, size):
    code = f"""
import resource
writer.append("fits", {{}})
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
for payload in (b"1" * {size}, b""):
    try:
        writer.append("refused", {{}}, payload)
    except Exception as error:
        print(type(error).__name__)
writer.close()
"""
    assert python(code, tmp_path).communicate()[0].split() == ["KitaruBackendError"] * 2
    with journal.own() as writer:
        writer.append("resumed", {})
    assert kinds(journal) == ["fits", "resumed"]


def test_ctrl_c_just_after_a_write_keeps_the_sequence(journal, monkeypatch):
    with journal.own(create=True) as writer:
        file = writer._file

        def write(data):
            file.write(data)
            raise KeyboardInterrupt

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(writer, "_file", SimpleNamespace(write=write, fileno=file.fileno))
            writer.append("interrupted", {})
        writer.append("cancelled", {})
    assert kinds(journal) == ["interrupted", "cancelled"]


def test_files_are_private_and_stay_put_when_the_working_folder_changes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    journal = LocalJournal("a/b")
    with journal.own(create=True) as writer:
        os.chdir("a")
        writer.append("done", {}, b"1" * 2_000_000)
    assert len(journal.read()[0].payload()) == 2_000_000
    assert [path for path in tmp_path.rglob("*") if path.stat().st_mode & 0o077] == []
