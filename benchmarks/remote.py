"""Compares a checkpoint with a native ZenML step when the ZenML server and S3 are some way off."""

import statistics
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.peers import KITARU, ZENML
from benchmarks.rows import waits_of, wholes
from benchmarks.trials import Trials
from benchmarks.verdicts import Verdict, conclude, number, parser_of
from benchmarks.workloads import Workload
from tests.remote.services.proxy import slow_proxy
from tests.remote.services.s3 import s3_server
from tests.remote.services.server import zenml_server

DELAY = 0.020
WORKLOAD = Workload(100)
TARGET = 0.1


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


def verdicts(rounds: int, scratch: str | None) -> Iterator[Verdict]:
    # Both use this environment, which has the libraries for S3.
    with (
        distant_stack() as variables,
        Trials(lambda _: Path(sys.executable), rounds, scratch, **variables) as on,
    ):
        found = on.long_runs(WORKLOAD, (KITARU, ZENML))
    for name, seconds in wholes(found).items():
        print(f"{name}: whole run {number(seconds)} s")
    for summary in (statistics.median, statistics.mean):
        ours, theirs = (1000 * summary(waits_of(own)) for own in found.values())
        what = f"{summary.__name__} wait, {number(ours)} ms over {number(theirs)} ms"
        yield Verdict(what, ours / theirs, TARGET)


if __name__ == "__main__":
    options = parser_of("benchmarks.remote", __doc__, rounds=1).parse_args()
    print(f"{DELAY * 1000:.0f} ms added to each request", flush=True)
    conclude(verdicts(options.rounds, options.scratch))
