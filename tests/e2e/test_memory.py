"""Memory, through real processes and ZenML. Tests share a database, so each has a scope of its own."""

import ast
import sys
import textwrap
import uuid
from pathlib import Path

import pytest

ZENML = str(Path(sys.executable).with_name("zenml"))

# `stall_after` stops a process just after the named method of ZenML's store has first returned.
STALL = """
def stall_after(method):
    from zenml.zen_stores.sql_zen_store import SqlZenStore
    original = getattr(SqlZenStore, method)
    def stalling(*args, **kwargs):
        result = original(*args, **kwargs)
        hold("stalled")
        return result
    setattr(SqlZenStore, method, stalling)

def matches(action):
    "How many rows matched each of the listings that the action asked of ZenML."
    from unittest import mock
    from zenml.zen_stores.sql_zen_store import SqlZenStore
    original, pages = SqlZenStore.filter_and_paginate, []
    def listing(*args, **kwargs):
        pages.append(original(*args, **kwargs))
        return pages[-1]
    with mock.patch.object(SqlZenStore, "filter_and_paginate", staticmethod(listing)):
        action()
    return [page.total for page in pages]
"""


@pytest.fixture
def scope():
    return f"s{uuid.uuid4().hex}"


@pytest.fixture
def script(project, scope):
    """Write a script whose `main` runs with the test's scope configured."""

    def write(body="", main="print(repr(job.run().wait()))", name="app.py"):
        body = f"from kitaru import memory\nSCOPE = {scope!r}\n{STALL}{textwrap.dedent(body)}"
        return project.script(body, f"memory.configure(SCOPE)\n{textwrap.dedent(main)}", name)

    return write


@pytest.fixture
def evaluate(project, script):
    return lambda code, **options: printed(
        project.run(script(main=f"print(repr({code}))", name="look.py"), **options)
    )


@pytest.fixture
def values(evaluate):
    """Every value that a key has had, oldest first."""
    return lambda key: evaluate(
        f"[memory.get({key!r}, version=one.version) for one in reversed(memory.history({key!r}))]"
    )


def printed(process):
    return ast.literal_eval(process.stdout)


def test_importing_and_configuring_memory_imports_no_zenml(project):
    code = "import sys; from kitaru import memory; memory.configure('a'); assert 'zenml' not in sys.modules"
    project.python(code, cold=True)


def test_values_keep_their_types_and_versions_and_bad_ones_are_refused(project, script):
    main = """
        import datetime, pytest
        for value in [None, 0, "é", b"x", {"a": (1, {2})}, datetime.date(2020, 1, 2)]:
            memory.set("k", value)
            found = memory.get("k", default="absent")
            assert (found, type(found)) == (value, type(value))
        assert memory.get("other") is None and memory.get("k", version=99) is None
        assert memory.delete("k").version == 7 and memory.delete("k") is None
        assert memory.get("k", default=1) == 1 and memory.get("k", version=3) == "é" and memory.list() == []
        for key, value in [("", 1), ("k" * 201, 1), ("a\\nb", 1), ("k", object()), ("k", "x" * 2**20)]:
            with pytest.raises(kitaru.KitaruUsageError):
                memory.set(key, value)
        assert [one.is_deleted for one in memory.history("k")] == [True] + [False] * 6
    """
    project.run(script(main=main))


def test_names_that_a_database_would_confuse_stay_distinct(project, script, zen):
    main = """
        names = ["a_b", "A_B", "a%b", "axb"]
        pairs = [("a_b", key) for key in names] + [(name, "a_b") for name in names[1:]]
        memories = kitaru.KitaruClient().memories
        written = [memories.set(key, [name, key], scope=SCOPE + name) for name, key in pairs]
        for name, key in pairs:
            memory.configure(SCOPE + name)
            assert memory.get(key) == [name, key] and len(memory.list()) == (4 if name == "a_b" else 1)
        print([one.artifact_id for one in written])
    """
    ids = printed(project.run(script(main=main)))
    assert len({zen.get_artifact_version(one).name.lower() for one in ids}) == 7


def test_zenml_loads_each_version_and_needs_no_kitaru_for_plain_ones(evaluate, zen):
    stored = [{"é": [1]}, None, b"x", (1, 2)]
    ids = evaluate(f"[memory.set('k', value).artifact_id for value in {stored!r}]")
    found = [zen.get_artifact_version(one) for one in ids]
    assert [one.load() for one in found] == stored
    assert [one.materializer.module.startswith("zenml.") for one in found] == [True, True, True, False]


def test_concurrent_writers_each_get_a_version_of_their_own(project, script, values):
    main = """
        from concurrent.futures import ThreadPoolExecutor
        memory.get("k")
        effect("ready"), hold("go")
        with ThreadPoolExecutor(2) as pool:
            mine = [f"{os.getpid()}-{n}" for n in range(4)]
            print(dict(pool.map(lambda value: (memory.set("k", value).version, value), mine)))
    """
    script(main=main)
    writers = [project.start() for _ in range(3)]
    project.until(lambda: len(project.effects) == 3)
    project.set("go")
    written = {version: value for one in writers for version, value in printed(one.wait()).items()}
    assert values("k") == [written[version] for version in range(1, 13)]


def test_a_prune_loses_nothing_even_amid_a_write(project, script, evaluate):
    project.use_new_store()
    project.run(script("@flow\ndef job():\n    memory.set('k', 1)\n    memory.delete('k')"))
    assert len(project.json("executions", "list")) == 1
    script(main="stall_after('create_artifact_version'); memory.set('k', 3)")
    writer = project.held("stalled")
    prune = "from zenml.cli import cli; cli(['artifact', 'prune', '--yes'])"
    delete = "from zenml.client import Client; zen = Client(); "
    delete += "zen.delete_pipeline_run(zen.list_pipeline_runs(pipeline_name='job')[0].id); "
    project.python(delete + prune)
    project.set("stalled")
    writer.wait()
    project.run(ZENML, "artifact", "prune", "--yes")
    assert evaluate("[memory.get('k', version=n) for n in (1, 2, 3, 4)]") == [1, None, 3, None]


def test_files_that_a_racing_prune_took_are_put_back(evaluate, zen):
    version = zen.get_artifact_version(evaluate("memory.set('k', [1]).artifact_id"))
    zen.delete_artifact_version(version.id, delete_metadata=False, delete_from_artifact_store=True)
    assert evaluate("memory.get('k')") == version.load() == [1]


def test_another_stack_reads_memory_and_a_lost_store_is_an_error(project, scope, evaluate, zen, tmp_path):
    store = tmp_path / "store"
    zen.create_stack_component(scope, "local", "artifact_store", {"path": str(store)})
    zen.create_stack(scope, {"orchestrator": "default", "artifact_store": scope})
    evaluate("memory.set('k', 1).version", env={"KITARU_STACK": scope})
    assert evaluate("memory.get('k')") == 1
    store.rename(tmp_path / "gone")
    assert "make that store reachable" in project.error("memory", "get", "k", "--scope", scope)
    (tmp_path / "gone").rename(store)
    zen.delete_stack(scope)
    zen.delete_stack_component(scope, "artifact_store")
    assert evaluate("memory.get('k')") == 1


@pytest.mark.parametrize("method", ["create_artifact_version", "create_run_step"])
def test_a_write_happens_once_though_the_process_dies_before_its_commit(project, script, values, method):
    body = """
        @flow
        def job():
            memory.set("k", memory.get("k", default=0) + 1)
    """
    script(body, f"stall_after({method!r}); job.run()")
    killed = project.held("stalled").kill()
    assert project.json("executions", "resume", killed.exec_id)["status"] == "completed"
    assert values("k") == [1]


def test_a_resume_has_the_scope_and_reads_of_the_launch_and_a_pause_writes_nothing(
    project, script, scope, values
):
    body = """
        @checkpoint
        def elsewhere():
            memory.configure(SCOPE + "-other")
            memory.set("k", "other")

        @flow
        def job():
            elsewhere()
            seen = memory.get("k")
            try:
                kitaru.wait(prompt="Go?")
            finally:
                memory.set("k", [seen, memory.get("k")])
    """
    paused = project.run(script(body, "memory.set('k', 'first'); job.run()"))
    project.cli("memory", "set", "k", "second", "--scope", scope)
    # From another folder, the client resumes in a child process.
    project.python(f"import kitaru; kitaru.KitaruClient().executions.input({paused.exec_id!r}, value=1)")
    assert values("k") == ["first", "second", ["first", "second"]]


def test_concurrent_flows_keep_their_own_scopes(project, script, scope):
    body = """
        import threading
        together = threading.Barrier(2, timeout=60)

        @flow
        def job(name):
            before = memory.set("k", 1).scope
            memory.configure(SCOPE + name)
            together.wait()
            return before, memory.set("k", 1).scope
    """
    main = """
        handles = [job.start("a")]
        memory.configure(scope_type="flow")
        handles.append(job.start("b"))
        results = [handle.wait() for handle in handles]
        memory.configure(SCOPE)
        print([*results, len(memory.history("k"))])
    """
    assert printed(project.run(script(body, main))) == [(scope, f"{scope}a"), ("job", f"{scope}b"), 1]


def test_a_replay_repeats_no_write_and_has_its_originals_execution_memory(project, script, values):
    body = """
        @checkpoint
        def first():
            memory.set("shared", 1)
            memory.configure(scope_type="execution")
            memory.set("own", "first")

        @checkpoint
        def second():
            if not flag("quiet"):
                seen = memory.get("own"), memory.get("top")
                memory.set("own", "second")
                return seen

        @flow
        def job():
            first()
            memory.configure(kitaru.current_execution_id(), scope_type="execution")
            memory.set("top", "flow")
            return second()
    """
    original = project.run(script(body)).exec_id
    replay = project.json("executions", "replay", original, "--from", "second")
    assert replay["result"] == ["first", "flow"]
    project.set("quiet")
    again = project.json("executions", "replay", replay["exec_id"], "--from", "second")["exec_id"]
    own = project.json("memory", "get", "own", "--scope", again[:13], "--scope-type", "execution")
    assert (own["value"], own["version"], own["scope"]) == ("first", 1, again)
    assert values("shared") == [1]


def test_more_keys_and_versions_take_no_more_queries(project, script):
    main = """
        counts = []
        for keys in (range(2), range(2, 25)):
            for n in keys:
                memory.set(f"k{n}", n), memory.set("often", n)
            counts.append([len(matches(memory.list)), len(matches(lambda: memory.history("often")))])
        assert memory.get("often") == 24 and matches(lambda: memory.get("often")) == [1]
        listed = {one.key: one.version for one in memory.list()}
        assert listed == {"often": 25} | {f"k{n}": 1 for n in range(25)}
        print(counts)
    """
    few, many = printed(project.run(script(main=main)))
    assert few == many and all(few)


def test_the_highest_version_is_found_despite_a_slow_clock_and_after_one_is_removed(project, script):
    main = """
        import datetime, sqlmodel, uuid
        from zenml.client import Client
        from zenml.zen_stores.schemas import ArtifactVersionSchema
        *_, last = [memory.set("k", n) for n in range(3)]
        with sqlmodel.Session(Client().zen_store.engine) as session:
            row = session.get(ArtifactVersionSchema, uuid.UUID(last.artifact_id))
            row.created -= datetime.timedelta(hours=1)
            session.commit()
        assert Client().get_artifact_version(last.artifact_id).artifact.latest_version_name == "2"
        assert [one.version for one in memory.list()] == [3] and memory.get("k") == 2
        with sqlmodel.Session(Client().zen_store.engine) as session:
            session.delete(session.get(ArtifactVersionSchema, uuid.UUID(last.artifact_id)))
            session.commit()
        assert memory.get("k") == 1
    """
    project.run(script(main=main))


def test_reading_a_replays_key_again_takes_no_query_for_the_other_keys(project, script):
    body = """
        @checkpoint
        def last():
            pass

        @flow
        def job(keys):
            memory.configure(scope_type="execution")
            for n in range(keys):
                memory.set(f"k{n}", n)
            last()
    """
    main = """
        counts = []
        for keys in (1, 4):
            replay = kitaru.KitaruClient().executions.replay(job.run(keys).exec_id, from_="last")
            memory.configure(replay.exec_id, scope_type="execution")
            assert memory.get("k0") == 0
            counts.append(len(matches(lambda: memory.get("k0"))))
            assert len(memory.list()) == keys
        print(counts)
    """
    few, many = printed(project.run(script(body, main)))
    assert few == many > 0


def test_the_command_line_takes_json_or_text(project, scope, values):
    where = ("--scope", scope)
    for given in ['{"a": 1}', "-5", "3 apples"]:
        project.cli("memory", "set", "k", given, *where)
    assert "malformed" in project.error("memory", "set", "k", "[1,", *where)
    assert [(one["key"], one["version"]) for one in project.json("memory", "list", *where)] == [("k", 3)]
    assert {"scope": scope, "scope_type": "namespace", "entry_count": 1} in project.json("memory", "scopes")
    project.cli("memory", "delete", "k", *where)
    assert "has no key 'k'" in project.error("memory", "get", "k", *where)
    assert values("k") == [{"a": 1}, -5, "3 apples", None]


def test_showing_a_value_imports_no_user_code(project, script, scope, evaluate):
    body = """
        import dataclasses
        effect("imported")

        @dataclasses.dataclass
        class Profile:
            name: str
    """
    project.run(script(body, "memory.set('k', Profile('Ada'))"))
    assert project.json("memory", "get", "k", "--scope", scope)["value"] == {"name": "Ada"}
    assert project.counts == {"imported": 1}
    assert evaluate("memory.get('k').name") == "Ada"
