"""A stand-in for the model, for `--offline`.

It keeps no state and picks each reply from the conversation, so it can go on in another process.
"""

import re
from itertools import islice, product

from pydantic_ai.messages import (
    ModelMessage,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models.function import AgentInfo, FunctionModel

ANGLES = ("", " research", " funding", " policy", " safety", " standards")
SEARCHES = 6
REPORTED = 5


def scripted_model() -> FunctionModel:
    return FunctionModel(_reply, model_name="scripted")


def _reply(messages: list[ModelMessage], _: AgentInfo) -> ModelResponse:
    """Three rounds of three turns: search twice, read three articles, read two more. Then report."""
    parts = [part for message in messages for part in message.parts]
    prompt = next(str(part.content) for part in parts if isinstance(part, UserPromptPart))
    results = [part for part in parts if isinstance(part, ToolReturnPart)]
    searches = [str(part.content) for part in results if part.tool_name == "search_news"]
    articles = [str(part.content) for part in results if part.tool_name == "investigate"]
    links = re.findall(r"https://\S+$", "\n".join(searches[-2:]), re.MULTILINE)
    queries = _queries(prompt)[len(searches) :][:2]

    turn = sum(isinstance(message, ModelResponse) for message in messages)
    calls = [
        [ToolCallPart("search_news", {"query": query}) for query in queries],
        [ToolCallPart("investigate", {"url": url}) for url in links[:3]],
        [ToolCallPart("investigate", {"url": url}) for url in links[3:5]],
    ][turn % 3]
    return ModelResponse(calls) if calls else ModelResponse([TextPart(_report(articles))])


def _queries(prompt: str) -> list[str]:
    interests = re.findall(r"^- (.+)$", prompt, re.MULTILINE)
    return [interest + angle for angle, interest in islice(product(ANGLES, interests), SEARCHES)]


def _report(articles: list[str]) -> str:
    found = re.findall(r"^(.+)\n(.+)\n(.+)\nSources: (\d+)$", "\n".join(articles), re.MULTILINE)
    best = sorted(found, key=lambda article: -int(article[-1]))[:REPORTED]
    entries = [
        f"{2 * int(sources)}/10  {title}\n      {text}\n      {url}" for title, text, url, sources in best
    ]
    heading = f"Offline report: a scripted model scored {len(found)} invented samples. None of it is news."
    return "\n\n".join([heading, *entries])
