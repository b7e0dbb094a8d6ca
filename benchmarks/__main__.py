"""Runs each peer in a process of its own, in turns, and compares Kitaru with them."""

import argparse
import os
import platform
import statistics
import sys
from typing import Any, NamedTuple

from benchmarks.processes import run_module
from benchmarks.workloads import WORKLOADS

PEERS = {"Kitaru": "kitaru_flow", "LangGraph": "langgraph_sqlite", "ZenML steps": "zenml_steps"}

Round = dict[str, Any]


class Target(NamedTuple):
    """Kitaru's figure, divided by the peer's, must not exceed the ratio."""

    figure: str
    peer: str
    ratio: float


TARGETS = {
    "1kb": [
        Target("median wait", "LangGraph", 0.5),
        Target("mean wait", "LangGraph", 0.5),
        Target("whole run", "ZenML steps", 0.3),
    ]
}


def figures(rounds: list[Round]) -> dict[str, float]:
    waits = [wait for one in rounds for wait in one["waits"]]
    return {
        "median wait": statistics.median(waits),
        "mean wait": statistics.mean(waits),
        "whole run": statistics.median(one["whole"] for one in rounds),
    }


def compare(targets: list[Target], rounds: dict[str, list[Round]]) -> bool:
    """Print the figures, and give whether every target was met."""
    found = {peer: figures(own) for peer, own in rounds.items()}
    print(f"\n{'ms':<12}" + "".join(f"{figure:>13}" for figure in found["Kitaru"]))
    for peer, own in found.items():
        print(f"{peer:<12}" + "".join(f"{seconds * 1000:>13.2f}" for seconds in own.values()))
    print("", *(f"{peer}: {own[0]['setup']}" for peer, own in rounds.items()), "", sep="\n")
    all_met = True
    for figure, peer, limit in targets:
        ratio = found["Kitaru"][figure] / found[peer][figure]
        pairs = zip(rounds["Kitaru"], rounds[peer], strict=True)
        each = [figures([ours])[figure] / figures([theirs])[figure] for ours, theirs in pairs]
        all_met &= ratio <= limit
        print(
            f"{figure}, Kitaru / {peer}: {ratio:.2f} (rounds {min(each):.2f} to {max(each):.2f}), "
            f"target at most {limit}: {'met' if ratio <= limit else 'MISSED'}"
        )
    return all_met


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--workload", choices=WORKLOADS, action="append", help="default: all")
    parser.add_argument("--scratch", help="a folder on the disk to measure (default: the temporary folder)")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be 1 or more")
    print(f"Python {platform.python_version()}, {platform.platform()}, {os.cpu_count()} cores")
    all_met = True
    for workload in options.workload or WORKLOADS:
        print(f"{workload}: {WORKLOADS[workload]}, rounds: {options.rounds}", flush=True)
        rounds: dict[str, list[Round]] = {peer: [] for peer in PEERS}
        for number in range(1, options.rounds + 1):
            for peer in PEERS:
                print(f"  round {number}: {peer}", file=sys.stderr)
                rounds[peer].append(run_module(f"benchmarks.peers.{PEERS[peer]}", workload, options.scratch))
        all_met &= compare(TARGETS.get(workload, []), rounds)
    if not all_met:
        sys.exit("A target was missed.")


if __name__ == "__main__":
    main()
