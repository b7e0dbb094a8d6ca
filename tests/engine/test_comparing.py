"""The pairing of two journals' calls, and the differences of two values."""

import asyncio
import dataclasses

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kitaru import checkpoint
from kitaru_zenml.engine import sequences
from kitaru_zenml.engine.masking import Mask
from kitaru_zenml.engine.values import Codec, Modules, view
from kitaru_zenml.operations.comparing import alignment, values

encode = Codec(Modules()).encode
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | st.text("a\n", max_size=3),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from("xy"), inner),
    max_leaves=8,
)


@dataclasses.dataclass
class Cat:
    name: str


@dataclasses.dataclass
class Dog:
    name: str


def odd_pairs(first, second):
    """Those that are not the same call in the same place, by their first arguments."""
    pairs = alignment.align(alignment.tree(first.history), alignment.tree(second.history))
    shown = [(*(node and view(node.entry.claim.payload())["what"] for node in (p.a, p.b)), p) for p in pairs]
    return [(a, b, "moved") if pair.has_moved else (a, b) for a, b, pair in shown if a != b or pair.has_moved]


def differences(a, b, mask=None):
    found = values.between_stored("output", encode(a), encode(b), mask or Mask())
    return [one.note or (one.path, one.a, one.b) for one in found]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("abcd", "abxcd", [(None, "x")]),
        ("abcd", "bcd", [("a", None)]),
        ("abcd", "bcx", [("a", None), ("d", "x")]),
        ("pqpqpqpq", "pxqpqpqpyq", [(None, "x"), (None, "y")]),
        ("abcd", "bcda", [("a", "a", "moved")]),
    ],
)
def test_one_call_more_or_less_leaves_the_others_paired(engine, fx, before, after, expected):
    other = engine.another()
    engine.run(lambda: [fx.do(what) for what in before])
    other.run(lambda: [fx.do(what) for what in after])
    assert odd_pairs(engine, other) == expected


def test_neither_the_timing_of_tasks_nor_an_added_one_upsets_the_pairs(engine, fx):
    def flow(names, suffix=""):
        finished = {name: asyncio.Event() for name in names}

        async def branch(name, after):
            if after:
                await finished[after].wait()
            await fx.ado(name)
            await fx.ado(f"{name} again{suffix}")
            finished[name].set()

        async def run():
            after = dict(zip(names[1:], names, strict=False))
            await asyncio.gather(*(branch(name, after.get(name)) for name in sorted(names)))

        return run

    reversed_, longer, changed = engine.another(), engine.another(), engine.another()
    engine.run(flow("bcd"))
    reversed_.run(flow("dcb"))
    longer.run(flow("dacb"))
    changed.run(flow("dcb", "!"))
    assert fx[:12:2] == [*"bcd", *"dcb"]
    assert odd_pairs(engine, reversed_) == []
    assert odd_pairs(engine, longer) == [(None, "a"), (None, "a again")]
    assert odd_pairs(engine, changed) == [(f"{name} again", f"{name} again!") for name in "bcd"]


def test_children_are_paired_although_their_parents_were_given_other_arguments(engine, fx):
    @checkpoint
    def outer(what):
        return [fx.do(one) for one in what]

    other = engine.another()
    engine.run(lambda: outer("ab"))
    other.run(lambda: outer("ba"))
    [pair] = alignment.align(alignment.tree(engine.history), alignment.tree(other.history))
    inner = alignment.align(pair.a.inner, pair.b.inner)
    assert [one.a.identity == one.b.identity for one in inner] == [True, True]
    assert sum(one.has_moved for one in inner) == 1


@given(st.lists(st.integers(0, 3)), st.lists(st.integers(0, 3)))
def test_what_is_common_is_equal_and_in_order(a, b):
    found = list(sequences.common(a, b))
    assert all(a[i] == b[j] for i, j in found)
    assert all(list(side) == sorted(set(side)) for side in zip(*found, strict=True))
    assert len(found) + sum(len(in_a) for in_a, _ in sequences.gaps(a, b)) == len(a)


def test_long_repetitive_sequences_take_a_few_comparisons_an_item():
    class Counted(int):
        comparisons, __hash__ = 0, int.__hash__

        def __eq__(self, other):
            Counted.comparisons += 1
            return int(self) == int(other)

    a, b = ([Counted(number % period) for number in range(10_000)] for period in (2, 3))
    assert len(list(sequences.common(a, b))) > 6000
    assert Counted.comparisons < 20 * len(a)


@given(JSON, JSON)
def test_a_difference_is_found_exactly_when_there_is_one(a, b):
    canonical = [Codec(Modules()).argument(one).canonical for one in (a, b)]
    assert bool(differences(a, b)) == (canonical[0] != canonical[1])


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ({"x": [{"p": 1}], "y": 0}, {"y": 0, "x": [{"p": 2}]}, [(".x[0].p", "1", "2")]),
        ([1, 2, 3], [0, 1, 2, 3], [("[0]", None, "0")]),
        ([0, 0, 1, 0], [0, 1, 1, 0], [("[1]", "0", "1")]),
        ({"a b": None}, {}, [('["a b"]', "null", None)]),
        ([1, 1], [True, 1.0], [("[0]", "1", "true"), ("[1]", "1", "1.0")]),
        ("a\n\nb\n\nc", "a\n\nx\nb\n\nd", [("line 3", None, "x"), ("line 5", "c", "d")]),
        ([1], (1,), [("", "[1]", '{"$": "tuple", "v": [1]}')]),
        ({1: "a", 2: "b"}, {2: "b", 1: "a"}, []),
        ({0, 8}, {8, 0}, []),
        (float("nan"), float("nan"), []),
    ],
)
def test_a_difference_is_told_by_its_path_or_line(a, b, expected):
    assert differences(a, b) == expected


def test_what_reads_alike_is_still_compared():
    [(path, a, b)] = differences(Cat("Rex"), Dog("Rex"))
    assert (path, a[-4:], b[-4:]) == (".class", 'Cat"', 'Dog"')
    [(path, a, b), _] = differences({"file": b"ab", "n": 1}, {"file": b"ba", "n": 2})
    assert path == ".file" and a != b and a.startswith('"<2 bytes, ')


def test_large_values_are_compared_whole_and_shown_briefly():
    [(_, a, b)] = differences("x" * 10**6 + "old" + "y" * 10**6, "x" * 10**6 + "new" + "y" * 10**6)
    assert "xoldy" in a and "xnewy" in b and len(a) < 210
    many = differences(list(range(1000)), list(range(1000, 2000)))
    assert len(many) == values.MAX_CHANGES + 1 and many[-1] == "and more"


def test_a_credential_that_only_the_values_hold_is_known_by_its_name():
    a, b = ({"access_token": f"own-0123456789-{n}", "url": f"/?t=own-0123456789-{n}"} for n in (1, 2))
    assert differences(a, b, Mask()) == [
        (".access_token", '"***"', '"***"'),
        (".url", '"/?t=***"', '"/?t=***"'),
    ]


def test_no_piece_of_a_secret_is_shown():
    old, new, lines = "sk-" + "s" * 300 + "1", "sk-" + "s" * 300 + "2", "ss\nsss"
    mask = Mask([old, new, lines, "123456"])
    assert differences(old, new, mask) == [("", '"***"', '"***"')]
    assert differences({old: 123456}, {}, mask) == [('["***"]', "***", None)]
    assert differences(f"a\n{lines}", "a\nb", mask) == [("line 2", "***", "b")]
    assert differences(f"a\n{old}", f"a\n{new}", mask) == [("", '"a\\n***"', '"a\\n***"')]
