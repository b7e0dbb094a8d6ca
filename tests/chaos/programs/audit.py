"""Holds the ledgers of finished orders against Kitaru and ZenML. Prints the faults and the counts."""

import json
import sys
from collections import Counter, namedtuple
from datetime import datetime

from orders import HERE, REFUSALS
from zenml.utils.pagination_utils import depaginate

from kitaru import KitaruClient, memory
from kitaru_zenml.backend.connection import client

Line = namedtuple("Line", "event label receipt key process")
LABELS = ["pay0", "pay1", "pay2", "flaky", "pack0", "pack1", "ship0", "ship1", "slow", "close"]
UPSTREAM = {"pay1": "pay0", "pay2": "pay1", "flaky": "pay2", "slow": "pay0"}

faults, counts = [], Counter()


def expect(what, found, wanted):
    if found != wanted:
        faults.append(f"{what}: {found!r}, not {wanted!r}")


def audit_effects(order):
    """Gives what each call must have returned: the receipt of its last run."""
    lines = [Line(*line.split()) for line in (HERE / f"{order}.ledger").read_text().splitlines()]
    results = {}
    for label in LABELS:
        own = [line for line in lines if line.label == label]
        events = [line.event for line in own]
        runs = [line for line in own if line.event == "ran"]
        where = f"{order} {label}"
        expect(f"{where}, runs after the flow saw it return", events[events.index("saw") :].count("ran"), 0)
        expect(
            f"{where}, receipts", {line.receipt for line in own if line.event == "saw"}, {runs[-1].receipt}
        )
        expect(f"{where}, idempotency keys", len({line.key for line in runs}), 1)
        unrefused = Counter(line.process for line in runs)
        unrefused.subtract(line.process for line in own if line.event == "refused")
        expect(f"{where}, most runs in one process", max(unrefused.values()), 1)
        counts.update({"effects": len(runs), "in-flight repeats": unrefused.total() - 1, "calls": 1})
        results[label] = {"label": label, "receipt": runs[-1].receipt}
    expect(f"{order}, keys", len({line.key for line in lines if line.event == "ran"}), len(LABELS))
    answers = [f"first of {order}", f"second of {order}"]
    results["close"] |= {"results": [results[label] for label in LABELS[:-1]], "answers": answers}
    return results


def audit_steps(order, exec_id, results):
    """Gives the id of each call's artifact."""
    steps = depaginate(client().list_run_steps, pipeline_run_id=exec_id, hydrate=True, sort_by="asc:version")
    counts["steps"] += len(steps)
    gates = [(step.name.partition("#")[0], step.status) for step in steps if step.config.step_operator]
    steps = [step for step in steps if not step.config.step_operator]
    has_operator = "step_operator" in client().active_stack_model.components
    expect(
        f"{order}, gate steps",
        sorted(gates),
        [("first", "completed"), ("second", "completed")] * has_operator,
    )
    expect(f"{order}, steps", len({step.name for step in steps}), len(LABELS))
    outputs = {}
    for label in LABELS:
        *earlier, last = own = [step for step in steps if step.config.parameters["label"] == label]
        where = f"{order} {label}"
        # A refusal that was in flight at a kill was never recorded.
        expect(f"{where}, too many versions", len(earlier) > REFUSALS * (label == "flaky"), False)
        expect(
            f"{where}, statuses", [step.status for step in own], ["retried"] * len(earlier) + ["completed"]
        )
        linked = [artifact for artifacts in last.outputs.values() for artifact in artifacts]
        expect(f"{where}, outputs", [artifact.load() for artifact in linked], [results[label]])
        expect(f"{where}, views", [len(artifact.visualizations or ()) for artifact in linked], [1])
        outputs[label] = linked[0].id if linked else None
        for step in own if label in UPSTREAM else ():
            inputs = [artifact.id for artifact in step.inputs.get("after", ())]
            expect(f"{where}, inputs", inputs, [outputs[UPSTREAM[label]]])
    artifacts = depaginate(client().list_artifact_versions, uri=f"contains:/{exec_id}/")
    counts["artifacts"] += len(artifacts)
    expect(f"{order}, artifacts", Counter(one.id for one in artifacts), Counter(outputs.values()))
    return outputs


def audit(order, exec_id):
    results = audit_effects(order)
    execution = KitaruClient().executions.get(exec_id)
    expect(f"{order}, ending", (execution.status, execution.result), ("completed", results["close"]))
    outputs = audit_steps(order, exec_id, results)
    run = client().get_pipeline_run(exec_id)
    expect(f"{order}, the run's outputs", [one.id for one in run.outputs.values()], [outputs["close"]])
    expect(f"{order}, the run's arguments", run.run_metadata.get("arguments"), {"order": order})
    gates = client().list_run_wait_conditions(pipeline_run=exec_id, sort_by="asc:name", hydrate=True).items
    expect(f"{order}, gates", [gate.result for gate in gates], results["close"]["answers"])
    expect(f"{order}, the gate's metadata", gates[0].run_metadata.get("order"), order)
    expect(f"{order}, memory versions", [entry.version for entry in memory.history(order)], [1])
    expect(f"{order}, memory", memory.get(order), results["pay0"]["receipt"])


def audit_store(exec_ids, since):
    """There is no execution or memory step besides those of the orders."""
    runs = depaginate(client().list_pipeline_runs, pipeline_name="equals:fulfil")
    ours = [str(run.id) for run in runs if run.created >= since]
    expect("executions", sorted(ours), sorted(exec_ids))
    keeper = client().get_pipeline_run("kitaru-memory")
    steps = depaginate(client().list_run_steps, pipeline_run_id=keeper.id)
    expect(
        "memory steps", [len(step.outputs) for step in steps if step.created >= since], [1] * len(exec_ids)
    )


if __name__ == "__main__":
    orders, since = json.loads(sys.argv[1]), datetime.fromisoformat(sys.argv[2])
    memory.configure(scope="fulfil", scope_type="flow")
    for order, exec_id in orders.items():
        audit(order, exec_id)
    audit_store(orders.values(), since)
    print(json.dumps({"faults": faults, "counts": counts}))
