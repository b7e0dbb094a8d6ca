"""Opens ZenML and lists the newest runs, or gets one with its steps."""

import sys

from zenml.client import Client

if sys.argv[1] == "list":
    for run in Client().list_pipeline_runs(sort_by="desc:created", size=20).items:
        print(run.id, run.status)
else:
    run = Client().get_pipeline_run(sys.argv[2])
    print(run.id, run.status, *(f"{name} {step.status}" for name, step in run.steps.items()))
