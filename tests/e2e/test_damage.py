"""Damaged and untrusted journals, through the commands that people use."""

import shutil
from pathlib import Path
from zlib import crc32

import pytest

SHOP = """
    import dataclasses
    effect("imported")

    @dataclasses.dataclass
    class Order:
        id: int

    class Refused(Exception):
        pass

    @checkpoint
    def order(id):
        print("ordering")
        return Order(id)

    @checkpoint
    def refuse(order):
        raise Refused(order)

    @flow
    def job(first):
        try:
            refuse(order(first.id))
        except Refused:
            kitaru.wait("Go on?", metadata={"order": first}) if flag("gate") else None
        hold("never") if flag("hang") else None
        return first
"""


def log_of(exec_id):
    from kitaru_zenml.backend.executions import runs

    return Path(runs.find(exec_id).journal.files.uri, "journal.log")


def rewritten(line, old, new):
    """With its checksum made right again."""
    body = line[9:-1].replace(old, new, 1)
    return b"%08x\t%b\n" % (crc32(body), body)


DAMAGE = [
    (lambda line: line.replace(b"key", b"kez", 1), "damaged at record 2: its line"),
    (
        lambda line: rewritten(line, b'"key"', b'"kez"'),
        "damaged at record 2 (call): its field 'key' is missing",
    ),
    (lambda line: rewritten(line, b"v1", b"v2"), "has format v2, and this Kitaru reads only v1. Upgrade"),
]


@pytest.fixture
def crashed(project, zen):
    project.script(SHOP, "job.run(Order(7))")
    project.set("hang")
    exec_id = project.held("never").kill().exec_id
    project.set("never")
    log = log_of(exec_id)
    yield exec_id, log
    # The store is shared with other tests.
    zen.delete_pipeline_run(exec_id)
    shutil.rmtree(log.parent)


def test_a_damaged_journal_is_named_hides_no_other_execution_and_can_be_put_back(project, crashed):
    exec_id, log = crashed
    lines = log.read_bytes().splitlines(keepends=True)
    for damage, message in DAMAGE:
        log.write_bytes(content := b"".join([*lines[:2], damage(lines[2]), *lines[3:]]))
        listed = {one["exec_id"]: one["status"] for one in project.json("executions", "list")}
        assert listed[exec_id] == "crashed"
        for verb in ("get", "resume"):
            assert message in project.error("executions", verb, exec_id)
        assert log.read_bytes() == content
    log.write_bytes(b"".join(lines))
    assert project.json("executions", "resume", exec_id)["result"] == {"id": 7}


def test_reading_imports_nothing_that_a_journal_names(project):
    project.script(SHOP, "job.run(Order(7))")
    completed = project.run().exec_id
    project.set("gate")
    paused = project.run().exec_id
    assert completed in project.cli("executions", "list").stdout
    assert 'Result: {"id": 7}' in project.cli("executions", "get", completed).stdout
    assert project.get(paused)["pending_wait"]["metadata"] == {"order": {"id": 7}}
    assert "Refused" in project.cli("executions", "logs", completed).stdout
    assert "order" in project.cli("artifacts", "list", completed).stdout
    assert project.json("artifacts", "get", completed, "order")["value"] == {"id": 7}
    assert project.counts == {"imported": 2}
    project.answer(paused, True)
    assert project.counts == {"imported": 3}
