"""Compares each adapter with its bare framework, in a process of its own."""

import argparse
import statistics
import sys
from typing import Any

from benchmarks.agents.trials import CALL_SECONDS, CALLS, TURNS
from benchmarks.processes import run_module

ADAPTERS = {
    "LangGraph": "langgraph_agent",
    "OpenAI Agents": "openai_agents_agent",
    "PydanticAI": "pydantic_ai_agent",
}


def compare(adapter: str, found: dict[str, Any]) -> bool:
    """Print the figures, and give whether every target was met."""
    bare, durable = (
        {figure: statistics.median(one[figure] for one in found[name]) for figure in ("whole", "gap")}
        for name in ("bare", "durable")
    )
    few, many = (size / turns for size, turns in zip(found["stored"], TURNS, strict=True))
    print(f"\n{adapter}: {CALLS} calls of {CALL_SECONDS * 1000:.0f} ms")
    for name, own in (("bare", bare), ("durable", durable)):
        print(f"  {name}: {own['whole']:.2f} s, median {own['gap'] * 1000:.2f} ms between calls")
    for turns, size in zip(TURNS, found["stored"], strict=True):
        print(f"  stored by {turns} turns: {size:,} bytes")
    targets = [
        ("whole run, % longer", 100 * (durable["whole"] / bare["whole"] - 1), 10),
        ("added to a call, ms", 1000 * (durable["gap"] - bare["gap"]), 2),
        (f"bytes a turn, {TURNS[1]} turns / {TURNS[0]}", many / few, 1.1),
    ]
    for what, figure, limit in targets:
        print(f"  {what}: {figure:.2f}, target at most {limit}: {'met' if figure <= limit else 'MISSED'}")
    return all(figure <= limit for _, figure, limit in targets)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.agents", description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--adapter", choices=ADAPTERS, action="append", help="default: all")
    parser.add_argument("--scratch", help="a folder on the disk to measure (default: the temporary folder)")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be 1 or more")
    all_met = True
    for adapter in options.adapter or ADAPTERS:
        module = f"benchmarks.agents.{ADAPTERS[adapter]}"
        all_met &= compare(adapter, run_module(module, str(options.rounds), options.scratch))
    if not all_met:
        sys.exit("A target was missed.")


if __name__ == "__main__":
    main()
