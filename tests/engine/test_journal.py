"""What both kinds of journal, and both kinds of folder, promise."""

import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from kitaru_zenml.engine.journal import LocalFiles, LocalJournal, MemoryFiles, ObjectJournal
from kitaru_zenml.engine.journal.records import MAX_IN_LINE
from kitaru_zenml.errors import KitaruJournalError, KitaruOwnershipError, KitaruUsageError


@pytest.fixture(params=["local", "object"])
def journal(request, tmp_path):
    path = str(tmp_path / "journal")
    if request.param == "local":
        return LocalJournal(path)
    claims = {}
    return ObjectJournal(LocalFiles(path), lambda epoch: claims.setdefault(epoch, me := object()) is me)


def text(size, letter=b"x"):
    return b'"' + letter * (size - 2) + b'"'


def content(journal):
    return {path: path.read_bytes() for path in Path(journal.files.uri).rglob("*") if path.is_file()}


def logs(journal):
    return sorted(Path(journal.files.uri).rglob("*.log"))


def test_records_come_back_in_order_across_owners(journal):
    written = []
    for owner in range(3):
        with journal.own(create=True) as writer:
            written.append(writer.append("started", {"owner": owner}, sync=False))
            written.append(writer.append("done", {"note": "a\tb\nc é"}, b"[1]"))
            written.append(writer.append("logged", {}, sync=False))
            assert writer.records == written[:-3]
    assert journal.read() == written
    assert [record.seq for record in written] == list(range(9))
    assert [record.payload() for record in journal.read()] == [b"", b"[1]", b""] * 3


def test_an_absent_journal_is_not_an_empty_one(journal, tmp_path):
    assert not (journal.exists() or journal.is_owned() or journal.cancel_requested())
    for use in (journal.read, journal.own):
        with pytest.raises(KitaruJournalError, match="no journal"):
            use()
    assert not list(tmp_path.iterdir())
    journal.request_cancel()
    journal.expect_worker(10)
    assert not journal.exists()
    journal.own(create=True).close()
    assert journal.read() == []


def test_looking_changes_nothing(journal):
    with journal.own(create=True) as writer:
        writer.append("done", {})
    before = content(journal)
    assert journal.read() and not journal.is_owned()
    assert content(journal) == before


@pytest.mark.parametrize("value", ["\ud800", {"\udc80": 1}, 2**70 + 1])
def test_fields_that_orjson_refuses_survive(journal, value):
    with journal.own(create=True) as writer:
        assert writer.append("done", {"value": value}).fields == {"value": value}
    assert journal.read()[0].fields == {"value": value}


@pytest.mark.parametrize(("kind", "payload"), [("a\nb", b""), ("a", b"[\n]"), ("a", b"[\t]"), ("a", b"@x")])
def test_a_record_that_would_break_its_line_is_refused(journal, kind, payload):
    with journal.own(create=True) as writer:
        with pytest.raises(KitaruUsageError):
            writer.append(kind, {}, payload)
        assert writer.append("done", {}).seq == 0


def test_one_worker_owns_until_it_closes(journal):
    writer = journal.own(create=True)
    writer.check()
    assert journal.is_owned()
    with pytest.raises(KitaruOwnershipError):
        journal.own()
    closer = threading.Thread(target=writer.close)
    closer.start()
    closer.join()
    assert not journal.is_owned()
    with journal.own():
        writer.close()
        assert journal.is_owned()
        for use in (writer.check, lambda: writer.append("late", {})):
            with pytest.raises(KitaruOwnershipError):
                use()


def test_exactly_one_of_racing_workers_wins(journal):
    start = threading.Barrier(4)

    def race(_):
        start.wait()
        with suppress(KitaruOwnershipError):
            return journal.own(create=True)

    with ThreadPoolExecutor(4) as pool:
        for turn in range(10):
            (winner,) = filter(None, list(pool.map(race, range(4))))
            with winner:
                assert winner.append("won", {}).seq == turn


def test_probes_and_readers_disturb_no_owner(journal):
    journal.own(create=True).close()
    done = threading.Event()

    def watch():
        while not done.is_set():
            journal.is_owned()
            assert all(record.fields["n"] == record.seq for record in journal.read())

    with ThreadPoolExecutor() as pool:
        watcher = pool.submit(watch)
        try:
            for n in range(20):
                with journal.own() as writer:
                    writer.append("done", {"n": n})
        finally:
            done.set()
        watcher.result()


def test_threads_share_a_writer(journal):
    with journal.own(create=True) as writer, ThreadPoolExecutor(8) as pool:
        written = list(pool.map(lambda n: writer.append("done", {"n": n}, sync=n % 3 == 0), range(100)))
    assert journal.read() == sorted(written, key=lambda record: record.seq)


def test_a_cancel_request_reaches_the_next_owner(journal):
    with journal.own(create=True) as writer:
        assert not writer.cancel_requested()
        journal.request_cancel()
    with journal.own() as writer:
        assert writer.cancel_requested() and journal.cancel_requested()


def test_an_expected_worker_counts_until_it_comes_or_is_overdue(journal, monkeypatch):
    journal.expect_worker(60)
    assert journal.is_owned()
    journal.own(create=True).close()
    assert not journal.is_owned()
    journal.expect_worker(60)
    journal.expect_worker(0)
    assert not journal.is_owned()
    journal.expect_worker(60)
    monkeypatch.setattr(journal, "_clock", lambda: time.time() + 61)
    assert not journal.is_owned()


@pytest.mark.parametrize("size", [100, 5000, MAX_IN_LINE, MAX_IN_LINE + 1])
def test_a_payload_can_be_read_at_any_time(journal, size):
    with journal.own(create=True) as writer:
        writer.append("before", {}, text(3000, b"y"), sync=False)
        record = writer.append("done", {}, text(size), sync=False)
        assert record.payload() == text(size)
    assert record.payload() == journal.read()[1].payload() == text(size)
    assert bool(journal.files.list("payloads")) == (size > MAX_IN_LINE)


def test_memory_does_not_grow_with_payloads(journal):
    tracemalloc.start()
    try:
        with journal.own(create=True) as writer:
            kept = [writer.append("done", {}, text(100_000), sync=False) for _ in range(100)]
            kept += journal.read()
            assert tracemalloc.get_traced_memory()[0] < 2_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("size", [5000, MAX_IN_LINE + 1])
def test_a_payload_is_checked_when_it_is_read(journal, size):
    with journal.own(create=True) as writer:
        record = writer.append("done", {}, text(size))
    (path,) = (path for path, data in content(journal).items() if b"xxxx" in data)
    path.write_bytes(path.read_bytes().replace(b"xx", b"xy", 1))
    with pytest.raises(KitaruJournalError, match=r"record 0: .* checksum"):
        record.payload()
    path.unlink()
    with pytest.raises(KitaruJournalError, match=r"record 0: .* missing"):
        record.payload()


@pytest.fixture
def log(journal):
    """A file that holds the journal's three records."""
    with journal.own(create=True) as writer:
        for n in range(3):
            writer.append("done", {"n": n}, b"[1]", sync=False)
    (path,) = logs(journal)
    return path


def test_every_changed_byte_is_damage(journal, log):
    data = log.read_bytes()
    for index, byte in enumerate(data):
        seq = data.count(b"\n", 0, index)
        for other in {byte ^ 1, byte ^ 32, 0, 9, 10} - {byte}:
            with log.open("r+b") as file:
                file.write(data[:index] + bytes([other]) + data[index + 1 :])
            with pytest.raises(KitaruJournalError) as raised:
                journal.read()
            assert f"{journal.files.uri} is damaged at record {seq}" in str(raised.value)


@pytest.mark.parametrize("order", [(1, 2), (0, 2), (0, 1, 1, 2), (0, 1, 2, 2), (0, 2, 1)])
def test_misplaced_lines_are_damage_that_no_owner_repairs(journal, log, order):
    lines = log.read_bytes().splitlines(keepends=True)
    log.write_bytes(data := b"".join(lines[index] for index in order))
    for use in (journal.read, journal.own):
        with pytest.raises(KitaruJournalError, match="damaged"):
            use()
    assert log.read_bytes() == data
    assert not journal.is_owned()


def test_a_newer_format_asks_for_an_upgrade(journal, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("kitaru_zenml.engine.journal.records.VERSION", b"v2")
        with journal.own(create=True) as writer:
            writer.append("done", {})
    with pytest.raises(KitaruJournalError, match="Upgrade"):
        journal.read()


@pytest.mark.parametrize("make", [LocalFiles, lambda _: MemoryFiles()], ids=["local", "memory"])
def test_files_behave_as_a_folder(make, tmp_path):
    files = make(str(tmp_path / "root"))
    assert files.list("") == files.list("a") == []
    for path in ("a/b/c", "a/d", "ab"):
        files.write(path, b"old")
    files.under("a").write("d", b"new")
    assert files.read("a/d") == b"new"
    assert (files.list(""), files.list("a")) == (["a", "ab"], ["b", "d"])
    assert files.under("a").uri == f"{files.uri}/a"
    assert files.exists("a/b") and files.exists("ab")
    files.remove("a")
    files.remove("a")
    assert files.list("") == ["ab"]
    with pytest.raises(FileNotFoundError):
        files.read("a/d")
