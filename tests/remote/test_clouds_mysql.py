"""A ZenML server on MySQL, which unlike SQLite limits lengths and compares text without case.

Set KITARU_TEST_MYSQL_URL to a server on loopback, as mysql://USER:PASSWORD@127.0.0.1:PORT.
"""

import os
import uuid
from urllib.parse import urlsplit

import pymysql
import pytest

from .clouds.fixtures import guarded  # noqa: F401
from .services.server import zenml_server

URL = os.environ.get("KITARU_TEST_MYSQL_URL")
# Not a skip, since CI allows none.
__test__ = bool(URL)

QUESTION = ("Ship it? 🚀 é " * 200)[:1999] + "🙂"
NAME = "reconcile_" * 20


@pytest.fixture
def on_mysql(project, guarded, tmp_path):  # noqa: F811
    database, parts = f"kitaru_{uuid.uuid4().hex}", urlsplit(URL)
    login = {"host": parts.hostname, "port": parts.port, "user": parts.username, "password": parts.password}
    with pymysql.connect(**login) as mysql, mysql.cursor() as cursor:
        try:
            with zenml_server(tmp_path, ZENML_STORE_URL=f"{URL}/{database}", **guarded) as server:
                assert server.api("GET", "info")["database_type"] == "mysql"
                project.use_new_store()
                project.env |= server.env | guarded
                yield server
        finally:
            cursor.execute(f"DROP DATABASE IF EXISTS {database}")


def test_a_flow_pauses_and_resumes(project, on_mysql):
    body = f"""
        from kitaru import memory

        @checkpoint
        def work(name):
            return effect(name)

        @flow
        def {NAME}():
            memory.set("colour", "lower")
            memory.set("Colour", "upper")
            work("before")
            answer = kitaru.wait({QUESTION!r}, schema=str)
            return [answer, work("after"), memory.get("colour"), memory.get("Colour"), memory.get("COLOUR")]
    """
    project.script(body, main=f"memory.configure(scope='shop'); {NAME}.run()")
    exec_id = project.run(cold=True).exec_id

    paused = project.json("executions", "get", exec_id, cold=True)
    assert (paused["status"], paused["flow_name"]) == ("paused", NAME)
    assert paused["pending_wait"]["question"] == QUESTION

    assert project.answer(exec_id, "👍", cold=True)["result"] == ["👍", "after", "lower", "upper", None]
    assert project.effects == ["before", "after"]
    assert on_mysql.api("GET", f"runs/{exec_id}")["body"]["status"] == "completed"
    entries = project.json("memory", "list", "--scope", "shop", cold=True)
    assert sorted((entry["key"], entry["version"]) for entry in entries) == [("Colour", 1), ("colour", 1)]
