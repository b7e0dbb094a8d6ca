"""Whatever a document holds, a reply is small, has no secret, and says how to get the rest."""

import json
import re
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kitaru_zenml.engine.masking import Mask
from kitaru_zenml.errors import KitaruBackendError, KitaruUsageError
from kitaru_zenml.surfaces.mcp import replies

SECRET = "sk-0123456789abcdef"
NOTE = re.compile(r"… \[cut: [\d,]+ \w+ in all; read on with offset=(\d+) path=(.*)\]$", re.DOTALL)


def page(document, path="", offset=0):
    text = replies.page(document, Mask([SECRET]), path, offset)
    assert len(text.encode()) <= replies.MAX_REPLY
    return json.loads(text)


def read(document, path="", offset=0):
    """All of a part, as an assistant would get it: by following each note and each next_offset."""
    reply = page(document, path, offset)
    shown = restored(document, reply.get("item", reply.get("items")))
    return joined(shown, read(document, path, reply["next_offset"])) if "next_offset" in reply else shown


def restored(document, node):
    def rest(note):
        return read(document, note[2], int(note[1]))

    if isinstance(node, str) and (note := NOTE.search(node)):
        return joined(node[: note.start()], rest(note)) if note.start() else rest(note)
    if isinstance(node, list):
        note = node and isinstance(node[-1], str) and NOTE.match(node[-1])
        if note and int(note[1]):
            return restored(document, node[:-1]) + rest(note)
        return [restored(document, item) for item in node]
    if isinstance(node, dict):
        shown = {key: restored(document, item) for key, item in node.items() if key != "…"}
        return shown | rest(NOTE.match(node["…"])) if "…" in node else shown
    return node


def joined(first, second):
    return first | second if isinstance(first, dict) else first + second


TEXTS = st.builds(lambda piece, times: piece * times, st.text('a"\0é🙂\n', max_size=3), st.integers(0, 9000))
DOCUMENTS = st.recursive(
    st.none() | st.integers() | TEXTS | st.integers(0, 9000).map(lambda count: list(range(count))),
    lambda parts: st.lists(parts, max_size=9) | st.dictionaries(st.text("k/~0 ]", max_size=3), parts),
    max_leaves=12,
)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(DOCUMENTS)
def test_following_the_notes_gives_back_the_whole_document(document):
    assert read(document) == document


def test_a_deep_or_wide_document_can_be_read_whole():
    deep = "x" * 50_000
    for _ in range(100):
        deep = {"in": deep}
    wide = {"rows": {f"key {number}": {"n": number} for number in range(10_000)}}
    assert read(deep) == deep and read(wide) == wide


def test_a_large_part_does_not_crowd_out_its_neighbours():
    shown = page({"output": "x" * 1_000_000, "log": ["y" * 100_000] * 50, "error": "boom"})["item"]
    assert shown["error"] == "boom" and shown["output"].startswith("x" * 5000) and shown["log"][0][0] == "y"


def test_no_page_ends_inside_a_secret():
    for lead in range(replies.MAX_REPLY - 130, replies.MAX_REPLY - 90):
        assert read("x" * lead + SECRET + "y" * 200) == "x" * lead + "***" + "y" * 200
    for lead in range(replies.MAX_ERROR - 120, replies.MAX_ERROR - 95):
        message = replies.error("x" * lead + SECRET + "y" * 9000, Mask([SECRET]))
        assert "sk" not in message and len(message.encode()) <= replies.MAX_ERROR


@pytest.mark.parametrize(
    ("recorded", "shown"),
    [
        (f"key {SECRET[:9]}… (3,000 bytes)", "key ***… (3,000 bytes)"),
        (f"…{SECRET[5:]} and {SECRET[:7]}…", "…*** and ***…"),
        (f"- …{SECRET[3:-3]}…", "- …***…"),
        (f"wait… {SECRET[:9]}!… what…", f"wait… {SECRET[:9]}!… what…"),
    ],
)
def test_the_part_of_a_secret_that_an_earlier_cut_left_is_masked(recorded, shown):
    from kitaru_zenml.runtime.disclosure import OutboundMask

    mask = OutboundMask()
    mask.add([SECRET])
    assert mask.text(recorded) == shown


def test_an_execution_whose_secret_cannot_be_read_is_not_disclosed(monkeypatch):
    """A server with roles gives such a secret's keys without their values."""
    from kitaru_zenml.backend import secrets
    from kitaru_zenml.runtime.disclosure import OutboundMask

    monkeypatch.setattr(secrets, "of_stack", lambda stack: ({}, ["mail"]))
    monkeypatch.setattr(secrets, "find", lambda name: secrets.Secret(name, "1", False, ["KEY"], {}))
    run = SimpleNamespace(id="7", model=SimpleNamespace(stack="default", run_metadata={}))
    with pytest.raises(KitaruBackendError, match="Execution 7 uses secret mail, which this account may not"):
        OutboundMask().cover(run, None)


def test_keys_that_no_path_could_name_are_shown_as_pairs():
    assert read({SECRET: 1, "***": 2}) == [["***", 1], ["***", 2]]
    assert read({"k" * 50_000: 1}) == [["k" * 50_000, 1]]


def test_a_value_under_a_credentials_name_is_masked_although_nobody_knows_it():
    assert read({"api_key": "known-to-nobody", "max_tokens": 5}) == {"api_key": "***", "max_tokens": 5}


def test_text_that_is_not_unicode_is_still_sent():
    assert read(["caf\udce9"]) == ["caf?"]


@pytest.mark.parametrize(
    ("path", "offset", "said"),
    [("/b", 0, "no 'b'"), ("/a/2", 0, "no '2'"), ("/a/0/x", 0, "no 'x'"), ("/a", 2, "there are 2 items")],
)
def test_a_place_that_does_not_exist_is_refused(path, offset, said):
    with pytest.raises(KitaruUsageError, match=said):
        page({"a": [1, 2]}, path, offset)
