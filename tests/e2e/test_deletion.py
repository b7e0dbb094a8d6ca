"""`executions delete` and `prune`, on the local stack."""

import os
import re
import sqlite3
import uuid
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

SIMPLE = """
    @checkpoint
    def work(name):
        return effect(name)

    @flow
    def FLOW(mode="complete"):
        work("first")
        if mode == "pause":
            kitaru.wait(name="go")
        if mode == "hold":
            hold("go")
        if mode == "fail" and not flag("fixed"):
            raise ValueError("no")
        return work("second")
"""
START = """
    try:
        FLOW.with_options(idempotency_key=os.environ.get("KEY")).run(*sys.argv[1:])
    except kitaru.errors.KitaruExecutionError:
        pass
"""
WITH_A_STEP = """
    from zenml import step

    @step
    def prepare() -> str:
        print("preparing")
        return effect("prepared")

    @checkpoint
    def remember():
        kitaru.memory.configure(scope_type="execution")
        kitaru.memory.set("note", effect("remembered"))

    @checkpoint
    def finish(data):
        kitaru.memory.configure(scope_type="execution")
        return data, kitaru.memory.get("note")

    @flow
    def FLOW():
        if flag("broken"):
            raise ValueError("no")
        remember()
        return finish(prepare())
"""
# Runs a command, and does something before or after a method's first call.
INTERCEPT = """
    import os, pkgutil, sys
    from kitaru_zenml.surfaces.cli import main

    target, method, action, *words = sys.argv[1:]
    owner = pkgutil.resolve_name(target)
    original = getattr(owner, method)

    def intercepted(*args, **kwargs):
        setattr(owner, method, original)
        if action == "die":
            os.kill(os.getpid(), 9)
        from world import hold
        hold(action)
        return original(*args, **kwargs)

    setattr(owner, method, intercepted)
    sys.argv[1:] = words
    main()
"""
STORE = "zenml.zen_stores.sql_zen_store:SqlZenStore"


@pytest.fixture
def name():
    """Of this test's flow, since tests share a database."""
    return f"job_{uuid.uuid4().hex[:8]}"


@pytest.fixture
def write(project, name):
    project.write("intercept.py", INTERCEPT)
    return lambda body: project.script(body.replace("FLOW", name), START.replace("FLOW", name))


@pytest.fixture
def start(project, write):
    write(SIMPLE)
    return lambda *mode, **options: project.run("app.py", *mode, **options).exec_id


@pytest.fixture
def parts(zen):
    """Gives a function that tells which parts of an execution are still there."""
    from kitaru_zenml.backend.executions import runs

    def parts(exec_id):
        run = runs.find(exec_id)
        steps = list(run.model.steps.values())
        made = [version for step in steps for versions in step.outputs.values() for version in versions]
        logs = [log.uri for step in steps for log in step.log_collection if Path(log.uri).exists()]
        places = [run.journal.files.uri, *logs, *(version.uri for version in made)]
        assert made and all(Path(place).exists() for place in places)
        snapshot = run.model.snapshot.id

        def left():
            found = {
                "run": zen.list_pipeline_runs(id=exec_id).items,
                "snapshot": zen.list_snapshots(id=snapshot, named_only=False).items,
                "rows": [one for one in made if zen.list_artifact_versions(id=one.id).items],
                "files": [place for place in places if Path(place).exists()]
                + list(Path(run.store.path, "kitaru").glob(f"*/{exec_id}")),
                "pending": zen.list_artifact_versions(version=exec_id).items,
            }
            return {part for part, there in found.items() if there}

        left.journal, left.artifacts, left.logs = Path(run.journal.files.uri), made, logs
        return left

    return parts


WHOLE = {"run", "snapshot", "rows", "files"}


def delete(project, exec_id, *words):
    return project.json("executions", "delete", exec_id, *words)


def open_database():
    path = Path(os.environ["ZENML_CONFIG_PATH"], "local_stores", "default_zen_store", "zenml.db")
    return sqlite3.connect(path, timeout=60)


def edit_database(statement, *values):
    with closing(open_database()) as database, database:
        assert database.execute(statement, values).rowcount == 1


def test_a_delete_removes_every_part_and_frees_the_idempotency_key(project, start, parts, name):
    exec_id, other = start(env={"KEY": name}), start()
    left, others = parts(exec_id), parts(other)

    assert "would be deleted" in project.cli("executions", "delete", exec_id, "--dry-run").stdout
    assert left() == WHOLE

    done = delete(project, exec_id[:13])
    assert (done["exec_id"], done["status"], done["deleted"]) == (exec_id, "completed", True)
    assert (left(), others()) == (set(), WHOLE)
    assert "No execution has the id" in project.error("executions", "delete", exec_id)
    assert start(env={"KEY": name}) != exec_id
    assert project.counts == {"first": 3, "second": 3}


def test_an_execution_that_has_not_ended_is_refused_even_with_force(project, start):
    def refusal(exec_id):
        message = project.error("executions", "delete", exec_id, "--force")
        assert f"executions cancel {exec_id}" in message
        return message

    paused = start("pause")
    worker = project.held("go", project.start("app.py", "hold"))
    assert "it is paused" in refusal(paused)
    assert "it is running" in refusal(worker.exec_id)
    worker.kill()
    assert "it is crashed" in refusal(worker.exec_id)

    project.set("go")
    assert project.json("executions", "resume", worker.exec_id)["result"] == "second"
    assert project.answer(paused, 1)["result"] == "second"
    assert project.counts == {"first": 2, "second": 2}


def test_a_prune_goes_by_when_an_execution_ended(project, start, name):
    old, failed, recent, paused = start(), start("fail"), start(), start("pause")
    for exec_id in (old, failed, recent, paused):
        statement = "UPDATE pipeline_run SET created = ?1, start_time = ?1 WHERE id = ?2"
        edit_database(statement, "2020-01-01 00:00:00.000000", uuid.UUID(exec_id).hex)
    for day, exec_id in enumerate((old, failed), 2):
        statement = "UPDATE pipeline_run SET end_time = ? WHERE id = ?"
        edit_database(statement, f"2020-01-0{day} 00:00:00.000000", uuid.UUID(exec_id).hex)

    def prune(age, *words, flow=name):
        found = project.json("executions", "prune", "--older-than", age, "--flow", flow, *words)
        return [(one["exec_id"], one["deleted"]) for one in found]

    assert prune("30d", "--dry-run") == [(failed, False), (old, False)]
    assert prune("30d", flow=name[:-1]) == []
    assert prune(" 30 D ", "--status", "Failed") == [(failed, True)]
    shown = project.cli("executions", "prune", "--older-than", "1.5h", "--flow", name).stdout
    assert old in shown and "Deleted 1 execution." in shown
    assert prune("0s") == [(recent, True)]
    assert [one["exec_id"] for one in project.json("executions", "list", "--flow", name)] == [paused]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"older_than": "30"}, "a number and a unit"),
        ({"older_than": "3M"}, "a number and a unit"),
        ({"older_than": "-1d"}, "a number and a unit"),
        ({"older_than": -1}, "from 0 to 100 years"),
        ({"older_than": "999999w"}, "from 0 to 100 years"),
        ({"older_than": "1d", "status": "paused"}, "never pruned"),
        ({"older_than": "1d", "status": ""}, "no status"),
        ({"older_than": "1d", "flow": ""}, "is empty"),
    ],
)
def test_a_prune_refuses_what_could_be_misread(zen, options, message):
    from kitaru import KitaruClient
    from kitaru.errors import KitaruUsageError

    with pytest.raises(KitaruUsageError, match=message):
        KitaruClient().executions.prune(**options, dry_run=True)


def test_replays_outlive_their_original(project, write, parts):
    def replay(exec_id, **options):
        return project.json("executions", "replay", exec_id, "--from", "finish", **options)

    write(WITH_A_STEP)
    original = project.run().exec_id
    left = parts(original)
    assert left.logs
    project.set("broken")
    early = replay(original, status=1)["exec_id"]  # it has taken nothing over yet
    (project.folder / "broken.flag").unlink()

    delete(project, original)

    assert project.json("executions", "retry", early)["result"] == ["prepared", "remembered"]
    late = replay(early)
    assert late["result"] == ["prepared", "remembered"]
    delete(project, early)
    assert project.json("artifacts", "get", late["exec_id"], "prepare")["value"] == "prepared"
    assert project.counts == {"remembered": 1, "prepared": 1}

    delete(project, late["exec_id"])
    assert left() == set(), "the last execution that uses an artifact takes it along"
    for exec_id in (original, late["exec_id"]):
        note = project.json("memory", "get", "note", "--scope", exec_id, "--scope-type", "execution")
        assert note["value"] == "remembered"


def test_memory_passes_through_a_deleted_replay_that_never_read_it(project, write):
    write(WITH_A_STEP)
    original = project.run().exec_id
    skip = ("--from", "finish", "--overrides", '{"checkpoint.finish": 0}')
    middle = project.json("executions", "replay", original, *skip)["exec_id"]
    last = project.json("executions", "replay", middle, *skip)["exec_id"]

    delete(project, middle)

    note = project.json("memory", "get", "note", "--scope", last, "--scope-type", "execution")
    assert note["value"] == "remembered"


def test_what_models_other_pipelines_and_the_cache_use_stays(project, write, parts, name, zen):
    write("""
        @checkpoint(cache=True)
        def work(name):
            return effect(name)

        @flow
        def FLOW():
            return [work(f"FLOW {use}") for use in ("model", "pipeline", "nothing")]
    """)
    exec_id = project.run().exec_id
    left = parts(exec_id)
    by_use = {version.load().split()[1]: version for version in left.artifacts}
    project.write(
        "other.py",
        f"""
        from zenml import Model, link_artifact_to_model, pipeline, step
        from zenml.client import Client

        @step
        def use(text: str) -> None: ...

        @pipeline
        def other_{name}():
            use(Client().get_artifact_version("{by_use["pipeline"].id}"))

        if __name__ == "__main__":
            other_{name}()
            kept = Client().get_artifact_version("{by_use["model"].id}")
            link_artifact_to_model(kept, Model(name="{name}"))
        """,
    )
    project.run("other.py")

    delete(project, exec_id)

    assert left() == {"rows", "files"}
    for use in ("model", "pipeline"):
        assert zen.get_artifact_version(by_use[use].id).load() == f"{name} {use}"
    assert not Path(by_use["nothing"].uri).exists()
    assert not zen.list_artifact_versions(id=by_use["nothing"].id).items
    assert project.json("executions", "prune", "--older-than", "0s", "--flow", f"other_{name}") == []
    project.run()
    assert len(project.effects) == 3


@pytest.mark.parametrize(
    ("method", "finish"),
    [("delete_run", "delete"), ("delete_artifact_version", "delete"), ("delete_snapshot", "prune")],
)
def test_a_delete_that_is_killed_leaves_all_or_no_execution_and_can_be_finished(
    project, start, parts, name, method, finish
):
    exec_id = start("fail")
    left = parts(exec_id)

    project.run("intercept.py", STORE, method, "die", "executions", "delete", exec_id, status=-9)

    project.set("fixed")
    if method == "delete_run":
        project.json("executions", "prune", "--older-than", "1d", "--flow", name)
        assert project.json("executions", "retry", exec_id)["result"] == "second"
        assert project.counts == {"first": 1, "second": 1}
        left = parts(exec_id)
    else:
        assert "No execution has the id" in project.error("executions", "retry", exec_id)
    assert left()
    if finish == "delete":
        assert delete(project, exec_id)["deleted"]
    else:
        [done] = project.json("executions", "prune", "--older-than", "1d", "--flow", name)
        assert done["exec_id"] == exec_id
    assert left() == set()


def test_a_retry_cannot_begin_while_a_delete_is_under_way(project, start, parts):
    exec_id = start("fail")
    left = parts(exec_id)
    project.set("fixed")
    deleting = project.start("intercept.py", STORE, "delete_run", "go", "executions", "delete", exec_id)
    project.held("go", deleting)

    assert "another worker owns it" in project.error("executions", "retry", exec_id)

    project.set("go")
    deleting.wait()
    assert (left(), project.effects) == (set(), ["first"])


def test_a_delete_gives_way_to_a_retry_whose_worker_is_on_its_way(project, start, parts):
    from kitaru_zenml.backend.executions import runs

    exec_id = start("fail")
    left, journal = parts(exec_id), runs.find(exec_id).journal
    words = ("kitaru_zenml.engine.journal:Journal", "own", "go", "executions", "delete", exec_id)
    deleting = project.held("go", project.start("intercept.py", *words))
    journal.expect_worker(600)  # as `retry --detach` leaves it

    project.set("go")

    assert "another process is working on it" in deleting.wait(1).stderr
    assert left() == WHOLE and journal.is_owned()


def test_a_delete_leaves_no_metadata_in_a_local_database_but_what_another_run_shares(project, write, name):
    write("""
        from zenml import log_metadata, step

        @step(enable_cache=True)
        def prepare() -> str:
            log_metadata({"word": "FLOW shared"})
            return effect("FLOW output")

        @checkpoint
        def work(word):
            kitaru.log(word=f"{word} in a checkpoint")
            return f"{word} as a result"

        @flow
        def FLOW(word):
            prepare()
            kitaru.log(word=f"{word} in the flow")
            kitaru.wait(name="go", metadata={"word": f"{word} at a gate"})
            return work(word)
    """)

    def words():
        with closing(open_database()) as database:
            values = [value for (value,) in database.execute("SELECT value FROM run_metadata")]
        return Counter(word for value in values for word in re.findall(rf"{name} (\w+)", value))

    first, second = (project.run("app.py", f"{name} {word}").exec_id for word in ("first", "second"))
    project.answer(first, 1)
    project.answer(second, 1)
    assert words() == {"first": 5, "second": 5, "shared": 1}

    delete(project, first)
    assert words() == {"second": 5, "shared": 1}
    delete(project, second)
    assert not words()


def test_a_prune_leaves_an_execution_that_is_retried_after_it_was_listed(project, start, parts, name):
    exec_id = start("fail")
    project.set("fixed")
    words = ("executions", "prune", "--older-than", "0s", "--flow", name)
    journal = "kitaru_zenml.engine.journal:Journal"
    pruning = project.held("go", project.start("intercept.py", journal, "own", "go", *words))
    project.json("executions", "retry", exec_id)
    left = parts(exec_id)

    project.set("go")

    assert "retried in the meantime" in pruning.wait(1).stdout
    assert left() == WHOLE


@pytest.mark.parametrize("has_its_run", [False, True])
def test_a_replay_that_is_being_made_ends_whole_or_is_refused(project, write, name, has_its_run):
    write(WITH_A_STEP)
    original = project.run().exec_id
    before = (
        ("kitaru_zenml.runtime.workers.dispatch", "run_worker")
        if has_its_run
        else (STORE, "get_or_create_run")
    )
    words = ("executions", "replay", original, "--from", "finish")
    replaying = project.held("go", project.start("intercept.py", *before, "go", *words))

    delete(project, original)
    project.set("go")

    replaying.wait(0 if has_its_run else 1)
    assert "Traceback" not in replaying.stderr
    results = [
        project.get(one["exec_id"])["result"] for one in project.json("executions", "list", "--flow", name)
    ]
    assert results == ([["prepared", "remembered"]] if has_its_run else [])
    assert project.counts == {"remembered": 1, "prepared": 1}


def test_a_damaged_journal_needs_force_only_if_the_execution_has_not_ended(project, start, parts):
    ended, paused = start(), start("pause")
    left = [parts(ended), parts(paused)]
    for one in left:
        log = one.journal / "journal.log"
        log.write_bytes(log.read_bytes().replace(b"first", b"frist"))

    delete(project, ended)
    assert f"delete {paused} --force" in project.error("executions", "delete", paused)
    assert left[1]() == WHOLE
    delete(project, paused, "--force")
    assert [one() for one in left] == [set(), set()]


def test_an_execution_whose_journal_is_on_another_machine_is_left_to_that(project, start, parts, name):
    project.edit("import kitaru\n", "import kitaru, socket\nsocket.gethostname = lambda: 'laptop'\n")
    exec_id = start()
    left = parts(exec_id)
    left.journal.rename(project.elsewhere / "journal")

    [kept] = project.json("executions", "prune", "--older-than", "0s", "--flow", name, status=1)
    assert not kept["deleted"] and "its journal is on laptop" in kept["error"]
    assert left() == WHOLE
    delete(project, exec_id, "--force")
    assert left() == set()
