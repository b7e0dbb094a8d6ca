"""A flow to cut short, and the check that the command in its last words brings it home."""

import json
import re
import shlex

SHOP = """
    @checkpoint
    def act(name):
        return effect(name)

    @checkpoint
    def charge():
        effect("charge")
        hold("go")
        return "receipt"

    @flow
    def job():
        try:
            act("reserve")
            charge()
            return act("ship")
        finally:
            act("release")
"""
ONCE = {"reserve": 1, "charge": 1, "ship": 1, "release": 1}
STEPS = ["act", "act_2", "act_3", "charge"]

_IN_ZENML = """
    import json, sys
    from zenml.client import Client
    run = Client().get_pipeline_run(sys.argv[1])
    steps = Client().list_run_steps(pipeline_run_id=run.id, size=100, hydrate=True).items
    print(json.dumps([run.status, sorted([step.name, step.status, len(step.outputs)] for step in steps)]))
"""


def follow_advice(project, process):
    """Run the one command that a process has named."""
    said = process.stdout + process.stderr
    [command] = set(re.findall(r"kitaru'? (executions .*)", said)) or [None]
    assert command and "kitaru_zenml/" not in said, repr(process)
    return project.cli(*shlex.split(command))


def assert_published(project, exec_id, steps=STEPS):
    """ZenML has the run as completed, and each step once, with its output."""
    found = json.loads(project.python(_IN_ZENML, exec_id).stdout.splitlines()[-1])
    assert found == ["completed", [[name, "completed", 1] for name in steps]]


def recover(project, process, counts=ONCE, exec_id=None):
    follow_advice(project, process)
    assert project.counts == counts
    assert_published(project, exec_id or process.exec_id)
