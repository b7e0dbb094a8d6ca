"""The stream that an agent reads while its model request is being recorded."""

from __future__ import annotations

from collections.abc import AsyncIterator
from dataclasses import replace
from datetime import datetime

from pydantic_ai import RequestUsage
from pydantic_ai.messages import FinalResultEvent, ModelResponse, ModelResponseStreamEvent
from pydantic_ai.models import StreamedResponse

from kitaru_zenml.authoring.agents import Relay


class LiveStream(StreamedResponse):
    """Follows the provider's stream, which may be ahead, and ends as the recorded response."""

    def __init__(
        self, source: StreamedResponse, relay: Relay[ModelResponseStreamEvent, ModelResponse]
    ) -> None:
        super().__init__(source.model_request_parameters)
        self._source = source
        self._relay = relay
        self._recorded: ModelResponse | None = None

    def __aiter__(self) -> AsyncIterator[ModelResponseStreamEvent]:
        # The base class would add the events that end parts and results, which the source has added.
        if self._event_iterator is None:
            self._event_iterator = self._get_event_iterator()
        return self._event_iterator

    async def _get_event_iterator(self) -> AsyncIterator[ModelResponseStreamEvent]:
        async for event in self._relay:
            self._parts_manager.apply_event(event)
            if isinstance(event, FinalResultEvent):
                self.final_result_event = event
            yield event
        self._recorded = self._relay.result()
        self.state, self._finished = self._recorded.state, True

    def get(self) -> ModelResponse:
        if self._recorded:
            return self._recorded
        state = "interrupted" if self.cancelled else "incomplete"
        return replace(self._source.get(), parts=self._parts_manager.get_parts(), state=state)  # type: ignore[arg-type]

    async def close_stream(self) -> None:
        if not self._relay.must_finish:
            await self._source.cancel()

    @property
    def usage(self) -> RequestUsage:
        return self._source.usage

    @property
    def model_name(self) -> str:
        return self._source.model_name

    @property
    def provider_name(self) -> str | None:
        return self._source.provider_name

    @property
    def provider_url(self) -> str | None:
        return self._source.provider_url

    @property
    def timestamp(self) -> datetime:
        return self._source.timestamp
