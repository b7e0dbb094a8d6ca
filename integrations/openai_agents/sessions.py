"""A session whose reads are recorded, and whose writes happen once."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any
from weakref import WeakKeyDictionary

from agents import OpenAIConversationsSession, Session
from agents.memory.session import _call_session_method, _get_session_wrapper

from kitaru_zenml.authoring.agents.contexts import plain
from kitaru_zenml.engine import scopes
from kitaru_zenml.engine.execution import Execution

from . import conversations, recordings

# A replay leaves the store as its original left it, and keeps its own conversations here.
_drafts: WeakKeyDictionary[Execution, dict[str, list[Any]]] = WeakKeyDictionary()
_FORWARDED = ("session_id", "session_settings", "_ignore_ids_for_matching")


def recorded(session: Session | None) -> Any:
    return None if session is None else _RecordedSession(session)


class _RecordedSession:
    def __init__(self, wrapped: Session) -> None:
        self._wrapped = wrapped
        if hasattr(wrapped, "run_compaction"):
            self.run_compaction = self._compact

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """The SDK prepares items differently for the store at OpenAI, which it knows by class."""
        return type(self._wrapped)

    def __getattr__(self, name: str) -> Any:
        # No more than these, since the SDK would reach the store through its private methods.
        if name not in _FORWARDED:
            raise AttributeError(name)
        return getattr(self._wrapped, name)

    async def get_items(self, limit: int | None = None, *, wrapper: Any = None) -> Any:
        items = await self._record("read", lambda: self._call("get_items", wrapper, limit=limit))
        if (drafts := self._drafts()) is None:
            return items
        draft = drafts.setdefault(self.session_id, items)
        return draft[0 if limit is None else max(len(draft) - limit, 0) :]

    async def add_items(self, items: list[Any], *, wrapper: Any = None) -> None:
        if (drafts := self._drafts()) is not None:
            drafts.get(self.session_id, []).extend(items)
            return
        is_first_try = False

        async def begin() -> None:
            nonlocal is_first_try
            is_first_try = True

        async def write() -> None:
            # A worker may have died between the write and its record.
            if not is_first_try:
                last = await self._call("get_items", wrapper, limit=len(items))
                if conversations.spoken(last) == conversations.spoken(items):
                    return
            await self._call("add_items", wrapper, items)

        await self._record("writing", begin)
        await self._record("write", write)

    async def pop_item(self, *, wrapper: Any = None) -> Any:
        if (drafts := self._drafts()) is None:
            return await self._record("pop", lambda: self._call("pop_item", wrapper))
        return draft.pop() if (draft := drafts.get(self.session_id)) else None

    async def clear_session(self, *, wrapper: Any = None) -> None:
        if (drafts := self._drafts()) is None:
            await self._record("clear", lambda: self._call("clear_session", wrapper))
        else:
            drafts[self.session_id] = []

    async def _compact(self, args: Any = None) -> None:
        if self._drafts() is None:
            await self._record("compaction", lambda: self._call("run_compaction", None, args))

    def _drafts(self) -> dict[str, list[Any]] | None:
        recording = recordings.current.get()
        if not (recording and recording.invocation.is_replay):
            return None
        return _drafts.setdefault(scopes.required("A session").execution, {})

    async def _call(self, method: str, wrapper: Any, *args: Any, **kwargs: Any) -> Any:
        wrapper = _get_session_wrapper(self._wrapped, wrapper)
        return await _call_session_method(getattr(self._wrapped, method), *args, wrapper=wrapper, **kwargs)

    async def _record(self, name: str, run: Callable[[], Awaitable[Any]]) -> Any:
        session, recording = self._wrapped, recordings.current.get()
        if recording is None:
            return await run()

        async def body() -> Any:
            value = plain(await run())
            return [value, session._session_id if isinstance(session, OpenAIConversationsSession) else None]

        # OpenAI names a new conversation on first use, and a resume must go on with that one.
        value, conversation = await recording.aside.operation(f"session {name}", {}, body)
        if conversation:
            session.session_id = conversation
        return value
