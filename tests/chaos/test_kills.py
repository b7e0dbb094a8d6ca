"""The chaos run on the local stack. `--kills` and `--seed` make it longer, or another."""

import pytest

from .storm import Storm


@pytest.mark.timeout(0)  # each process has a limit of its own
def test_random_kills_lose_and_repeat_nothing(project, pytestconfig, record_property):
    kills = pytestconfig.getoption("kills") or 10
    storm = Storm(project, pytestconfig.getoption("seed"))
    if on_a_new_database := kills // 20:
        storm.create_database(on_a_new_database)
    storm.rage(kills)
    record_property("chaos", {"stack": "local"} | storm.figures())


def test_the_audit_notices_a_finished_call_that_ran_again(project):
    storm = Storm(project)
    order = storm.new_order()
    storm.complete(order)
    ledger = project.folder / f"{order.name}.ledger"
    lines = ledger.read_text().splitlines(keepends=True)
    ledger.write_text("".join([*lines, lines[0]]))
    with pytest.raises(AssertionError, match="pay0, runs after the flow saw it return: 1"):
        storm.audit()
