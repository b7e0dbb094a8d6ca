"""When an execution should go on with nobody asking, and doing that exactly once.

All that decides it is in the journal, so supervisors need no state of their own and agree with each other.
"""

from __future__ import annotations

import time

from kitaru_zenml.backend.executions.runs import Run
from kitaru_zenml.engine.history import History
from kitaru_zenml.engine.status import ExecutionStatus as Status
from kitaru_zenml.errors import KitaruError, KitaruOwnershipError
from kitaru_zenml.runtime import notices
from kitaru_zenml.runtime.launching.launch import Launch
from kitaru_zenml.runtime.steering import standing
from kitaru_zenml.runtime.workers import children, dispatch

# How often an execution is woken without getting any further, and the first wait between those times.
MAX_WAKINGS = 5
FIRST_BACKOFF = 5.0


def due(run: Run, history: History, status: Status) -> float | None:
    """When to wake a paused or a crashed execution, or None if that is for a person to do."""
    if history.is_stuck or not Launch.of(history).is_importable:
        return None
    moment = (
        0.0 if status == Status.CRASHED or run.journal.cancel_requested() else _end_of_pause(run, history)
    )
    if moment is None or not history.wakings:
        return moment
    backoff: float = FIRST_BACKOFF * 2 ** (len(history.wakings) - 1)
    return max(moment, history.wakings[-1] + backoff)


def _end_of_pause(run: Run, history: History) -> float | None:
    if history.ended_as == "paused" and history.end and "waiting" not in history.end.fields:
        return None  # Ctrl-C
    if gate := standing.open_gate(run, history):
        deadline: float | None = gate.asked.fields["deadline"] if gate.asked else None
        return deadline
    answered = history.answered
    if answered and history.end and answered.seq > history.end.seq:
        left_until: float | None = answered.fields["left_until"]
        return left_until
    return standing.wakes_at(history) or 0.0


def wake(run: Run) -> bool:
    """Start a worker if the execution is still due. Gives whether one was started."""
    began = time.time()
    if run.refresh().status() not in (Status.PAUSED, Status.CRASHED):
        return False
    try:
        writer = run.journal.own()
    except KitaruOwnershipError:
        return False
    with writer:
        history, status = History(writer.records), run.refresh().published_status
        if run.is_local and history.wakings and history.wakings[-1] >= began:
            # Another supervisor came first, and taking ownership has erased the note that its worker is near.
            run.journal.expect_worker(children.START_UP)
            return False
        if status == Status.RUNNING and not run.awaits_its_job:
            status = Status.CRASHED
        moment = due(run, history, status) if status in (Status.PAUSED, Status.CRASHED) else None
        if moment is None or moment > time.time():
            return False
        if len(history.wakings) >= MAX_WAKINGS:
            writer.append("stuck", {})
            last = run.model.get_body().status_reason or ""
            reason = f"The supervisor gave up: woken {MAX_WAKINGS} times, it got no further. {last}"
            run.move_to(run.published_status, reason.strip())
            notices.say(f"gave up on {run.flow_name} ({run.id})")
            return False
        writer.append("woken", {"at": time.time()})
        action: standing.Action = "cancel" if writer.cancel_requested() else "resume"
        try:
            dispatch.run_worker(run, action, history, "detached", writer)
        except KitaruError as error:
            # A secret that is missing, say. A failed submission has said so itself, and has let go.
            if run.is_local:
                writer.check()
                run.move_to(run.published_status, str(error).partition("\n")[0])
            raise
    return True
