"""A PydanticAI agent, with and without `KitaruAgent`."""

from collections.abc import Callable

from kitaru.adapters.pydantic_ai import KitaruAgent
from pydantic_ai import Agent, ModelMessage, ModelResponse, RequestUsage, TextPart, ToolCallPart, UsageLimits
from pydantic_ai.models.function import AgentInfo, FunctionModel

from benchmarks.agents.trials import Work, measure


def build(work: Work, durable: bool) -> Callable[[], object]:
    async def respond(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
        numbers = await work.request(len(messages) // 2)
        parts = [ToolCallPart("fetch", {"number": number}) for number in numbers] or [TextPart("done")]
        usage = RequestUsage(input_tokens=1000, output_tokens=50)
        return ModelResponse(parts, usage=usage, provider_name="openai")

    agent = Agent(FunctionModel(respond, model_name="gpt-4o"), name="bench", tools=[work.fetch, *work.spare])
    runner = KitaruAgent(agent) if durable else agent
    return lambda: runner.run_sync("go", usage_limits=UsageLimits(request_limit=None)).output


if __name__ == "__main__":
    measure(build)
