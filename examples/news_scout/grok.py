"""The `search_twitter` tool, which has xAI's Grok search X."""

import os
from collections.abc import Callable, Coroutine
from typing import Any

import httpx2
from pydantic import BaseModel, ValidationError

RESPONSES = "https://api.x.ai/v1/responses"
MAX_SECONDS = 120


class Content(BaseModel):
    text: str = ""


class Item(BaseModel):
    type: str
    content: list[Content] | None = None


class Answer(BaseModel):
    output: list[Item]

    def text(self) -> str:
        messages = [item for item in self.output if item.type == "message"]
        return "\n".join(part.text for message in messages for part in message.content or ())


def twitter_tool(model: str) -> Callable[[str], Coroutine[Any, Any, str]]:
    async def search_twitter(query: str) -> str:
        """Find out what people on X (Twitter) say about a story.

        Args:
            query: The story or topic.
        """
        key = os.environ.get("XAI_API_KEY", "").strip()
        if not key:
            return "X was not searched: XAI_API_KEY is no longer set."
        request = {
            "model": model,
            "input": f"Sum up the last days' posts on X about this, and link to the main ones: {query}",
            "tools": [{"type": "x_search"}],
        }
        try:
            async with httpx2.AsyncClient(timeout=MAX_SECONDS) as client:
                reply = await client.post(RESPONSES, json=request, headers={"Authorization": f"Bearer {key}"})
            return Answer.model_validate_json(reply.raise_for_status().content).text() or "Nothing found."
        except httpx2.HTTPStatusError as error:
            return f"X was not searched: xAI answered with status {error.response.status_code}."
        except (httpx2.HTTPError, ValidationError) as error:
            return f"X was not searched: the request to xAI failed ({type(error).__name__})."

    return search_twitter
