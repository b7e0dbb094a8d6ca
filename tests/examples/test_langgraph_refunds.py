"""The LangGraph example, run as its README says."""

from pathlib import Path

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "langgraph_refunds" / "refunds.py"


def test_an_approved_refund_is_paid_once_by_another_process(project):
    paused = project.run(EXAMPLE)
    assert "Allow desk to call refund(order=1042, amount=59.0)?" in paused.stdout
    answered = project.cli("executions", "input", paused.exec_id, "--value", "true").stdout
    for line in ("Opening the ticket", "Looking up order 1042"):
        assert (paused.stdout.count(line), answered.count(line)) == (1, 0)
    assert (paused.stdout.count("Refunding"), answered.count("Refunding $59.00")) == (0, 1)
    assert "Mailing ada@example.com: We are sorry, and have refunded $59.00." in answered
    statuses = {call["name"]: call["status"] for call in project.get(paused.exec_id)["checkpoints"]}
    assert {statuses[name] for name in ("redact", "clerk", "refund_tool", "reply")} == {"completed"}
