"""What earlier releases stored must still open. See CONTRIBUTING.md."""

import json
import re
from pathlib import Path

import pytest

from kitaru_zenml.engine.history import History
from kitaru_zenml.engine.journal import LocalFiles, LocalJournal, ObjectJournal
from kitaru_zenml.engine.journal.records import VERSION
from kitaru_zenml.engine.values import reader, view

from .archives import FIXTURES, restore

ARCHIVES = sorted(FIXTURES.glob("*.tar.xz"))
each_fixture = pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name.partition(".")[0])

LOAD = """
    import json, sys
    from decimal import Decimal
    from kitaru import KitaruClient
    from zenml.client import Client

    exec_id, client = sys.argv[1], KitaruClient()
    samples = client.artifacts.get(exec_id, "samples")
    ours, zenmls = samples.load(), Client().get_artifact_version(samples.artifact_id).load()
    [shop] = {sys.modules[type(one).__module__] for one in ours if type(one).__name__ == "Parcel"}
    assert shop.are_samples(ours) and shop.are_samples(zenmls)
    assert client.artifacts.get(exec_id, "manual").load() == "manual" * 200_000
    assert client.artifacts.get(exec_id, "weigh").load() == 5

    def remembered(key, **scope):
        return client.memories.read(key, **scope)[1].load()

    assert repr(remembered("charged", scope="shop", scope_type="namespace")) == "Decimal('5')"
    assert [one.version for one in client.memories.history("charged", scope="shop")] == [2, 1]
    assert remembered("parcel", scope=exec_id, scope_type="execution") == shop.Parcel(shop.Size.LARGE)
"""


def restored(archive, folder):
    restore(archive, folder)
    return json.loads((folder / "fixture.json").read_text())


def contents(records):
    return [(record.seq, record.kind, record.fields, record.payload()) for record in records]


def test_the_fixtures_have_every_record_kind_and_tag_of_today(tmp_path):
    kinds, tags, lines = set(), set(), b""
    for archive in ARCHIVES:
        restore(archive, tmp_path / archive.name)
    for log in tmp_path.rglob("journal.log"):
        lines += log.read_bytes()
        for _, kind, _, payload in contents(LocalJournal(str(log.parent)).read()):
            kinds.add(kind)
            tags.update(tag.decode() for tag in re.findall(rb'\{"\$":"(\w+)"', payload))
    page = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text()
    table = page.partition("## Records")[2].partition("\n## ")[0]
    documented = set(re.findall(r"`(\w+)`", " ".join(re.findall(r"(?m)^\| (`.*?) \|", table))))

    assert b"\t%b\t" % VERSION in lines and b"\t@payloads/" in lines
    assert kinds == documented
    assert reader._READERS.keys() - tags == {"windowspath"}, "which only Windows can make"


@each_fixture
def test_a_stored_journal_reads_alike_from_disk_and_from_objects_and_takes_more(archive, tmp_path):
    about = restored(archive, tmp_path)
    on_disk = LocalJournal(str(tmp_path / about["journal"]))
    in_objects = ObjectJournal(LocalFiles(str(tmp_path / "objects")), lambda epoch: True)
    stored = contents(on_disk.read())

    assert len(stored) == about["records"]
    for journal in (on_disk, in_objects):
        with journal.own() as writer:
            writer.append("published", {"count": 0})
        assert contents(journal.read()) == [*stored, (len(stored), "published", {"count": 0}, b"")]
        history = History(journal.read())
        assert history.ended_as == "paused"
        assert view(history.named("order", ["gate"]).outcome.payload()) == {"count": 4}


@each_fixture
def test_a_stored_execution_is_answered_and_finishes_without_repeating_a_call(archive, project):
    about = restored(archive, project.folder)
    project.env.update(ZENML_CONFIG_PATH=str(project.folder / "config"), DISABLE_DATABASE_MIGRATION=None)
    exec_id = about["paused"]

    listed = project.json("executions", "list")
    assert [(one["exec_id"], one["status"]) for one in listed] == [
        (exec_id, "paused"),
        (about["original"], "cancelled"),
    ]
    assert listed[0]["pending_wait"]["question"] == "Ship it?"

    finished = project.answer(exec_id, True, "--wait", "approval")

    assert finished["result"] == {
        "customer": "ACME",
        "has_samples": True,
        "manual": 1_200_000,
        "declined": "decline",
        "amount": 5,
        "ticket": True,
        "count": 4,
        "approved": True,
        "parcel": True,
        "shipped": ["ship", 5],
    }
    assert project.effects == ["ship"]
    project.python(LOAD, exec_id)
