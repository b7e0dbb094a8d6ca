"""Kills at chosen places. ZenML commits one request in several parts, and most of these fall between two."""

import pytest

from .storm import Storm


@pytest.fixture
def storm(project):
    return Storm(project)


def kill_before(storm, order, *tables):
    """Kill the order's next process before it adds a row to the last table, once it has to the others."""
    assert storm.advance(order, before=[f"INSERT INTO {table} " for table in tables])


def test_a_half_published_step_is_made_whole(storm):
    order = storm.new_order()
    kill_before(storm, order, "artifact_visualization")
    kill_before(storm, order, "step_run_output_artifact")
    kill_before(storm, order, "step_run_input_artifact")  # of a completed step
    kill_before(storm, order, "step_run", "step_run", "step_run_input_artifact")  # of a failed one
    storm.advance(order)
    kill_before(storm, order, "step_run_input_artifact")  # of a running one
    storm.complete(order)
    storm.audit()


def test_a_half_written_run_gate_or_memory_is_made_whole(storm):
    order = storm.new_order()
    kill_before(storm, order, "pipeline_run")  # the journal is there already
    kill_before(storm, order, "pipeline_run", "run_metadata")
    storm.advance(order)
    kill_before(storm, order, "run_wait_condition", "run_metadata")
    kill_before(storm, order, "artifact_version", "step_run_output_artifact")  # of the memory
    storm.advance(order)
    kill_before(storm, order, "pipeline_run_output")
    storm.complete(order)
    storm.audit()


def test_a_half_created_database_is_created_again(storm, project):
    project.use_new_store()
    order = storm.new_order()
    assert storm.advance(order, before=["CREATE TABLE stack ", "CREATE TABLE"]) == "database"
    kill_before(storm, order, "stack")  # the default stack's components are there already
    storm.advance(order)
    assert project.get(order.exec_id)["pending_wait"]["name"] == "first"


def test_an_id_that_was_handed_out_is_listed_and_recoverable(project):
    project.script(
        """
        @checkpoint
        def charge():
            hold("go")
            return effect("charged")

        @flow
        def job():
            return charge()
        """,
        main="print(job.start().exec_id, flush=True); os.kill(os.getpid(), 9)",
    )
    exec_id = project.run(status=-9).stdout.strip()
    assert project.json("executions", "list", "--status", "crashed")[0]["exec_id"] == exec_id
    project.set("go")
    assert project.json("executions", "resume", exec_id)["result"] == "charged"
    assert project.effects == ["charged"]
