"""An agent from `create_agent`, with and without `KitaruGraphRunner`."""

import asyncio
from collections.abc import Callable
from typing import Any

from kitaru.adapters.langgraph import KitaruGraphRunner
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import StructuredTool

from benchmarks.agents.trials import Work, measure


class Model(BaseChatModel):
    work: Any

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Any, **options: Any) -> "Model":
        return self

    def _generate(self, messages: list[BaseMessage], stop: Any = None, **options: Any) -> ChatResult:
        raise NotImplementedError

    async def _agenerate(self, messages: list[BaseMessage], stop: Any = None, **options: Any) -> ChatResult:
        numbers = await self.work.request(len(messages) // 2)
        message = AIMessage(
            "" if numbers else "done",
            tool_calls=[
                {"name": "fetch", "args": {"number": number}, "id": f"call{number}"} for number in numbers
            ],
            usage_metadata={"input_tokens": 1000, "output_tokens": 50, "total_tokens": 1050},
            response_metadata={"model_name": "gpt-4o", "model_provider": "openai"},
        )
        return ChatResult(generations=[ChatGeneration(message=message)])


def build(work: Work, durable: bool) -> Callable[[], object]:
    offered = [work.fetch, *work.spare]
    tools = [StructuredTool.from_function(coroutine=tool, description="Fetch a page.") for tool in offered]
    agent = create_agent(Model(work=work), tools, name="bench")
    runner = KitaruGraphRunner(agent) if durable else agent
    return lambda: asyncio.run(runner.ainvoke({"messages": [("user", "go")]}))["messages"][-1].content


if __name__ == "__main__":
    measure(build)
