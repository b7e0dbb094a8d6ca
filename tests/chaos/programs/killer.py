"""Sends this process SIGKILL at a chosen moment, and first prints what it was doing then.

A moment lies just before or after something that lasts: a write to the database, a request to the
server, a write to the store, a sync, or an effect. A delay moves the kill to anywhere between them.
"""

import functools
import os
import random
import signal
import sys
import threading
import traceback

# The first of these to be on a thread's stack names the phase.
PHASES = {
    "database": ("migrate_database", "_initialize_database"),
    "publishing": ("step_runs.py",),
    "pausing": ("_pause",),
    "finishing": ("_finish",),
    "memory": ("memory.py",),
    "checkpoint": ("act", "calls.py"),
}
if os.environ.get("DISABLE_DATABASE_MIGRATION"):  # it is there already, and is only being opened
    del PHASES["database"]

_watchers = []
_otherwise = None


def phase_of(*frames):
    stacks = [frame.f_code for top in frames for frame, _ in traceback.walk_stack(top)]
    names = {name for code in stacks for name in (code.co_name, code.co_filename.rpartition("/")[2])}
    return next((phase for phase, signs in PHASES.items() if names.intersection(signs)), _otherwise)


def die(*frames):
    os.write(1, f"\nkilled in {phase_of(*frames or sys._current_frames().values())}\n".encode())
    os.kill(os.getpid(), signal.SIGKILL)


def die_in(seconds):
    timer = threading.Timer(seconds, die)
    timer.daemon = True
    timer.start()


def enter(phase):
    """Name what this process does from now on, when it is in none of the other phases."""
    global _otherwise
    _otherwise = phase


def moment(what=""):
    for watcher in _watchers:
        watcher(what)


def aim(phase, chance, delay, seed):
    """Each moment of that phase is the last with this chance."""
    dice = random.Random(seed)

    def watcher(what):
        if phase_of(sys._getframe()) == phase and dice.random() < chance:
            _watchers.clear()
            die_in(delay) if delay else die(sys._getframe())

    _report_moments()
    _watchers.append(watcher)


def die_before(statements):
    """Wait for statements that begin so, in turn, and die before the database gets the last."""

    def watcher(what):
        if what.startswith(statements[0]):
            del statements[0]
            if not statements:
                die(sys._getframe())

    _report_moments()
    _watchers.append(watcher)


@functools.cache
def _report_moments():
    from sqlalchemy import Engine, event

    from kitaru_zenml.backend.stores.storage import StoreFiles

    @event.listens_for(Engine, "before_cursor_execute")
    def executing(connection, cursor, statement, *_):
        if not statement.startswith(("SELECT", "PRAGMA")):
            moment(statement.strip())

    sys.addaudithook(lambda name, _: name == "http.client.send" and moment())
    StoreFiles.write = _between_moments(StoreFiles.write)
    for name in {"fsync", "fdatasync"} & set(dir(os)):
        setattr(os, name, _between_moments(getattr(os, name)))


def _between_moments(function):
    @functools.wraps(function)
    def watched(*args, **kwargs):
        moment()
        result = function(*args, **kwargs)
        moment()
        return result

    return watched
