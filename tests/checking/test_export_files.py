"""An export as people keep it: converted, reformatted, merged badly or cut short."""

import json
from pathlib import Path

import pytest

from kitaru import KitaruError, checkpoint, flow, testing
from kitaru_zenml.engine.checking.exports import Export
from kitaru_zenml.engine.journal import Record
from kitaru_zenml.runtime.launching.launch import Launch


@checkpoint
def greet(name):
    return f"Grüß dich, {name}\r\n"


@flow
def job():
    return greet("Zoë")


@pytest.fixture
def file(engine, tmp_path):
    engine.run(job.__wrapped__)
    start = Record(0, "start", {"launch": Launch.capture(job.program).fields()}, b"{}")
    path = Path(tmp_path, "job.json")
    path.write_bytes(Export("id", [start, *engine.journal.read()[1:]], {}, {}, False, False).dumps())
    return path


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: json.dumps(json.loads(text), indent=4, ensure_ascii=False).encode(),
    ],
)
def test_another_way_of_saving_it_changes_nothing(file, save):
    file.write_bytes(save(file.read_text()))
    assert testing.replay(file, job).result == "Grüß dich, Zoë\r\n"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text.replace("dich", "euch"), "does not match its checksum"),
        (lambda text: text[:-20], "damaged: it is not JSON"),
        (lambda text: "[" * 100_000, "damaged: it is not JSON"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "Upgrade kitaru-zenml"),
        (lambda text: "[]", "is not a file that"),
    ],
)
def test_damage_is_refused_and_is_no_difference(file, change, message):
    file.write_text(change(file.read_text()))
    with pytest.raises(KitaruError, match=message):
        testing.replay(file, job)


def test_mistakes_in_the_call_are_named(file):
    with pytest.raises(KitaruError, match="There is no export at"):
        testing.replay(file.with_name("other.json"), job)
    with pytest.raises(KitaruError, match=r"'great' is to run live.*The flow called: greet"):
        testing.replay(file, job, live=["great"])
    with pytest.raises(KitaruError, match="live must be a list"):
        testing.replay(file, job, live="greet")
    with pytest.raises(KitaruError, match="then a @flow"):
        testing.replay(job, file)
