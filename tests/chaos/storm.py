"""Drives orders to their end, in processes of which most are killed."""

import json
import random
import re
import shutil
import signal
import threading
import time
import uuid
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

WORKERS = 2
# So that kills spread over all of a flow's life, and do not pile up at its start.
KILLS_A_STAGE = 4
# For each phase, the chance that one of its moments is the last: about one in as many as it has.
CHANCES = {
    "database": 0.01,
    "start-up": 0.15,
    "resuming": 0.3,
    "checkpoint": 0.12,
    "memory": 0.15,
    "publishing": 0.06,
    "pausing": 0.3,
    "finishing": 0.3,
}
# The phases of the process that starts an order, and of those that take it on from each of its gates.
STAGES = [
    ["start-up", "start-up", "checkpoint", "checkpoint", "publishing", "publishing", "pausing"],
    ["resuming", "checkpoint", "checkpoint", "memory", "publishing", "publishing", "pausing"],
    ["resuming", "checkpoint", "publishing", "finishing"],
]


@dataclass
class Order:
    name: str
    dice: random.Random
    exec_id: str | None = None
    stage: int = 0
    kills: int = 0
    free_at: float = 0
    is_completed: bool = False


class Storm:
    """`lease` is how long a killed worker's executions stay out of reach."""

    def __init__(self, project, seed=0, lease=0):
        shutil.copytree(Path(__file__).with_name("programs"), project.folder, dirs_exist_ok=True)
        self.project, self.seed, self.lease = project, seed, lease
        self.orders, self.kills, self.cold_kills = [], Counter(), 0
        self._family = uuid.uuid4().hex[:8]
        # Earlier tests have used the same store.
        self._began = datetime.now(UTC).replace(tzinfo=None)
        self._waiting = deque()
        self._lock = threading.Lock()

    def new_order(self):
        number = len(self.orders)
        self.orders.append(Order(f"{self._family}-{number}", random.Random(f"{self.seed}/{number}")))
        return self.orders[-1]

    def advance(self, order, cold=False, **plan):
        """Run one process for the order. Gives the phase in which it was killed, if it was."""
        time.sleep(max(order.free_at - time.monotonic(), 0))
        plan |= {"order": order.name, "exec_id": order.exec_id, "lease": self.lease or 30}
        with self._lock:
            process = self.project.start("advance.py", json.dumps(plan), cold=cold)
        process.wait(None)
        assert process.status in (0, -signal.SIGKILL), repr(process)
        if found := re.search(
            r"(?:started \(|^execution )([0-9a-f-]{36})", process.stderr + process.stdout, re.M
        ):
            assert order.exec_id in (None, found[1])
            order.exec_id = found[1]
        order.is_completed = "status completed" in process.stdout
        if process.status == 0:
            if gate := re.search(r"paused at gate (\w+)", process.stderr):
                order.stage = {"first": 1, "second": 2}[gate[1]]
            order.kills = 0
            return None
        phase = re.search(r"killed in (\S+)", process.stdout)[1]
        order.kills += 1
        order.free_at = time.monotonic() + self.lease
        with self._lock:
            self.kills[phase] += 1
            self.cold_kills += cold
        return phase

    def complete(self, order):
        for _ in range(5):
            self.advance(order)
            if order.is_completed:
                return
        raise AssertionError(f"{order} does not complete")

    def create_database(self, kills):
        """Kill the first processes that open a store."""
        self.project.use_new_store()
        order = self.new_order()
        while self.kills.total() < kills and not order.exec_id:
            # At the latest before its last commits, or the first process to be spared would end this.
            self.advance(order, aim=self._aim(order.dice, "database"), before=["INSERT INTO user "])
        self.advance(order)
        self.project.env["DISABLE_DATABASE_MIGRATION"] = "true"
        self._waiting.append(order)

    def rage(self, kills):
        """Go on until there have been this many kills, and then until every order is complete."""
        with ThreadPoolExecutor(WORKERS) as pool:
            for worker in [pool.submit(self._work, kills) for _ in range(WORKERS)]:
                worker.result()

    def _work(self, kills):
        while order := self._next(kills):
            if self.kills.total() >= kills:
                self.complete(order)
                continue
            self.advance(order, **self._plan(order))
            if not order.is_completed:
                self._waiting.append(order)

    def _next(self, kills):
        """While leases run out, other orders take their turn."""
        with self._lock:
            is_free = self._waiting and self._waiting[0].free_at <= time.monotonic()
            in_hand = sum(not order.is_completed for order in self.orders)
            if not is_free and kills - self.kills.total() > in_hand * KILLS_A_STAGE:
                return self.new_order()
            return self._waiting.popleft() if self._waiting else None

    def _plan(self, order):
        dice = order.dice
        plan = {"verb": dice.choice(["resume", "retry"])}
        if order.kills >= KILLS_A_STAGE:
            return plan
        if (kind := dice.random()) < 0.04:
            return plan | {"cold": True, "after": dice.uniform(0.01, 5)}
        if kind < 0.2:
            return plan | {"after": dice.uniform(0.01, 1.5)}
        phase = dice.choice(STAGES[order.stage])
        return plan | {"aim": self._aim(dice, "resuming" if order.exec_id and phase == "start-up" else phase)}

    def _aim(self, dice, phase):
        delay = dice.choice([0, 10 ** dice.uniform(-4, -1.7)])
        return {"phase": phase, "chance": CHANCES[phase], "delay": delay, "seed": dice.random()}

    def audit(self):
        """Gives the counts, unless there are faults."""
        known = json.dumps({order.name: order.exec_id for order in self.orders})
        audit = self.project.start("audit.py", known, self._began.isoformat())
        while not audit.has_ended:  # a long run's audit may outlast the usual patience
            time.sleep(0.05)
        report = json.loads(audit.wait().stdout.splitlines()[-1])
        assert not report["faults"], "\n".join(report["faults"])
        return {"executions": len(self.orders)} | report["counts"]

    def figures(self):
        """The audited run, as a column of the table."""
        by_phase = {f"kills: {phase}": self.kills[phase] for phase in [*CHANCES, "elsewhere"]}
        return by_phase | {"kills": self.kills.total(), "of a cold start": self.cold_kills} | self.audit()
