"""Drives the engine as a worker does, with a journal on disk and no ZenML."""

import asyncio
import time
from collections import Counter

import pytest

from kitaru import checkpoint
from kitaru_zenml.engine import forks
from kitaru_zenml.engine.history import History
from kitaru_zenml.engine.host import Reply
from kitaru_zenml.engine.journal import LocalJournal
from kitaru_zenml.engine.values import Codec, Modules
from kitaru_zenml.testing.runner import MemoryCache, Runner


class Harness:
    """One execution. Each `run` is a new worker, which knows only what the journal holds."""

    def __init__(self, folder, cache=None):
        self.folder = folder
        self.cache = MemoryCache() if cache is None else cache
        self.journal = LocalJournal(str(folder))
        self.codec = Codec(Modules())
        self.replies = {}
        self.skipped = 0
        self.others = 0
        self.writer = self.ending = None
        with self.journal.own(create=True) as writer:
            writer.append("start", {})

    @property
    def history(self):
        return History(self.journal.read())

    @property
    def names(self):
        return [entry.name for entry in self.history.calls.values()]

    @property
    def result(self):
        assert self.ending.status == "completed", self.ending
        return self.codec.decode(self.history.end.payload())

    def clock(self):
        return time.time() + self.skipped

    def run(self, flow):
        runner = Runner(self.folder.name, self.journal, self.codec, self.clock, self.cache, self.replies)
        runner.prepare = lambda execution: setattr(self, "execution", execution)
        with self.journal.own() as self.writer:
            self.ending = runner.run_once(self.writer, History(self.writer.records), flow)
        return self.ending.status

    def answer(self, flow, value=True, *, expired=False):
        self.replies[self.ending.waiting.asked.fields["condition"]] = Reply(value, expired)
        return self.run(flow)

    def retry(self, flow):
        with self.journal.own() as writer:
            writer.append("retry", {})
        return self.run(flow)

    def cancel(self):
        self.journal.request_cancel()

    def crash(self):
        """Lose the journal, so that nothing more is recorded, as if the process had died."""
        self.writer.close()

    def another(self):
        self.others += 1
        return Harness(self.folder.with_name(f"{self.folder.name}-{self.others}"), self.cache)

    def fork(self, cut, **overrides):
        fork = self.another()
        with fork.journal.own() as writer:
            for fields, outcome in forks.inheritance(self.history, cut, overrides, changed=bool(overrides)):
                writer.append("inherit", fields, outcome.payload())
            for name, value in overrides.items():
                writer.append("override", {"name": name}, self.codec.encode(value))
        return fork


class Effects(list):
    """What really happened, with checkpoints that note their first argument here."""

    def __init__(self):
        self.broken = set()
        self.delays = {}

        def happen(what):
            self.append(what)
            if what in self.broken:
                raise ValueError(what)
            return f"did {what}"

        @checkpoint
        def do(what):
            time.sleep(self.delays.get(what, 0))
            return happen(what)

        @checkpoint
        async def ado(what):
            if what in self.delays:
                await asyncio.sleep(self.delays[what])
            return happen(what)

        self.do, self.ado = do, ado

    @property
    def counts(self):
        return Counter(self)


@pytest.fixture
def engine(tmp_path):
    return Harness(tmp_path / "execution")


@pytest.fixture
def fx():
    return Effects()
