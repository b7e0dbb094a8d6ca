"""The journal on an object store: leases, fencing and lost objects."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import pytest

from kitaru_zenml.engine.journal import MemoryFiles, ObjectJournal
from kitaru_zenml.errors import KitaruBackendError, KitaruJournalError, KitaruOwnershipError


class Store(MemoryFiles):
    """A store with a clock and claims, which calls `before(operation, path)` at every request."""

    def __init__(self):
        super().__init__()
        self.now = 0.0
        self.claims = {}
        self.before = lambda operation, path: None

    def journal(self, **options):
        return ObjectJournal(self, self.claim, clock=lambda: self.now, **options)

    def claim(self, epoch):
        return self.claims.setdefault(epoch, me := object()) is me

    def freeze_at(self, step, meanwhile):
        """Run `meanwhile` before the request with that number. Return a list that holds its result."""
        steps, result = count(), []
        self.before = lambda *_: next(steps) == step and result.append(meanwhile())
        return result

    def read(self, path):
        self.before("read", path)
        return super().read(path)

    def write(self, path, data):
        self.before("write", path)
        super().write(path, data)

    def list(self, folder):
        self.before("list", folder)
        return super().list(folder)


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr("kitaru_zenml.engine.journal.files._RETRY_DELAYS", (0, 0, 0))
    monkeypatch.setattr("kitaru_zenml.engine.journal.epochs._RIVAL_TIMEOUT", 0)
    monkeypatch.setattr("kitaru_zenml.engine.journal.objects._BEAT", 3600)


@pytest.fixture
def store():
    return Store()


def kinds(store):
    return [record.kind for record in store.journal().read()]


def take_over(store):
    store.now += 31
    writer = store.journal().own(create=True)
    writer.append("new", {})
    return writer


def eventually(condition):
    deadline = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def test_a_frozen_worker_is_replaced_and_then_fenced(store):
    old = store.journal().own(create=True)
    old.append("old", {})
    old.append("unsynced", {}, sync=False)
    store.now = 29
    assert store.journal().is_owned()
    with take_over(store) as new:
        for use in (old.check, old.sync, lambda: old.append("late", {})):
            with pytest.raises(KitaruOwnershipError):
                use()
        old.close()
        assert store.journal().is_owned()
        new.check()
    assert not store.journal().is_owned()
    assert kinds(store) == ["old", "new"]


def test_a_worker_that_nobody_replaced_goes_on(store):
    with store.journal().own(create=True) as writer:
        store.now = 100
        assert not store.journal().is_owned()
        writer.append("done", {})
        assert store.journal().is_owned()


def test_a_late_write_counts_for_no_reader_and_no_later_owner(store):
    with store.journal().own(create=True) as old:
        new = store.freeze_at(0, lambda: take_over(store))
        with pytest.raises(KitaruOwnershipError):
            old.append("late", {})
    new[0].close()
    assert len(store.list("segments")) == 2
    assert kinds(store) == ["new"]
    take_over(store).close()
    assert kinds(store) == ["new", "new"]


@pytest.mark.parametrize("step", range(20))
def test_no_acknowledged_commit_is_lost_wherever_a_worker_freezes(store, step):
    with store.journal().own(create=True) as writer:
        acknowledged = [writer.append("first", {})]
    new = store.freeze_at(step, lambda: take_over(store))
    with suppress(KitaruOwnershipError), store.journal().own() as old:
        for _ in range(4):
            acknowledged.append(old.append("old", {}))
            store.now += 21
    records = store.journal().read()
    assert records[: len(acknowledged)] == acknowledged
    with new[0]:
        assert records[:-1] == new[0].records
        assert records[-1].kind == "new"


@pytest.mark.parametrize("step", range(14))
def test_a_worker_that_wakes_during_a_takeover_loses_no_acknowledged_commit(store, step):
    old = store.journal().own(create=True)
    acknowledged = [old.append("old", {})]
    store.now = 31

    def wake():
        with suppress(KitaruOwnershipError):
            acknowledged.append(old.append("woken", {}))

    woke = store.freeze_at(step, wake)
    with suppress(KitaruOwnershipError), store.journal().own() as new:
        acknowledged.append(new.append("new", {}))
    assert woke and len(acknowledged) == 2
    assert store.journal().read() == acknowledged
    old.close()


@pytest.mark.parametrize("step", range(6))
def test_a_reader_skips_late_writes_whenever_the_takeover_comes(store, step):
    old = store.journal().own(create=True)

    def write_late():
        new = store.freeze_at(0, lambda: take_over(store))
        with old, pytest.raises(KitaruOwnershipError):
            old.append("late", {})
        new[0].close()

    happened = store.freeze_at(step, write_late)
    assert kinds(store) in ([], ["new"])
    assert happened


def test_claimants_that_died_before_writing_block_nobody(store):
    store.journal().own(create=True).close()
    assert store.claim(2) and store.claim(3)
    with store.journal().own() as writer:
        writer.append("done", {})
    assert kinds(store) == ["done"]


def test_the_heartbeat_renews_the_lease_and_sees_a_cancel_request(store):
    journal = store.journal(lease=0.01)
    with journal.own(create=True) as writer:
        store.now = 100
        journal.request_cancel()
        eventually(lambda: journal.is_owned() and writer.cancel_requested())


def test_a_commit_is_one_request_and_a_check_none(store):
    with store.journal().own(create=True) as writer:
        requests = []
        store.before = lambda *request: requests.append(request)
        writer.check()
        writer.cancel_requested()
        writer.append("started", {}, sync=False)
        writer.append("done", {})
        writer.sync()
        assert requests == [("write", "segments/000001-0000000000.log")]


def test_waiting_threads_share_one_object(store):
    writing = threading.Event()
    with store.journal().own(create=True) as writer, ThreadPoolExecutor(8) as pool:
        store.before = lambda *_: writing.set() or eventually(lambda: writer._appended == 8)
        pool.submit(writer.append, "first", {})
        writing.wait()
        list(pool.map(lambda _: writer.append("next", {}), range(7)))
    assert len(store.list("segments")) == 2


def fail(store, times, error=ConnectionError):
    failures = count()

    def before(operation, path):
        if next(failures) < times:
            raise error

    store.before = before


def test_a_write_is_retried_and_a_lasting_failure_ends_the_writer(store):
    with store.journal().own(create=True) as writer:
        fail(store, 3)
        writer.append("retried", {})
        fail(store, 4)
        for _ in range(2):
            with pytest.raises(KitaruBackendError, match="ConnectionError"):
                writer.append("refused", {})
    with store.journal().own() as writer:
        assert [record.kind for record in writer.records] == ["retried"]


def test_a_lease_that_cannot_be_renewed_fails_the_check(store):
    with store.journal().own(create=True) as writer:
        store.now = 31
        fail(store, 4)
        with pytest.raises(KitaruBackendError):
            writer.check()


def test_an_interrupted_commit_is_sent_again_unchanged(store):
    with store.journal().own(create=True) as writer:
        fail(store, 1, KeyboardInterrupt)
        with pytest.raises(KeyboardInterrupt):
            writer.append("interrupted", {})
        writer.append("cancelled", {})
    assert kinds(store) == ["interrupted", "cancelled"]
    assert len(store.list("segments")) == 2


@pytest.fixture
def segments(store):
    """The paths of four commits of two records each, by two owners."""
    for _ in range(2):
        with store.journal().own(create=True) as writer:
            for n in range(4):
                writer.append("done", {}, sync=n % 2 == 1)
    return [f"segments/{name}" for name in store.list("segments")]


@pytest.mark.parametrize("index", range(4))
def test_a_segment_that_is_cut_short_or_missing_is_damage(store, segments, index):
    data = store.read(segments[index])
    for size in range(len(data)):
        store.write(segments[index], data[:size])
        with pytest.raises(KitaruJournalError, match="damaged"):
            store.journal().read()
    store.remove(segments[index])
    with pytest.raises(KitaruJournalError, match=f"record {2 * index}"):
        store.journal().read()


def test_a_missing_seal_is_damage(store, segments):
    store.remove("epochs/000002.seal")
    with pytest.raises(KitaruJournalError, match="seal of epoch 2"):
        store.journal().read()


def test_segments_are_read_concurrently(store, segments):
    together = threading.Barrier(4, timeout=10)
    store.before = lambda operation, path: path in segments and together.wait()
    assert len(kinds(store)) == 8


def test_it_works_when_no_thread_can_start(store, segments, monkeypatch):
    def refuse(_):
        raise RuntimeError("can't create new thread at interpreter shutdown")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    take_over(store).close()
    assert len(kinds(store)) == 9
