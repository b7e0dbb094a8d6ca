"""Lets flows on different event loops share one model.

A connection belongs to the loop that opened it, and each async flow and submitted checkpoint has a loop of
its own. From any other, the request is sent and paid for, and reading the answer fails.
"""

from __future__ import annotations

import asyncio
import copy
import threading
from typing import Any

from pydantic_ai.models import Model
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.wrapper import WrapperModel

# From a model to its HTTP client: for OpenAI's and Anthropic's SDKs and their like, and for Google's.
_CLIENT_PATHS = (("client", "_client"), ("client", "_api_client", "_async_httpx_client"))
_lock = threading.Lock()


def keep_apart(model: Model) -> None:
    """Give the model's HTTP client a pool for each loop. A client of another make is left as it is."""
    if isinstance(model, WrapperModel):
        keep_apart(model.wrapped)
    elif isinstance(model, FallbackModel):
        for member in model.models:
            keep_apart(member)
    else:
        for path in _CLIENT_PATHS:
            client: Any = model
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
