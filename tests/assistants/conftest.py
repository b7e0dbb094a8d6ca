"""The MCP SDK's own client, on real `kitaru mcp` processes."""

import json
import os
import time
from contextlib import ExitStack

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from ..conftest import KITARU, Project, until


class Assistant:
    """Calls a tool by its name without `kitaru_`."""

    def __init__(self, portal, client):
        self._portal, self._client = portal, client

    @property
    def tools(self):
        listed = self._portal.call(self._client.list_tools).tools
        return {tool.name.removeprefix("kitaru_"): tool for tool in listed}

    def text(self, tool, is_error=False, /, **arguments):
        result = self._portal.call(self._client.call_tool, f"kitaru_{tool}", arguments)
        [content] = result.content
        assert result.is_error == is_error, content.text
        assert len(content.text.encode()) <= 20_000
        return content.text

    def reply(self, tool, /, **arguments):
        return json.loads(self.text(tool, **arguments))

    def __call__(self, tool, /, **arguments):
        reply = self.reply(tool, **arguments)
        return reply["item"] if "item" in reply else reply["items"]

    def error(self, tool, /, **arguments):
        return self.text(tool, True, **arguments)

    def settled(self, exec_id):
        def has_stopped():
            time.sleep(0.2)  # the worker needs the processor more
            return self("executions_get", exec_id=exec_id)["status"] != "running"

        until(has_stopped)
        return self("executions_get", exec_id=exec_id)


@pytest.fixture(scope="module")
def store(tmp_path_factory, fork_server):
    """A store of its own, since every secret in it is masked."""
    first = Project(tmp_path_factory.mktemp("assisted"), fork_server)
    folder = first.use_new_store()
    first.cli("status")
    return {"ZENML_CONFIG_PATH": str(folder), "DISABLE_DATABASE_MIGRATION": "true"}


@pytest.fixture
def project(project, store):
    project.env.update(store)
    return project


@pytest.fixture(scope="module")
def connect(store, tmp_path_factory):
    with ExitStack() as stack:
        portal = stack.enter_context(start_blocking_portal())

        def connect(*options, **variables):
            server = StdioServerParameters(
                command=KITARU,
                args=["mcp", *options],
                env=os.environ | store | variables,
                cwd=tmp_path_factory.mktemp("elsewhere"),
            )
            return Assistant(portal, stack.enter_context(portal.wrap_async_context_manager(Client(server))))

        yield connect
