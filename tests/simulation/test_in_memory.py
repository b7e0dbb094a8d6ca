"""Generated flows are deterministic, so checking them for that must raise no alarm.

KITARU_TEST_FLOWS sets how many flows there are, and KITARU_TEST_SEED which.
"""

import asyncio
import math
import os
from collections import Counter

from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from kitaru import flow
from kitaru.testing import TIMEOUT, run

from .programs import Flow, programs


class CalmWorld:
    """Nothing breaks, and threads and tasks take their turns as they come."""

    repaired = True
    now = math.inf

    def __init__(self, random):
        self.random = random
        self.effects = Counter()
        self.due = {}

    def effect(self, key):
        self.effects[key] += 1
        return self.effects[key]

    def saw(self, site, value, receipt_for=None):
        return value

    async def take_a_while(self):
        for _ in range(self.random.randrange(20)):
            await asyncio.sleep(0)

    def step(self, what):
        pass

    def run_submitted(self):
        pass


@seed(int(os.environ.get("KITARU_TEST_SEED", 0)))
@settings(
    max_examples=int(os.environ.get("KITARU_TEST_FLOWS", 30)),
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(programs, st.booleans(), st.randoms(use_true_random=True))
def test_a_generated_flow_passes_the_check_and_no_body_runs_again(program, is_async, random):
    world = CalmWorld(random)
    outcome = run(
        flow(lambda: Flow(world, program, is_async)()),
        answers=lambda gate: TIMEOUT if gate.metadata["fate"] == "expires" else ["yes"],
        check_determinism=True,
    )
    assert outcome.status == "completed", outcome
    assert world.effects.total() == sum(call.attempts for call in outcome.calls)
