"""The harness's arithmetic, its checks, and Kitaru's side of it at a tiny size. Nothing here judges speed."""

import json
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from benchmarks.__main__ import measure, save
from benchmarks.peers import FLOOR, KITARU
from benchmarks.processes import Failure, Place
from benchmarks.results import Result
from benchmarks.rows import ROWS
from benchmarks.trials import Trials
from benchmarks.verdicts import Verdict, conclude, number
from benchmarks.workloads import Workload, waits

ROW = {row.name: row for row in ROWS}


@pytest.fixture
def trials(tmp_path):
    with Trials(lambda _: Path(sys.executable), rounds=1, scratch=str(tmp_path), shrink=1000) as trials:
        yield trials


@pytest.mark.parametrize(
    ("row", "ours", "floor", "outcome"),
    [
        ("1kb", 2, 1, "met"),
        ("1kb", 2.1, 2, "missed"),
        ("10mb", 3, 2, "met"),
        ("10mb", 3.1, 2, "missed"),
        ("stored", 400, 1, "no target"),
    ],
)
def test_a_row_is_held_to_the_fastest_peer_or_where_allowed_the_floor(row, ours, floor, outcome):
    figures = {"Kitaru": ours, "Upstream": 100, "DBOS": 4, "LangGraph": 5, "Floor": floor}
    result = Result(ROW[row], figures)
    assert result.ratios[0][:2] == ("DBOS", ours / 4)
    assert (result.outcome, result.is_missed) == (outcome, outcome == "missed")


def test_waits_leave_out_the_bodies():
    spans = [(0, 10), (11, 20), (12, 21), (24, 30)]
    assert waits([spans[0], spans[1], spans[3]], "sequence") == [1, 4]
    assert waits(spans, "fan-out") == [7]


def test_figures_have_three_digits():
    assert [number(figure) for figure in (0.00012345, 1.5, 100, 12345, 0)] == [
        "0.000123",
        "1.5",
        "100",
        "12,300",
        "0",
    ]


def test_a_missed_target_fails_the_command():
    conclude([Verdict("at the limit", 1, 1)])
    with pytest.raises(SystemExit, match=r"^Missed: slow$"):
        conclude([Verdict("slow", 1.01, 1), Verdict("quick", 0.1, 1)])


def test_wins_losses_and_failures_reach_the_json_the_table_and_the_chart(tmp_path):
    def fail(_):
        raise Failure("no steps")

    results = [
        Result(ROW["1kb"], {"Kitaru": 0.001, "DBOS": 0.01}),
        Result(ROW["stored"], {"Kitaru": 10, "DBOS": 1, "LangGraph": 0.1}),
        measure(ROW["help"]._replace(measure=fail), None),
    ]
    save(results, {"DBOS": "synchronous=FULL"}, tmp_path)

    rows = json.loads((tmp_path / "figures.json").read_text())["rows"]
    assert [row["outcome"] for row in rows] == ["met", "no target", "failed"]
    assert (rows[0]["figures"], rows[2]["failure"]) == ({"Kitaru": 1, "DBOS": 10}, "no steps")
    table = (tmp_path / "table.md").read_text()
    for text in ("| 1 ms | DBOS 10 | 0.1 of DBOS |", "100 of LangGraph", "**failed**", "synchronous=FULL"):
        assert text in table
    chart = ElementTree.parse(tmp_path / "performance.svg").getroot()
    bars = [(float(bar.get("x")), float(bar.get("width"))) for bar in chart if bar.get("height") == "12"]
    (win_x, win), (loss_x, loss), (_, greater_loss) = bars
    assert (win_x + win, loss, greater_loss) == pytest.approx((loss_x, win, 2 * win), abs=0.2)


def test_a_served_command_that_imports_zenml_fails_its_row_and_keeps_its_figure(trials):
    row = ROW["list-served"]._replace(measure=lambda _: {"Kitaru": 1, "Upstream": 20})
    for imports, outcome in ((False, "met"), (True, "failed")):
        trials.imports_zenml["list"] = imports
        result = measure(row, trials)
        assert (result.outcome, result.ratios[0].value) == (outcome, 0.05)


@pytest.mark.parametrize(
    ("honest", "lazy", "complaint"),
    [
        ("range(workload.calls)", "range(2)", "2 bodies ran of 3"),
        ("orjson.dumps(value)", "orjson.dumps(None)", "results of only 0 calls"),
    ],
)
def test_a_peer_that_skips_work_gets_no_figure(tmp_path, honest, lazy, complaint):
    place = Place(tmp_path, script=FLOOR.script)
    script = tmp_path / "flows.py"
    script.write_text(script.read_text().replace(honest, lazy))
    with place.worker() as run, pytest.raises(Failure, match=complaint):
        run(Workload(4))


def test_kitaru_and_the_floor_do_each_kind_of_work(trials):
    for workload, count in [
        (Workload(4, as_model=True), 3),
        (Workload(4, shape="async"), 3),
        (Workload(4, shape="fan-out"), 1),
    ]:
        found = trials.calls(workload, (KITARU, FLOOR))
        assert {name: len(run["waits"]) for name, [run] in found.items()} == {"Kitaru": count, "Floor": count}
    assert "synchronous=FULL" in trials.settings["Kitaru"]
