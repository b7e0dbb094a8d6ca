"""The chaos run with a ZenML server and the journal in S3."""

import pytest

from ..chaos.storm import Storm
from ..conftest import ForkServer


@pytest.fixture
def forks_with_s3(connected):
    """Importing S3's client would take most of each process's life."""
    connected.fork_server = server = ForkServer("s3fs", "zenml.zen_stores.rest_zen_store")
    yield
    for process in connected.processes:
        process.kill()
    server.process.communicate()


@pytest.mark.timeout(0)  # each process has a limit of its own
def test_random_kills_lose_and_repeat_nothing(
    connected, forks_with_s3, use_stack, pytestconfig, record_property
):
    connected.cli("init")  # registers the flavor
    use_stack(step_operator=("kitaru", {}))
    storm = Storm(connected, pytestconfig.getoption("seed"), lease=3)
    storm.rage(pytestconfig.getoption("kills") or 2)
    record_property("chaos", {"stack": "server and S3"} | storm.figures())
