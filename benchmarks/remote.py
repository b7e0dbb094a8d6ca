"""Compares a checkpoint with a native ZenML step when the ZenML server and S3 are some way off."""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.__main__ import PEERS, Round, Target, compare
from benchmarks.processes import run_module
from tests.remote.services.proxy import slow_proxy
from tests.remote.services.s3 import s3_server
from tests.remote.services.server import zenml_server

DELAY = 0.020
WORKLOAD = "1kb"
TARGETS = [Target("median wait", "ZenML steps", 0.1), Target("mean wait", "ZenML steps", 0.1)]


@contextmanager
def distant_stack() -> Iterator[dict[str, str]]:
    """Gives the variables that put a process on it."""
    with (
        tempfile.TemporaryDirectory() as folder,
        zenml_server(Path(folder)) as server,
        s3_server(Path(folder)) as s3,
        slow_proxy(server.url, DELAY) as far_server,
        slow_proxy(s3.url, DELAY) as far_s3,
    ):
        store = s3.store("benchmark", far_s3.url)
        stack = server.register_stack("distant", orchestrator=("local", {}), artifact_store=store)
        far = {"ZENML_STORE_URL": far_server.url, "AWS_ENDPOINT_URL": far_s3.url}
        yield server.env | s3.env | far | {"ZENML_ACTIVE_STACK_ID": stack}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.remote", description=__doc__)
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be 1 or more")
    print(f"{DELAY * 1000:.0f} ms added to each request, rounds: {options.rounds}", flush=True)
    rounds: dict[str, list[Round]] = {"Kitaru": [], "ZenML steps": []}
    with distant_stack() as variables:
        for number in range(1, options.rounds + 1):
            for peer, own in rounds.items():
                print(f"  round {number}: {peer}", file=sys.stderr)
                own.append(run_module(f"benchmarks.peers.{PEERS[peer]}", WORKLOAD, None, **variables))
    if not compare(TARGETS, rounds):
        sys.exit("A target was missed.")


if __name__ == "__main__":
    main()
