"""What holds for any provider's HTTP client: which errors pass, and which loop owns a connection.

Each async flow and submitted checkpoint has an event loop of its own. On a connection that another loop
opened, the request is sent and paid for, and reading the answer fails.
"""

from __future__ import annotations

import asyncio
import copy
import threading
import warnings
from collections.abc import Coroutine
from typing import Any

# The client errors that pass by themselves: a timeout, a conflict and a rate limit.
_PASSING = (408, 409, 429)
_lock = threading.Lock()


def may_pass(status: int) -> bool:
    """Whether a request that was answered with this HTTP status is worth another attempt."""
    return not 400 <= status < 500 or status in _PASSING


def run_on_threads_loop(run: Coroutine[Any, Any, Any]) -> Any:
    """As `run_sync` does. A model's connections outlive the run, and belong to the loop that made them."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        try:
            loop = asyncio.get_event_loop()
        except RuntimeError:
            loop = None
    if loop is None or loop.is_closed():
        asyncio.set_event_loop(loop := asyncio.new_event_loop())
    return loop.run_until_complete(run)


def pool_by_loop(owner: Any, *path: str) -> None:
    """Give the HTTP client at these attributes a pool for each loop. One of another make is left as it is."""
    client = owner
    for name in path:
        client = getattr(client, name, None)
    for transport in (getattr(client, "_transport", None), *getattr(client, "_mounts", {}).values()):
        pool = getattr(transport, "_pool", None)
        if transport and hasattr(pool, "_connections") and hasattr(pool, "_requests"):
            transport._pool = _Pools(pool)


class _Pools:
    """Stands in for httpcore's pool, with copies of it that keep its proxy, certificates and limits."""

    def __init__(self, template: Any) -> None:
        self._template = template
        self._pools: dict[asyncio.AbstractEventLoop, Any] = {}

    async def handle_async_request(self, request: Any) -> Any:
        return await self._own().handle_async_request(request)

    async def aclose(self) -> None:
        await self._own().aclose()

    async def __aenter__(self) -> _Pools:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()

    def _own(self) -> Any:
        loop = asyncio.get_running_loop()
        with _lock:
            if loop not in self._pools:
                pool = copy.copy(self._template)
                pool._connections, pool._requests = [], []
                # `run_sync` never closes a thread's loop, so one that stands still is taken for gone.
                running = {other: kept for other, kept in self._pools.items() if other.is_running()}
                self._pools = {**running, loop: pool}
            return self._pools[loop]
