"""An agent of the OpenAI Agents SDK, with and without `KitaruRunner`."""

import json
from collections.abc import Callable
from typing import Any

from agents import Agent, Model, ModelResponse, Runner, Usage, function_tool, set_tracing_disabled
from agents.testing import assistant_message, function_call
from kitaru.adapters.openai_agents import KitaruRunner

from benchmarks.agents.trials import Work, measure


class OpenAIStandIn(Model):
    """Named so that its requests are priced. The SDK's scripted model copies every conversation."""

    model = "gpt-4o"

    def __init__(self, work: Work) -> None:
        self._work, self._turn = work, 0

    async def get_response(self, *args: Any, **kwargs: Any) -> ModelResponse:
        numbers = await self._work.request(self._turn)
        self._turn += 1
        calls = [function_call("fetch", json.dumps({"number": n}), call_id=f"call_{n}") for n in numbers]
        usage = Usage(requests=1, input_tokens=1000, output_tokens=50, total_tokens=1050)
        return ModelResponse(calls or [assistant_message("done")], usage, None)

    def stream_response(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError


def build(work: Work, durable: bool) -> Callable[[], object]:
    agent = Agent("bench", model=OpenAIStandIn(work), tools=[*map(function_tool, [work.fetch, *work.spare])])
    if durable:
        runner = KitaruRunner(agent)
        return lambda: runner.run_sync("go", max_turns=None).final_output
    return lambda: Runner.run_sync(agent, "go", max_turns=None).final_output


if __name__ == "__main__":
    set_tracing_disabled(True)
    measure(build)
