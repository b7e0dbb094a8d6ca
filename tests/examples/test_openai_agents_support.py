"""The support desk, run as its README says."""

from pathlib import Path

import pytest

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "openai_agents_support" / "support.py"


@pytest.mark.parametrize("answer", [True, False])
def test_a_large_refund_waits_for_a_person(project, answer):
    paused = project.run(EXAMPLE)
    assert 'Allow billing to call refund(order="A-1042", amount=349.0)?' in paused.stdout
    assert "Refunding" not in paused.stdout
    answered = project.cli("executions", "input", paused.exec_id, "--value", str(answer).lower()).stdout
    assert ("Looking up" in answered, answered.count("Refunding $349.00")) == (False, answer)
    result = project.get(paused.exec_id)["result"]
    assert result["actions"] == ["looked up A-1042", "refunded A-1042"][: 1 + answer]
    assert result["reply"]["resolved"] == answer
