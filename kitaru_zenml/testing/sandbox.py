"""`kitaru.testing.run` and `Sandbox`: a whole execution, with its gates and timers, in memory."""

from __future__ import annotations

import contextvars
import inspect
import time
import uuid
from collections.abc import Coroutine, Mapping
from datetime import UTC, datetime
from typing import Any, ParamSpec, TypeVar, overload

from kitaru_zenml.authoring import options
from kitaru_zenml.authoring.flows import Flow, named_arguments
from kitaru_zenml.engine import scopes
from kitaru_zenml.engine.execution import Execution
from kitaru_zenml.engine.flows import Ending
from kitaru_zenml.engine.gates import PendingWait
from kitaru_zenml.engine.history import Entry
from kitaru_zenml.engine.host import Reply
from kitaru_zenml.engine.journal import MemoryJournal
from kitaru_zenml.engine.values import Codec, stop_if_importing
from kitaru_zenml.errors import KitaruLimitError, KitaruUsageError
from kitaru_zenml.runtime.launching.launch import Launch
from kitaru_zenml.runtime.launching.programs import Program
from kitaru_zenml.runtime.memories.memory_models import MemoryScope, ScopeType
from kitaru_zenml.runtime.steering import answer_rules
from kitaru_zenml.runtime.tracebacks import users_frames
from kitaru_zenml.runtime.workers import passes, threads
from kitaru_zenml.testing import determinism
from kitaru_zenml.testing.answers import PAUSE, TIMEOUT, Answers, Script
from kitaru_zenml.testing.clock import FakeClock
from kitaru_zenml.testing.isolation import StandIns, isolated
from kitaru_zenml.testing.memory import ScopeMemory, ShelvedMemory
from kitaru_zenml.testing.objects import MemoryObjects
from kitaru_zenml.testing.outcomes import Outcome
from kitaru_zenml.testing.runner import MemoryCache, Runner

P = ParamSpec("P")
T = TypeVar("T")

# A flow that waits in an endless loop would otherwise hang its test. A year of daily sleeps fits.
MAX_PAUSES = 400


class Sandbox:
    """Runs flows in memory. Its runs share a clock, the memory and the cache.

    Args:
        answers: For each run's gates: a dict by gate name, a list in the order of asking, or a function of
            the `PendingWait`. An answer may be `TIMEOUT` or `PAUSE`.
        now: When the clock starts. It moves only when a flow waits.
        secrets: What `kitaru.get_secret` finds: each secret's values, by its name.
        check_determinism: Replay the flow from the top for each call, and raise if it does otherwise.
    """

    def __init__(
        self,
        *,
        answers: Answers = (),
        now: datetime | None = None,
        secrets: Mapping[str, Mapping[str, str]] | None = None,
        check_determinism: bool = False,
    ) -> None:
        if not (
            now is None
            or (isinstance(now, datetime) and now.utcoffset() is not None and now.timestamp() >= 0)
        ):
            raise KitaruUsageError(f"now must be a datetime with a time zone, from 1970 on, not {now!r}.")
        if secrets and not (isinstance(secrets, Mapping) and all(map(_is_secret, secrets.values()))):
            raise KitaruUsageError('secrets must have the form {"name": {"KEY": "value"}}.')
        self.answers = Script.check(answers)
        self._check_determinism = check_determinism
        self._clock = FakeClock(now.timestamp() if now else int(time.time()))
        self._store = StandIns(self._clock, secrets)
        self._cache = MemoryCache()
        self._objects: dict[str, bytes] = {}

    @property
    def now(self) -> datetime:
        return datetime.fromtimestamp(self._clock(), UTC)

    def advance(self, duration: options.Duration) -> None:
        """Let time pass between two runs."""
        self._clock.skip(options.seconds(duration, "The duration"))

    def memory(self, scope: Flow[..., Any] | str, *, scope_type: ScopeType | None = None) -> ScopeMemory:
        """A flow's own memory, or that of a named scope, to fill before a run or to read after it."""
        if isinstance(scope, Flow):
            scope, scope_type = scope.program.name, "flow"
        return ScopeMemory(ShelvedMemory(self._store.shelves, MemoryScope.of(scope, scope_type)))

    @overload
    def run(
        self, flow: Flow[P, Coroutine[Any, Any, T]], /, *args: P.args, **kwargs: P.kwargs
    ) -> Outcome[T]: ...
    @overload
    def run(self, flow: Flow[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Outcome[T]: ...
    @users_frames
    def run(self, flow: Flow[..., Any], /, *args: Any, **kwargs: Any) -> Outcome[Any]:
        """Run the flow until it ends, or reaches a gate that has no answer. All arguments are the flow's."""
        stop_if_importing()
        scopes.mark_launcher()
        program = _require_flow(flow).program
        runner = self._start(program, named_arguments(flow, args, kwargs))
        return threads.outside_event_loop(
            lambda: contextvars.copy_context().run(self._execute, runner, program)
        )

    def _start(self, program: Program, arguments: dict[str, Any]) -> Runner:
        launch, journal = Launch.capture(program), MemoryJournal()
        codec = Codec(launch.finder(), MemoryObjects(self._objects, program.allow_pickle))
        with journal.own(create=True) as writer:
            writer.append(
                "start", {"launch": launch.fields()}, passes.store_arguments(program, arguments, codec)
            )
        return Runner(str(uuid.uuid4()), journal, codec, self._clock, self._cache, prepare=self._skip_waits)

    def _skip_waits(self, execution: Execution) -> None:
        execution.skip = self._clock.skip

    def _execute(self, runner: Runner, program: Program) -> Outcome[Any]:
        script = Script(Script.check(self.answers))
        self._store.flow_names[runner.exec_id] = program.name
        with isolated(self._store):
            ending = self._through_pauses(runner, program, script)
            if ending.error and not isinstance(ending.error, Exception):
                raise ending.error  # Ctrl-C, or the test runner's own signal
            if self._check_determinism:
                determinism.check(runner, program, ending)
        if ending.status != "failed":  # or this would hide the failure that kept the flow from asking
            script.require_all_used()
        outcome = self._store.outcomes[runner.exec_id] = Outcome(
            runner.exec_id, runner.history, runner.codec, ending
        )
        return outcome

    def _through_pauses(self, runner: Runner, program: Program, script: Script) -> Ending:
        ending, pauses = runner.work(program), 0
        while entry := ending.waiting:
            if (pauses := pauses + 1) > MAX_PAUSES:
                raise KitaruLimitError(
                    f"{program.name} has paused {MAX_PAUSES} times, the limit in memory, and is now at "
                    f"{entry.name}. Let its loop end sooner in the test."
                )
            if entry.kind == "timer":
                self._clock.skip_to(entry.details["until"])
            elif not self._close(runner, entry, script):
                break
            ending = runner.work(program)
            if entry.asked and ending.waiting and ending.waiting.key == entry.key:
                answer_rules.check_verdict(ending.waiting, entry.asked.seq)
        return ending

    def _close(self, runner: Runner, entry: Entry, script: Script) -> bool:
        """Gives False if the gate stays open."""
        assert entry.asked
        gate = PendingWait.of(entry)
        answer = script.answer(gate)
        if answer is PAUSE:
            return False
        if answer is not TIMEOUT:
            reply = Reply(answer_rules.as_answer(answer), at=self._clock())
            answer_rules.check_fit(gate, reply.value)
        elif gate.deadline:
            reply = Reply(expired=True)
            self._clock.skip_to(entry.asked.fields["deadline"])
        else:
            raise KitaruUsageError(
                f"The answer for gate {gate.name} is TIMEOUT, but the gate has no timeout."
            )
        runner.replies[entry.asked.fields["condition"]] = reply
        return True


@overload
def run(flow: Flow[..., Coroutine[Any, Any, T]], /, *args: Any, **kwargs: Any) -> Outcome[T]: ...
@overload
def run(flow: Flow[..., T], /, *args: Any, **kwargs: Any) -> Outcome[T]: ...
@users_frames
def run(flow: Flow[..., Any], /, *args: Any, **kwargs: Any) -> Outcome[Any]:
    """Run a flow in a new `Sandbox`, which gets the keywords that it takes and the flow does not name."""
    own = inspect.signature(_require_flow(flow).program.function).parameters
    names = inspect.signature(Sandbox).parameters
    chosen = {name: kwargs.pop(name) for name in names if name in kwargs and name not in own}
    return Sandbox(**chosen).run(flow, *args, **kwargs)


def _require_flow(flow: Flow[..., Any]) -> Flow[..., Any]:
    if not isinstance(flow, Flow):
        raise KitaruUsageError(
            f"kitaru.testing runs a @flow, not {flow!r:.80}. Call an agent or a checkpoint from a small flow."
        )
    return flow


def _is_secret(values: object) -> bool:
    return isinstance(values, Mapping) and all(isinstance(value, str) for value in values.values())
