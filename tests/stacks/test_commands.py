"""`kitaru stack`, on local stacks."""

import pytest

GATED = """
    @flow
    def job():
        return kitaru.wait(name="go")
"""


def current(project, **options):
    return project.json("stack", "current", **options)["name"]


def test_the_chosen_stack_sticks_and_the_environment_wins(own):
    assert own.json("stack", "create", "one")["is_active"]
    assert not own.json("stack", "create", "two", "--no-activate")["is_active"]
    assert current(own) == "one"
    own.cli("stack", "use", "two")
    own.script(GATED, "job.run()")
    assert own.get(own.run().exec_id)["stack_name"] == "two"
    named = {"env": {"KITARU_STACK": "one"}}
    listed = [(one["name"], one["is_active"]) for one in own.json("stack", "list", **named)]
    assert listed == [("two", False), ("one", True), ("default", False)]
    assert own.json("status", **named)["stack"] == "one"


def test_a_project_starts_with_the_active_stack_and_then_has_its_own(own):
    code = """
        import kitaru, pathlib
        kitaru.create_stack("outer")
        kitaru.create_stack("inner", activate=False)
        kitaru.KitaruClient().init(pathlib.Path())
        assert kitaru.current_stack().name == "outer"
        kitaru.use_stack("inner")
    """
    own.python(code, cwd=own.folder)
    assert (current(own, cwd=own.folder), current(own)) == ("inner", "outer")


def test_a_stack_that_cannot_run_flows_is_refused(own):
    pytest.importorskip("kubernetes")
    own.python("""
        from kitaru_zenml.backend.connection import client
        from zenml.enums import StackComponentType as Kind
        client().create_stack_component("far", "kubernetes", Kind.ORCHESTRATOR, {"incluster": True})
        client().create_stack("far", {Kind.ORCHESTRATOR: "far", Kind.ARTIFACT_STORE: "default"})
    """)
    assert "could not reach the journal" in own.error("stack", "use", "far")
    assert current(own) == "default"


def test_a_refused_stack_leaves_nothing_behind(own):
    remote = ["--type", "vertex", "--artifact-store", "gs://b", "--container-registry", "r", "--region", "x"]
    for words, message in [
        (["default"], "already"),
        (["new", *remote], "kitaru login URL"),
        (["new", "--extra", "step_operator.notify=me"], "has no setting notify"),
        (["new", "--extra", "step_operator.default_timeout=-1"], "greater than 0"),
        (["new", "--artifact-store", own.folder / "world.py" / "store"], "new"),
    ]:
        assert message in own.error("stack", "create", *words)
    assert [one["name"] for one in own.json("stack", "list")] == ["default"]
    own.python("""
        from kitaru_zenml.backend.connection import client
        assert {one.name for one in client().list_stack_components()} == {"default"}
    """)


def test_a_stack_is_kept_while_it_is_active_or_needed(own):
    own.cli("stack", "create", "one")
    assert "is active" in own.error("stack", "delete", "one")
    own.script(GATED, "job.run()")
    exec_id = own.run().exec_id
    assert exec_id in own.error("stack", "delete", "one")
    own.cli("stack", "delete", "one", "--force", "--recursive")
    assert current(own) == "default"
    assert own.get(exec_id)["pending_wait"]["name"] == "go"
    assert "deleted" in own.error("executions", "input", exec_id, "--value", "1")
    own.cli("stack", "create", "one")


def test_a_component_that_another_stack_uses_is_kept(own):
    own.python("""
        import kitaru
        from kitaru_zenml.backend.connection import client
        from zenml.enums import StackComponentType as Kind
        kitaru.create_stack("one", activate=False)
        [shared] = client().get_stack("one").components[Kind.ORCHESTRATOR]
        client().create_stack("two", {Kind.ORCHESTRATOR: shared.id, Kind.ARTIFACT_STORE: "default"})
        kitaru.delete_stack("one", recursive=True)
        assert [one.id for one in client().list_stack_components(name="startswith:one")] == [shared.id]
    """)
