"""Where the calls of the running agent are recorded. The SDK passes its models nothing that would say."""

from __future__ import annotations

import copy
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from agents import RunContextWrapper
from agents.usage import _usage_delta, deserialize_usage, serialize_usage

from kitaru_zenml.authoring.agents import Invocation, Outcome

# None inside a recorded call: an agent that is run there is a part of that call.
current: ContextVar[Recording | None] = ContextVar("kitaru_recording", default=None)


class Recording:
    """The run of one agent and of those it hands off to. An agent that is used as a tool has its own."""

    def __init__(self, invocation: Invocation) -> None:
        self.invocation = invocation
        # Guardrails and the session race with the model, so its turns cannot tell their calls apart.
        self.aside = invocation.nested(invocation.settings.name, "aside", granular=True)
        self._nested: dict[tuple[int, str], Recording] = {}

    def nested(self, name: str, call_id: str) -> Recording:
        """The SDK calls the tool again after each approval inside it, and the recording goes on."""
        key = self.invocation.turn, call_id
        if key not in self._nested:
            self._nested[key] = Recording(self.invocation.nested(name, call_id))
        return self._nested[key]


@contextmanager
def using(recording: Recording | None) -> Iterator[None]:
    token = current.set(recording)
    try:
        yield
    finally:
        current.reset(token)


async def record_call(
    invocation: Invocation,
    name: str,
    call_id: str,
    arguments: Mapping[str, Any],
    ctx: RunContextWrapper[Any],
    run: Callable[[], Awaitable[Any]],
    **options: Any,
) -> Any:
    """Record the user's code, with what it leaves in `ctx`, which must be this call's alone."""
    shared = ctx.usage

    async def body() -> Outcome:
        # A copy of its own, so that what it adds can be told from what the calls beside it add.
        before, ctx.usage = copy.copy(shared), copy.copy(shared)
        entries = ctx.usage.request_usage_entries = list(shared.request_usage_entries)
        known = len(entries)
        try:
            with using(None):
                value = await run()
        finally:
            after, ctx.usage = ctx.usage, shared
        extras = {}
        if (after.requests, after.total_tokens) != (before.requests, before.total_tokens):
            added = _usage_delta(before, after)
            added.request_usage_entries = entries[known:]
            extras["usage"] = serialize_usage(added)
        if custom_data := getattr(ctx, "_custom_data", None):
            extras["custom_data"] = custom_data
        return Outcome(value, extras)

    with invocation.around_tool(call_id):
        outcome = await invocation.tool_call(name, call_id, arguments, body, **options)
    if "usage" in outcome.extras:
        shared.add(deserialize_usage(outcome.extras["usage"]))
    if "custom_data" in outcome.extras:
        vars(ctx)["_custom_data"] = outcome.extras["custom_data"]
    return outcome.value
