"""Does the one thing that an order needs next, as its user would, unless it is killed first."""

import json
import sys

import killer


def start(order):
    from orders import fulfil

    import kitaru

    try:
        return fulfil.with_options(idempotency_key=order).run(order).exec_id
    except kitaru.KitaruExecutionError as error:
        # An earlier start got as far as creating the execution.
        assert kitaru.KitaruClient().executions.get(error.exec_id).status == "crashed", error
        return error.exec_id


def go_on(order, exec_id, verb):
    from kitaru import KitaruClient

    executions = KitaruClient(dedicated=True).executions
    execution = executions.get(exec_id)
    if gate := execution.pending_wait:
        execution = executions.input(exec_id, wait=gate.name, value=f"{gate.name} of {order}")
    elif execution.status != "completed":
        execution = getattr(executions, verb if execution.status == "crashed" else "resume")(exec_id)
    assert not execution.failure, execution.failure.traceback
    return execution.status


def main(order, exec_id=None, verb="resume", lease=30, after=None, aim=None, before=None):
    killer.enter("resuming" if exec_id else "start-up")
    if after:
        killer.die_in(after)
    if aim:
        killer.aim(**aim)
    if before:
        killer.die_before(before)

    from kitaru_zenml.engine.journal import ObjectJournal

    ObjectJournal.__init__.__kwdefaults__["lease"] = lease
    print(f"status {go_on(order, exec_id, verb)}" if exec_id else f"execution {start(order)}", flush=True)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
