"""Generated flows are broken at every step, and must end as an unbroken run does.

KITARU_TEST_FLOWS sets how many flows each store gets, and KITARU_TEST_SEED which.
"""

import os
from collections import Counter

import pytest
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from kitaru_zenml.engine.journal import epochs, files, local
from kitaru_zenml.engine.scopes import Scope

from .programs import programs
from .stores import Bucket, Disk
from .world import World

FLOWS = int(os.environ.get("KITARU_TEST_FLOWS", 8))
SEED = int(os.environ.get("KITARU_TEST_SEED", 0))


def simulate(store, folder, flows, phases=(Phase.generate, Phase.shrink)):
    """Gives how often each fault struck."""
    struck = Counter()

    @seed(SEED)
    @settings(
        max_examples=flows,
        phases=phases,
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    @given(programs, st.booleans(), st.randoms(use_true_random=True))
    def check(program, is_async, random):
        unbroken = World(program, is_async, random.random(), {})
        expected = unbroken.run(store, folder)
        for step in range(1, unbroken.steps + 1):
            faults = {step: random.choice(store.faults)}
            # Half the time, the recovery is broken too.
            if faults[step] != "freeze" and random.random() < 0.5:
                faults[step + random.randint(1, 16)] = random.choice(store.faults)
            world = World(program, is_async, random.random(), faults, deploys=random.random() < 0.2)
            assert world.run(store, folder) == expected, f"another result, after {world.struck}"
            assert world.effects.keys() == unbroken.effects.keys(), "other calls ran"
            for key, count in unbroken.effects.items():
                assert count <= world.effects[key] <= count + len(world.struck), "a call ran too often"
            struck.update(fault for fault, _ in world.struck)

    check()
    return struck


@pytest.mark.timeout(0)
@pytest.mark.parametrize("store", [Disk, Bucket])
def test_a_broken_run_ends_as_an_unbroken_one(store, tmp_path):
    struck = simulate(store, tmp_path, FLOWS)
    print(f"\n{store.__name__}: {FLOWS} flows, {dict(struck)}")
    assert struck.keys() == set(store.faults)


def without_fingerprint(scope, kind, label, fingerprint, next_key=Scope.next_key):
    return next_key(scope, kind, label, "")


def without_sync(self, path, data):
    files.make_folder((self._root / path).parent)
    (self._root / path).write_bytes(data)


@pytest.mark.parametrize(
    ("store", "owner", "name", "replacement", "violation"),
    [
        (Disk, local._LocalWriter, "_flush", lambda self: self._appended, "a finished call ran again"),
        (Disk, files.LocalFiles, "write", without_sync, "is missing"),
        (Disk, Scope, "next_key", without_fingerprint, "another value|another call's result"),
        (Bucket, epochs.Lease, "verify", lambda self: None, "a finished call ran again"),
    ],
    ids=["fsync", "fsync of large results", "fingerprint", "fencing"],
)
def test_it_fails_without_each_safeguard(store, owner, name, replacement, violation, tmp_path, monkeypatch):
    monkeypatch.setattr(owner, name, replacement)
    with pytest.raises(AssertionError, match=violation):
        simulate(store, tmp_path, 50, phases=[Phase.generate])
