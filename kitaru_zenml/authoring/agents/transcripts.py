"""`granular_checkpoints=False`: one checkpoint holds the outcomes of all the calls of a run.

The agent still runs as flow code, so it can stream, and its result needs no storing. A gate cannot be inside
a checkpoint, so an approval ends one transcript and the next call begins another.
"""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from kitaru_zenml.authoring.agents.units import Extras, Outcome, Places, Unit
from kitaru_zenml.engine import scopes
from kitaru_zenml.engine.calls import cannot_store
from kitaru_zenml.engine.divergence import show_call
from kitaru_zenml.engine.scopes import Scope
from kitaru_zenml.engine.values import Unstorable


class Transcript:
    """A checkpoint that stays open while the agent works."""

    def __init__(self, places: Places, whole: Unit, restore: Callable[[Extras], None]) -> None:
        loop = asyncio.get_running_loop()
        self._places, self._restore = places, restore
        self._call = places.claim(whole)
        self._execution = self._call.execution
        # In the order of finishing, which is the order in which their changes must be put back.
        self._lines: list[dict[str, Any]] = []
        self._restored = 0
        self._counts: Counter[str] = Counter()
        self._positions: dict[str, int] = {}
        self._opened: asyncio.Future[Places] = loop.create_future()
        self._closed: asyncio.Future[dict[str, Any]] = loop.create_future()
        self._task = asyncio.Task(self._call.run_async(self._stay_open))  # no branch of the flow

    async def record(self, unit: Unit) -> Outcome | None:
        """None if the recorded run was interrupted before this call, which then needs a new transcript."""
        identity = f"{unit.key}/{unit.label}/{unit.arguments.fingerprint}"
        self._counts[identity] += 1
        identity += f"#{self._counts[identity]}"
        await self._started()
        if self._opened.done():
            return await self._run(unit, identity, self._opened.result().at(identity))
        return self._replay(unit, identity)

    async def close(self, error: BaseException | None = None) -> None:
        if not self._closed.done():
            if isinstance(error, Exception) and self._opened.done():
                self._closed.set_exception(error)
            else:
                self._closed.set_result({"calls": self._lines, "interrupted": error is not None})
        await asyncio.wait([self._task])
        if (failure := self._task.exception()) and error is None:
            raise failure
        self._places.saw(self._call)

    async def _stay_open(self) -> dict[str, Any]:
        self._opened.set_result(Places(scopes.required("An agent")))
        return await self._closed

    async def _started(self) -> None:
        either: list[asyncio.Future[Any]] = [self._opened, self._task]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)

    def _replay(self, unit: Unit, identity: str) -> Outcome | None:
        recorded = self._task.result()
        lines = recorded["calls"]
        self._positions = self._positions or {line["call"]: index for index, line in enumerate(lines)}
        if identity not in self._positions and self._execution.is_masked:
            alike = (call for call in self._positions if call.startswith(f"{unit.key}/{unit.label}/"))
            identity = next(alike, identity)
        if identity not in self._positions:
            if recorded["interrupted"]:
                return None
            self._execution.diverge(self._call.entry, show_call(unit.label, unit.arguments.summary))
        position = self._positions[identity]
        for line in lines[self._restored : position + 1]:
            self._restore(line.get("extras", {}))
        self._restored = max(self._restored, position + 1)
        line = lines[position]
        if "error" in line:
            raise self._execution.decode(self._call.entry, line["error"].encode())
        return Outcome(line["result"], line["extras"])

    async def _run(self, unit: Unit, identity: str, scope: Scope) -> Outcome:
        codec = self._execution.codec
        try:
            outcome = await self._attempts(unit, scope)
            try:
                data, value = codec.freeze(outcome.value)
            except Unstorable as refusal:
                raise cannot_store(f"The result of {unit.label}", "result", refusal) from None
        except Exception as error:
            # The agent may deal with it and go on.
            self._lines.append({"call": identity, "error": codec.encode_error(error).decode()})
            raise
        self._lines.append({"call": identity, "result": codec.decode(data), "extras": dict(outcome.extras)})
        return Outcome(value, outcome.extras)

    async def _attempts(self, unit: Unit, scope: Scope) -> Outcome:
        policy, failures = unit.settings.policy, 0
        while True:
            self._execution.admit(scope, claimed=True)
            # Each attempt finds the children that the one before it finished.
            token = scopes.active.set(replace(scope, counts={}))
            try:
                return await unit.body()
            except Exception as error:
                failures += 1
                if failures > policy.retries or not policy.is_retryable(error):
                    raise
            finally:
                scopes.active.reset(token)
            if self._execution.skip:
                self._execution.skip(policy.backoff(failures))
            else:
                await asyncio.sleep(policy.backoff(failures))
