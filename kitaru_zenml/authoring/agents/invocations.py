"""One run of an agent: its model requests, tool calls and approvals, as checkpoints and gates."""

from __future__ import annotations

import copy
import hashlib
import json
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, nullcontext
from dataclasses import replace
from typing import Any

from kitaru_zenml.authoring.agents.changes import Changes
from kitaru_zenml.authoring.agents.contexts import Contexts
from kitaru_zenml.authoring.agents.settings import CallSettings, Settings
from kitaru_zenml.authoring.agents.transcripts import Transcript
from kitaru_zenml.authoring.agents.units import Extras, Outcome, Places, Unit
from kitaru_zenml.engine import gates, scopes
from kitaru_zenml.engine.arguments import is_shortened
from kitaru_zenml.engine.calls import Call, Policy
from kitaru_zenml.engine.execution import Execution
from kitaru_zenml.engine.signals import Halted
from kitaru_zenml.engine.values import view
from kitaru_zenml.errors import (
    KitaruContextError,
    KitaruDivergenceError,
    KitaruSerializationError,
    KitaruUsageError,
)
from kitaru_zenml.runtime.launching import programs

_MAX_QUESTION = 2000
_MAX_NAME = 150
_NOT_IN_NAMES = re.compile(r"[^\w.-]+")


class Invocation:
    """Make it when the run is called, not when it starts: the order of calling is the flow's own."""

    def __init__(self, settings: Settings) -> None:
        if scopes.active.get() is None:
            raise KitaruContextError(
                f"Agent {settings.name} was asked to stream or iterate outside a flow. Your code between its "
                "steps could not be resumed, so put that code in a @flow. `run` and `run_sync` need none."
            )
        caller = scopes.required(f"Agent {settings.name}")
        self.settings = settings
        self.turn = 0
        self._name = as_name(settings.name)
        self._execution = caller.execution
        self._places = Places(caller.branch(f"agent {settings.name}"), caller)
        # A digest of the conversation so far, extended turn by turn.
        self._history = ""
        self._contexts = Contexts(self._execution)
        self._listings: dict[str, Any] = {}
        self._changes: Changes | None = None
        self._state_digest = ""
        self._transcript: Transcript | None = None
        self._transcripts = 0

    @property
    def is_replay(self) -> bool:
        return self._execution.history.is_replay

    @property
    def is_rehearsal(self) -> bool:
        return self._execution.is_rehearsal

    def share(self, state: Any) -> None:
        """Name the object that tools are given and may change."""
        if state is not None:
            self._changes = Changes(state, self._execution.codec.modules)
            self._state_digest = self._digest(self._changes.digestible())

    def hand_to(self, name: str) -> None:
        """Name the calls from here on after another agent, which takes the conversation over."""
        self.settings = copy.copy(self.settings)
        self.settings.name, self._name = name, as_name(name)

    def nested(self, name: str, call_id: str, *, granular: bool = False) -> Invocation:
        """A run inside this one that is flow code too, with turns of its own and the same shared state."""
        with self.around_tool(call_id):
            inner = Invocation(self.settings)
        inner.hand_to(name)
        inner.settings.granular |= granular
        inner._changes, inner._state_digest = self._changes, self._state_digest
        return inner

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Spans the run."""
        try:
            yield
        except BaseException as error:
            await self._close_transcript(error)
            raise
        await self._close_transcript()

    async def model_request(
        self,
        new: Any,
        send: Callable[[], Awaitable[Any]],
        *,
        earlier: Callable[[], Any],
        context: Mapping[str, Any],
        coerce: Callable[[Any], Any] = lambda value: value,
        may_retry: Callable[[], bool] = lambda: True,
    ) -> Any:
        """The response, as the JSON that `send` gives.

        Args:
            new: What the conversation has gained since the last response, without volatile fields.
            earlier: Gives the conversation before that, in the same form. Asked on the first turn alone.
            context: A JSON copy of all else that the model is sent, by part. It may change during a pause.
            coerce: Turns a replay's override into a response.
            may_retry: False once a stream has shown something, which cannot be taken back.
        """
        if not self.turn and (given := earlier()):
            self._history = self._digest(given)
        history = {"history": self._history} if self._history else {}
        arguments = self._execution.arguments({"messages": new, **history})

        async def body() -> Outcome:
            return Outcome(await send())

        base = self.settings.model
        policy = replace(
            base.policy,
            coerce=coerce,
            is_retryable=lambda error: may_retry() and base.policy.is_retryable(error),
        )
        label = f"{self._name}_model_request"
        settings = replace(base, policy=policy)
        digest, sent = self._contexts.record(context)
        # A long prompt is cut short in the call's own record. Later turns bring only what other calls hold.
        if not self.turn and is_shortened(view(arguments.summary)["messages"]):
            sent = {**sent, "prompt": self._execution.keep(new)}
        unit = Unit(f"turn {self.turn + 1}", label, arguments, digest, body, settings, sent=sent)
        response = (await self._record(unit, opens_with=unit)).value
        self.turn += 1
        exchange = arguments.fingerprint.encode() + self._execution.codec.encode(response)
        self._history = hashlib.sha256(exchange).hexdigest()[:32]
        return response

    async def tool_call(
        self,
        name: str,
        call_id: str,
        arguments: Mapping[str, Any],
        run: Callable[[], Awaitable[Outcome]],
        *,
        function: Callable[..., Any] | None = None,
        sees_state: bool = True,
        context: Any = None,
        suffix: str = "tool",
    ) -> Outcome:
        """`arguments` are as the model sent them. `function` gives the source, and an override's type."""
        base = self.settings.tool(name)
        if base is None:
            return await run()
        changes = self._changes if sees_state else None

        async def body() -> Outcome:
            if changes:
                changes.begin()
            outcome = await run()
            changed = changes and changes.take()
            return Outcome(outcome.value, {**outcome.extras, "changes": changed}) if changed else outcome

        def coerce(value: Any) -> Any:
            declared = programs.annotation(function, "return") if function else Any
            return programs.from_json(value, declared, f"The override for tool {name}")

        unit = Unit(
            self._key(call_id),
            f"{as_name(name)}_{suffix}",
            self._execution.arguments(arguments),
            self._digest([context, self._history, self._state_digest if sees_state else None]),
            body,
            replace(base, policy=replace(base.policy, coerce=coerce)),
            function,
        )
        with changes.watching() if changes else nullcontext():
            return await self._record(unit)

    async def operation(
        self,
        name: str,
        arguments: Mapping[str, Any],
        run: Callable[[], Awaitable[Any]],
        *,
        call_id: str | None = None,
        is_step: bool = False,
    ) -> Any:
        """Other work, such as listing tools. To add or drop it on resume is no divergence."""

        async def body() -> Outcome:
            return Outcome(await run())

        key, label = f"{self._key(call_id)} {name}", f"{self._name}_{as_name(name)}"
        unit = Unit(key, label, self._execution.arguments(arguments), self._state_digest, body, soft=True)
        if is_step:
            return (await self._record(unit)).value
        return (await self._places.record(replace(unit, kind="value"), self._restore)).value

    async def listing(self, name: str, ask: Callable[[], Awaitable[Any]]) -> Any:
        """What a server offers, as JSON. A resume asks it again, but a rehearsal starts no server."""
        execution, identifier = self._execution, self._places.at(f"turn {self.turn} {name}").path
        if not self.is_rehearsal:
            listed = await ask()
            if name not in self._listings or self._listings[name] != listed:
                execution.keep(listed, identifier)
            self._listings[name] = listed
        elif record := execution.history.contents.get(identifier):
            self._listings[name] = execution.codec.decode(execution.read(record))
        elif name not in self._listings:
            return await self.operation(name, {}, ask)  # new work, at which the rehearsal stops
        return self._listings[name]

    def constant(self, name: str, produce: Callable[[], Any]) -> Any:
        """A value that is made once for the run, such as its id."""
        scope, execution = self._places.at(name), self._execution
        entry = execution.claim(scope, "value", f"{self._name}.{name}", execution.arguments({}), soft=True)
        return Call(scope, entry).run(produce)

    async def approve(self, name: str, call_id: str, arguments: Mapping[str, Any], **details: Any) -> bool:
        """Pause until somebody allows or refuses the tool call. They are shown `details` too."""
        await self._close_transcript()
        scope = self._places.at(f"{self._key(call_id)} approval")
        if scope.call:
            raise KitaruContextError(
                f"Tool {name} needs approval, but agent {self.settings.name} runs inside checkpoint "
                f"{scope.call.name}, which cannot pause. Run the agent in the flow's body."
            )
        agent = details.pop("agent", self.settings.name)  # another, if the call is a nested agent's
        gate = approval(self._execution, agent, name, arguments, **details)
        return gates.wait(scope, gate) is True

    @contextmanager
    def around_tool(self, call_id: str) -> Iterator[None]:
        """Give the flow code around a tool call, such as a hook, a scope that timing cannot change."""
        token = scopes.active.set(self._places.at(f"{self._key(call_id)} code"))
        try:
            yield
        finally:
            scopes.active.reset(token)

    def _key(self, call_id: str | None) -> str:
        return f"turn {self.turn} call {call_id or '-'}"

    def _digest(self, value: Any) -> str:
        return self._execution.arguments({"value": value}).fingerprint

    async def _record(self, unit: Unit, opens_with: Unit | None = None) -> Outcome:
        if self.settings.granular:
            return await self._places.record(unit, self._restore)
        while True:
            transcript = self._transcript = self._transcript or self._open_transcript(unit, opens_with)
            if outcome := await transcript.record(unit):
                return outcome
            if self._transcript is transcript:
                await self._close_transcript()

    def _open_transcript(self, unit: Unit, request: Unit | None) -> Transcript:
        self._transcripts += 1
        whole = Unit(
            f"run {self._transcripts}",
            f"{self._name}_run",
            # Which of several tools comes first is a matter of timing.
            request.arguments if request else self._execution.arguments({"history": self._history}),
            self._digest([request and request.context, self._state_digest]),
            unit.body,
            CallSettings(Policy(coerce=_refuse_override), "llm_call"),
            sent=request.sent if request else None,
        )
        return Transcript(self._places, whole, self._restore)

    async def _close_transcript(self, error: BaseException | None = None) -> None:
        transcript, self._transcript = self._transcript, None
        if transcript:
            await transcript.close(error)

    def _restore(self, extras: Extras) -> None:
        if not (self._changes and "changes" in extras):
            return
        execution = self._execution
        try:
            self._changes.put_back(execution.codec.decode(extras["changes"].encode()))
        except KitaruSerializationError as error:
            message = f"Execution {execution.id} cannot go on: what a tool changed cannot be rebuilt. {error}"
            execution.stop(Halted(KitaruDivergenceError(message, execution.id)))


def approval(
    execution: Execution, agent: str, name: str, arguments: Mapping[str, Any], **details: Any
) -> gates.Gate:
    """The gate that asks whether an agent may make a tool call."""
    readable = view(execution.codec.argument(dict(arguments)).data)
    listed = ", ".join(f"{key}={json.dumps(item, ensure_ascii=False)}" for key, item in readable.items())
    if len(listed) > _MAX_QUESTION:
        listed = f"{listed[:_MAX_QUESTION]}… (the rest is in the gate's metadata)"
    return gates.Gate(
        name=f"approve_{as_name(name)}",
        question=f"Allow {agent} to call {name}({listed})?",
        schema={"type": "boolean"},
        metadata={"agent": agent, "tool": name, "arguments": readable, **details},
    )


def as_name(text: str) -> str:
    return _NOT_IN_NAMES.sub("_", text)[:_MAX_NAME]


def _refuse_override(value: Any) -> Any:
    raise KitaruUsageError("A whole run takes no override. Use granular_checkpoints=True to override a call.")
