"""An agent's work, described with no framework."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from world import effect, flag, hold

# The bare framework runs first, for comparison, and meets none of the mishaps.
is_bare = False


def happen(name):
    """Note an effect. The test may hold the process just before it."""
    if not is_bare and flag(f"stop before {name}"):
        hold(name)
    return effect(name)


@dataclass
class Scenario:
    # For each turn, the (tool, arguments) that the model calls. After them it says what they returned.
    turns: list
    tools: list = field(default_factory=list)
    # The tools that need approval, and what the bare run answers.
    answers: dict = field(default_factory=dict)
    retries: int = 0
    # If given, the run is streamed.
    on_token: Callable | None = None
    # A script that serves more tools over stdio.
    mcp_server: str | None = None

    def reply(self, turn, results):
        happen(f"request {turn + 1}")
        return self.turns[turn] if turn < len(self.turns) else " ".join(results)

    async def tokens(self, text):
        for index, letter in enumerate(text):
            while index and not is_bare and not flag("rest of the tokens"):
                await asyncio.sleep(0.01)
            yield letter
