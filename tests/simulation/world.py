"""One execution from start to end, with a fake clock, a seeded schedule, and faults at given steps."""

import asyncio
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from kitaru_zenml.engine import futures, gates
from kitaru_zenml.engine.execution import Execution
from kitaru_zenml.engine.flows import run_flow
from kitaru_zenml.engine.history import History
from kitaru_zenml.engine.host import Reply
from kitaru_zenml.engine.journal import files, segments, writer
from kitaru_zenml.engine.values import Codec, Modules
from kitaru_zenml.errors import KitaruDivergenceError, KitaruError, KitaruOwnershipError

from .programs import HOUR, Flow, Refused

_MAX_WORKERS = 100


class World:
    """`faults` gives the fault for each step, by number. With `deploys`, changed code is tried after each."""

    def __init__(self, program, is_async, seed, faults, deploys=False):
        self.flow = Flow(self, program, is_async)
        self.random = random.Random(seed)
        self.now = 0.0
        self.steps = 0
        self.effects = Counter()
        self.due = {}
        self.struck = []
        self.repaired = self.is_dead = False
        self._faults, self._deploys = faults, deploys
        self._is_replaced = False
        self._seen, self._sites, self._replies, self._submitted = {}, {}, {}, []
        # Kept and not raised, since the flow or the engine might catch them.
        self._violations = []

    def run(self, store, folder):
        """The flow's result."""
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(writer, "MAX_IN_LINE", 300)
            patch.setattr(files, "_RETRY_DELAYS", ())
            patch.setattr(segments, "_READERS", 1)
            patch.setattr(futures._Pool, "submit", lambda pool, job: self._submitted.append(job))
            faults, self._faults = self._faults, {}
            self._store = store(self, patch, folder)
            with self._store.journal.own(create=True) as first:
                first.append("start", {})
            self._store.journal.own().close()  # which syncs, even where a test has broken commits
            self._faults, self.steps = faults, 0
            for _ in range(_MAX_WORKERS):
                status = self._work()
                assert not self._violations, f"{self._violations[0]}, after {self.struck}"
                if status == "completed":
                    return Codec(Modules()).decode(History(self._store.journal.read()).end.payload())
        raise AssertionError("the execution never completes")

    def step(self, what):
        self.steps += 1
        if not self.is_dead and (fault := self._faults.get(self.steps)):
            self.struck.append((fault, what))
            if fault == "freeze":
                self._freeze()
            else:
                self.is_dead = True
        if self.is_dead:
            raise OSError("the worker is dead")

    def effect(self, key):
        """Count a body's effect, and give how often it has happened."""
        # First, since a body that has begun goes on when its frozen worker wakes.
        self._require(self.is_dead or key not in self._sites, "a finished call ran again")
        self.step("begin a body")
        self.effects[key] += 1
        self.step("end a body")
        return self.effects[key]

    def saw(self, site, value, receipt_for=None):
        """Note what the flow was given at a site."""
        if not self.is_dead:
            self._require(self._seen.setdefault(site, value) == value, "a replay gave another value")
            if receipt_for:
                word, key, *_ = value
                is_own = word == receipt_for and self._sites.setdefault(key, site) == site
                self._require(is_own, "a call got another call's result")
        return value

    async def take_a_while(self):
        for _ in range(self.random.randrange(8)):
            await asyncio.sleep(0)

    def run_submitted(self):
        jobs, self._submitted = self._submitted, []
        for job in self.random.sample(jobs, len(jobs)):
            job()

    def _require(self, holds, violation):
        if not holds:
            self._violations.append(violation)

    def _freeze(self):
        """The lease runs out and another worker has its turn. Then this one goes on where it was."""
        self.now += HOUR
        submitted, self._submitted = self._submitted, []
        with ThreadPoolExecutor(1) as elsewhere:
            elsewhere.submit(self._work).result()
        self._submitted, self._is_replaced = submitted, True

    def _work(self):
        """One worker's life, and what happens until the next one's. Gives the status that it left."""
        status = None
        try:
            with self._store.journal.own() as held:
                status = self._own(held)
        except (KitaruError, OSError) as error:
            is_fenced = self._is_replaced and isinstance(error, KitaruOwnershipError)
            self._require(self.is_dead or is_fenced, f"a worker gave up: {error}")
        self._is_replaced = False
        self.now += HOUR
        if not self.is_dead:
            return status
        self.is_dead, faults, self._faults = False, self._faults, {}
        steps = self.steps
        self._store.recover(self.struck[-1][0])
        if self._deploys:
            self._deploy_changed_code()
        self._faults, self.steps = faults, steps
        return None

    def _own(self, held):
        execution = self._execution(held)
        history = execution.history
        if history.ended_as == "completed":
            return "completed"
        if history.ended_as == "failed":
            self.repaired = True
            history.apply(held.append("retry", {}))
        ending = run_flow(execution, self.flow)
        self._require(ending.error is None or isinstance(ending.error, Refused), repr(ending.error))
        if (gate := ending.waiting) and gate.kind == "gate":
            if not gate.asked:
                history.apply(held.append("asked", gates.asking(gate, self.now)))
            self.step("open a gate")
            expires = gate.details["metadata"]["fate"] == "expires"
            reply = Reply([gate.details["question"], gate.key], expired=expires)
            self._replies.setdefault(gate.asked.fields["condition"], reply)
        return ending.status

    def _deploy_changed_code(self):
        """A first call with another argument must be refused before anything runs."""
        with self._store.journal.own() as held:
            execution, before = self._execution(held), self.effects.total()
            if execution.history.calls:
                with suppress(KitaruDivergenceError):
                    run_flow(execution, lambda: self.flow(first="other"))
                    self._require(False, "changed code went on")
                self._require(self.effects.total() == before, "changed code had an effect")

    def _execution(self, held):
        return Execution(
            "simulated",
            held,
            History(held.records),
            Codec(Modules()),
            replies=lambda asked: self._replies.get(asked.fields["condition"]),
            cache={},
            clock=lambda: self.now,
        )
