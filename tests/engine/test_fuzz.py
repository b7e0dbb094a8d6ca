"""Whatever is stored, reading it gives a value or a Kitaru error. `KITARU_TEST_FUZZ` multiplies the cases."""

import copy
import dataclasses
import enum
import json
import os
import tracemalloc
from collections import Counter, defaultdict, deque, namedtuple
from contextlib import contextmanager, suppress
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from ipaddress import ip_network
from pathlib import Path
from typing import Generic, TypeVar
from zlib import crc32

import pydantic
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import kitaru
from kitaru_zenml.authoring.pricing import count_request
from kitaru_zenml.engine import forks
from kitaru_zenml.engine.gates import PendingWait
from kitaru_zenml.engine.history import History
from kitaru_zenml.engine.journal import LocalJournal, MemoryFiles, ObjectJournal, Record
from kitaru_zenml.engine.usage import Usage
from kitaru_zenml.engine.values import Codec, Modules, view
from kitaru_zenml.errors import KitaruJournalError, KitaruSerializationError
from kitaru_zenml.runtime.workers import logs

T = TypeVar("T")
ABSENT = object()

fuzz = settings(
    max_examples=200 * int(os.environ.get("KITARU_TEST_FUZZ", "1")),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)

ODD = [None, True, -1, 0, 7, 2**70, 1e300, "", "x", "\ud800", [], [[]], ["x"], {}, {"x": None}]
anything = st.sampled_from(ODD) | st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=4,
)


def places(node):
    """Every list or dict in a tree, with each of its keys."""
    for key in range(len(node)) if type(node) is list else node if type(node) is dict else ():
        yield node, key
        yield from places(node[key])


def put(parent, key, value):
    if value is ABSENT:
        del parent[key]
    else:
        parent[key] = copy.deepcopy(value)


def mutated(data, tree, parts):
    """The tree with some parts dropped, or replaced by anything or by one of `parts`."""
    root = [copy.deepcopy(tree)]
    for _ in range(data.draw(st.integers(1, 3))):
        if found := list(places(root[0])):
            parent, key = found[data.draw(st.integers(0, len(found) - 1))]
            put(parent, key, data.draw(st.just(ABSENT) | anything | st.sampled_from(parts)))
    return root[0]


def line(*columns):
    body = b"\t".join(columns)
    return b"%08x\t%b\n" % (crc32(body), body)


def dumped(fields):
    return b" " + json.dumps(fields).encode()


@pytest.fixture(params=["disk", "object"])
def stored(request, tmp_path):
    """A journal that two owners have written, and those of its files that a reader depends on."""
    if request.param == "disk":
        journal = LocalJournal(str(tmp_path))
    else:
        journal = ObjectJournal(MemoryFiles(), lambda epoch: True)
    for owner in range(2):
        with journal.own(create=True) as writer:
            writer.append("call", {"owner": owner, "text": "é\t\n"}, sync=False)
            writer.append("done", {"big": 2**70}, b'{"a":[1]}')
    segments = [f"segments/{name}" for name in journal.files.list("segments")]
    return journal, [*segments, "epochs/000002.lease", "epochs/000002.seal"] if segments else ["journal.log"]


@contextmanager
def replaced(journal, path, content):
    original = journal.files.read(path)
    # On disk without a sync, which would take most of the time.
    write = Path(journal.files.uri, path).write_bytes
    if isinstance(journal, ObjectJournal):
        write = lambda data: journal.files.write(path, data)  # noqa: E731
    write(content)
    try:
        yield
    finally:
        write(original)


@fuzz
@given(data=st.data())
def test_a_changed_byte_is_an_error_that_names_its_record(stored, data):
    journal, paths = stored
    path = data.draw(st.sampled_from(paths))
    content = bytearray(journal.files.read(path))
    index = data.draw(st.integers(0, len(content) - 1))
    first = int(Path(path).stem.partition("-")[2] or 0)
    seq = first + content.count(b"\n", 0, index)
    content[index] ^= data.draw(st.integers(1, 255))
    with replaced(journal, path, bytes(content)), pytest.raises(KitaruJournalError) as raised:
        journal.read()
    assert f"damaged at record {seq}: its line in {path} " in str(raised.value)


@fuzz
@given(data=st.data())
def test_spliced_bytes_never_give_other_records(stored, data):
    journal, paths = stored
    path, whole = data.draw(st.sampled_from(paths)), journal.read()
    content = journal.files.read(path)
    start, end = (data.draw(st.integers(0, len(content))) for _ in range(2))
    spliced = content[:start] + data.draw(st.binary(max_size=8)) + content[end:]
    with replaced(journal, path, spliced), suppress(KitaruJournalError):
        found = journal.read()
        # Only on disk can a lost end pass for a crash.
        expected = whole[: len(found)] if isinstance(journal, LocalJournal) else whole
        assert [(one, one.payload()) for one in found] == [(one, one.payload()) for one in expected]


@fuzz
@given(data=st.data())
def test_a_malformed_line_with_a_right_checksum_is_read_or_named(stored, data):
    journal, paths = stored
    path = data.draw(st.sampled_from(paths))
    first, _, rest = journal.files.read(path).partition(b"\n")
    columns = first.split(b"\t")[1:]
    if data.draw(st.booleans()):
        columns[3] = dumped(mutated(data, [json.loads(columns[3])], ODD))[2:-1]
    else:
        odd = [b"v2", b"\xff", b"@../x", b"@payloads/\xff", b" " + b"[" * 5000, b" " + b"9" * 5000, b"a\tb"]
        columns[data.draw(st.integers(0, 4))] = data.draw(st.binary(max_size=6) | st.sampled_from(odd))
    with replaced(journal, path, line(*columns) + rest):
        try:
            journal.is_owned()
            records = journal.read()
        except KitaruJournalError as error:
            assert "record " in str(error).lower()
        else:
            assert all(type(record.fields) is dict and type(record.payload()) is bytes for record in records)


def test_a_newer_format_in_any_file_asks_for_an_upgrade(stored):
    journal, paths = stored
    for path in paths:
        with replaced(journal, path, line(b"v2", b"whatever it may hold")):
            for use in (journal.read, journal.own):
                with pytest.raises(KitaruJournalError, match=r"format v2.*Upgrade kitaru-zenml"):
                    use()


@pytest.mark.parametrize("name", ["../outside", "payloads/../../outside", "{outside}"])
def test_a_record_cannot_name_a_file_outside_its_journal(tmp_path, name):
    (outside := tmp_path / "outside").write_text("1")
    journal = LocalJournal(str(tmp_path / "journal"))
    payload = f"@{name.format(outside=outside)}".encode()
    journal.files.write("journal.log", line(b"v1", b"0", b"start", b"{}", payload))
    with pytest.raises(KitaruJournalError, match=r"record 0.*not one of its payloads"):
        journal.read()


@pytest.fixture
def records(engine, fx):
    """Those of a flow that has done most things, and those of its replay."""

    @kitaru.checkpoint(retries=1, retry_delay=0)
    def outer():
        count_request(None, None, 3, 4)
        return fx.do("inner")

    def flow():
        kitaru.log(stage=1)
        kitaru.sleep(0)
        fx.do(kitaru.wait("Go?", timeout=60, metadata={"a": 1}))
        outer()
        kitaru.wait(name="last")

    fx.broken.add("inner")
    engine.run(flow)
    assert engine.answer(flow) == "failed"
    fx.broken.clear()
    assert engine.retry(flow) == "paused"
    with engine.journal.own() as writer:
        writer.append("log", {"key": None, "stream": "stdout", "text": "hello", "at": 1.0})
        writer.append(
            "answered", {"key": engine.ending.waiting.key, "by": "me", "at": 1.0, "left_until": None}
        )
        writer.append("woken", {"at": 1.0})
        writer.append("published", {"count": 2})
    found = [*engine.journal.read(), *engine.fork("outer", do=1).journal.read()[1:]]
    found = [Record(seq, one.kind, one.fields) for seq, one in enumerate(found)]
    use_as_readers_do(found)
    return found


def use_as_readers_do(records):
    history = History(records)
    Usage.of(attempt for _, attempt in history.attempts)
    list(logs.read(records, history, "outer"))
    for entry in history.calls.values():
        if entry.kind == "gate":
            PendingWait.of(entry)
            list(forks.inheritance(history, entry.name, [], changed=True))
    history.apply(Record(len(records), "retry", {}))


def read_or_named(records, seq, kind, fields):
    try:
        use_as_readers_do([*records[:seq], Record(seq, kind, fields), *records[seq + 1 :]])
    except KitaruJournalError as error:
        assert "record" in str(error).lower()
        return False
    return True


@fuzz
@given(data=st.data())
def test_malformed_fields_are_read_or_named(records, data):
    seq = data.draw(st.integers(0, len(records) - 1))
    kind = data.draw(st.just(records[seq].kind) | st.sampled_from([one.kind for one in records]))
    parts = [parent[key] for one in records for parent, key in places(one.fields)]
    read_or_named(records, seq, kind, mutated(data, records[seq].fields, parts))


def test_any_one_field_may_be_lost_or_of_another_type(records):
    outcomes = Counter()
    for record in records:
        for number, _ in enumerate(places(record.fields)):
            for value in (ABSENT, None, "x", [[]], 1e300):
                fields = copy.deepcopy(record.fields)
                put(*list(places(fields))[number], value)
                outcomes[read_or_named(records, record.seq, record.kind, fields)] += 1
    assert outcomes[False] > outcomes[True]


def test_a_malformed_field_is_named_with_its_record(records):
    done = next(record for record in records if record.kind == "done")
    done.fields["end"] = "noon"
    with pytest.raises(
        KitaruJournalError, match=rf"record {done.seq} \(done\): its field 'end' is malformed"
    ):
        History(records)


def test_a_failure_that_is_its_own_cause_is_followed_once(records):
    last = [record for record in records if record.kind == "failed"][-1]
    last.fields["causes"] = [last.fields["key"]] * 2
    assert [entry.name for entry in History(records[: last.seq + 1]).behind(last)] == ["outer"]


@dataclasses.dataclass(frozen=True)
class Order:
    id: int


class Page(pydantic.BaseModel, Generic[T], extra="allow"):
    item: T
    _seen: int = 0


class Access(enum.Flag):
    READ = 1


Point = namedtuple("Point", "x y")
Mood = enum.Enum("Mood", "GLAD")


def invalid():
    with pytest.raises(pydantic.ValidationError) as raised:
        Page[int](item="x")
    return raised.value


VALUES = [
    *(2**80, float("nan"), "\ud800", b"ab", 1j, Fraction(1, 3), Decimal("1e999999999"), Path("a")),
    *(range(10**12), ip_network("::/0"), date.min, timedelta(1)),
    datetime(2020, 1, 1, tzinfo=timezone(timedelta(hours=1))),
    *((1, 2), {Order(1)}, {1: 2}, deque([1], 2), Counter("a"), defaultdict(list, a=[1]), Point(1, 2)),
    *(Page[int | None](item=1, more=2), Access.READ, Mood.GLAD, pydantic.AnyUrl("a://b")),
    *(ExceptionGroup("g", [OSError(2, "x")]), UnicodeDecodeError("a", b"b", 0, 1, "c"), invalid()),
]
TREES = [json.loads(Codec(Modules()).encode(value)) for value in VALUES]
MANY = {"$": "range", "v": [0, 10**6, 1]}
PARTS = [*TREES, *(parent[key] for tree in TREES for parent, key in places(tree))]


def decode_and_view(data):
    """Gives how many of the two refuse the data. Neither may take memory out of proportion."""
    refusals = 0
    tracemalloc.start()
    try:
        for read in (Codec(Modules()).decode, view):
            try:
                read(data)
            except KitaruSerializationError:
                refusals += 1
        assert tracemalloc.get_traced_memory()[1] < 20_000_000 + 100 * len(data)
    finally:
        tracemalloc.stop()
    return refusals


@fuzz
@given(data=st.data())
def test_a_malformed_value_is_read_or_refused(data):
    tree = mutated(data, data.draw(st.sampled_from(TREES)), PARTS)
    decode_and_view(json.dumps(tree, separators=(",", ":")).encode())


@fuzz
@given(data=st.data())
def test_a_value_with_changed_bytes_is_read_or_refused(data):
    content = Codec(Modules()).encode(data.draw(st.sampled_from(VALUES)))
    start = data.draw(st.integers(0, len(content)))
    noise = data.draw(st.binary(max_size=2) | st.text('0123456789e-[]{}",:', max_size=3).map(str.encode))
    decode_and_view(content[:start] + noise + content[start + data.draw(st.integers(0, 3)) :])


def test_any_one_part_of_a_value_may_be_lost_or_of_another_type():
    refusals = 0
    for tree in TREES:
        for number, _ in enumerate(places(tree)):
            for value in (ABSENT, None, -1, "x", {}, MANY):
                changed = copy.deepcopy(tree)
                put(*list(places(changed))[number], value)
                refusals += decode_and_view(json.dumps(changed, separators=(",", ":")).encode())
    assert refusals


@pytest.mark.parametrize("kind", ["tuple", "set", "frozenset", "deque", "dict", "counter"])
def test_a_short_tag_cannot_stand_for_endless_items(kind):
    many = b'{"$":"range","v":[0,4000000,1]}'
    assert decode_and_view(b'{"$":"%b","maxlen":null,"v":%b}' % (kind.encode(), many))


@pytest.mark.parametrize(
    "shell",
    [
        b'{"$":"dict","v":[%b,1]}',
        b'{"$":"fraction","v":[[%b,"\'\\""],1]}',
        b'{"$":"exception","class":"builtins:ExceptionGroup","bases":[],"text":"","group":[[%b,"\'\\""],"a"]}',
    ],
)
def test_nesting_does_not_multiply_what_is_built(shell):
    data = b'"\\""'
    for _ in range(26):
        data = shell % data
    decode_and_view(data)


@pytest.mark.parametrize("part", ["text", "loc"])
def test_a_validation_error_cannot_have_an_endless_message_or_place(part):
    tree = copy.deepcopy(TREES[-1])
    (tree if part in tree else tree["errors"][0])[part] = MANY
    assert decode_and_view(json.dumps(tree, separators=(",", ":")).encode()) == 1


def test_nesting_past_the_stack_is_refused():
    assert decode_and_view(b"[" * 1000 + b'{"$":"tuple","v":[]}' + b"]" * 1000) == 2


def test_keys_that_look_alike_are_all_shown_in_little_space():
    shown = view(Codec(Modules()).encode({number.to_bytes(2): number for number in range(2000)}))
    assert list(shown.values()) == list(range(2000))
    assert max(map(len, shown)) < 20
