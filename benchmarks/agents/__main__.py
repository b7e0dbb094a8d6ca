"""Compares each adapter with its bare framework, in a process of its own."""

import statistics
from collections.abc import Iterator

from benchmarks.agents.trials import CALL_SECONDS, CALLS, TURNS
from benchmarks.processes import run_module
from benchmarks.verdicts import Verdict, conclude, parser_of

ADAPTERS = {
    "LangGraph": "langgraph_agent",
    "OpenAI Agents": "openai_agents_agent",
    "PydanticAI": "pydantic_ai_agent",
}


def compare(adapter: str, rounds: int, scratch: str | None) -> Iterator[Verdict]:
    found = run_module(f"benchmarks.agents.{ADAPTERS[adapter]}", str(rounds), scratch)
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
    yield Verdict(f"{adapter}, whole run, % longer", 100 * (durable["whole"] / bare["whole"] - 1), 10)
    yield Verdict(f"{adapter}, added to a call, ms", 1000 * (durable["gap"] - bare["gap"]), 2)
    yield Verdict(f"{adapter}, bytes a turn, {TURNS[1]} turns / {TURNS[0]}", many / few, 1.1)


def main() -> None:
    parser = parser_of("benchmarks.agents", __doc__, rounds=3)
    parser.add_argument("--adapter", choices=ADAPTERS, action="append", help="default: all")
    options = parser.parse_args()
    adapters = options.adapter or ADAPTERS
    conclude(verdict for adapter in adapters for verdict in compare(adapter, options.rounds, options.scratch))


if __name__ == "__main__":
    main()
