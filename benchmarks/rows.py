"""The table: each row's work, its peers and its target."""

import statistics
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from benchmarks.peers import DBOS, FLOOR, KITARU, LANGGRAPH, LANGGRAPH_TASKS, QUERY, UPSTREAM, ZENML, Peer
from benchmarks.processes import Round
from benchmarks.trials import Trials
from benchmarks.workloads import Workload

Figures = dict[str, float]

PEERS = (UPSTREAM, DBOS, LANGGRAPH, ZENML)
QUICK = (DBOS, LANGGRAPH, FLOOR)
FASTEST = "the fastest peer"
SMALLER = "a tenth of the size"
LONG = 1000


class Target(NamedTuple):
    """Kitaru's figure, divided by another of the row's. With no limit, the ratio is only reported."""

    against: str
    limit: float | None = None


class Row(NamedTuple):
    """It is met if any of its targets is."""

    name: str
    work: str
    unit: str
    measure: Callable[[Trials], Figures]
    targets: list[Target]
    note: str = ""
    # The command that must not have imported ZenML.
    served: str = ""


def percentile_99(values: list[float]) -> float:
    return statistics.quantiles(values, n=100, method="inclusive")[-1]


def waits_of(rounds: list[Round]) -> list[float]:
    return [wait for one in rounds for wait in one["waits"]]


def wholes(found: dict[str, list[Round]]) -> Figures:
    return {name: statistics.median(one["whole"] for one in rounds) for name, rounds in found.items()}


def wait(
    workload: Workload,
    peers: tuple[Peer, ...] = (*PEERS, FLOOR),
    summary: Callable[[list[float]], float] = statistics.median,
) -> Callable[[Trials], Figures]:
    return lambda trials: {
        name: summary(waits_of(rounds)) for name, rounds in trials.calls(workload, (KITARU, *peers)).items()
    }


def whole_run(calls: int) -> Callable[[Trials], Figures]:
    return lambda trials: wholes(trials.long_runs(Workload(calls), (KITARU, *PEERS)))


def resumed(figure: str, *peers: Peer) -> Callable[[Trials], Figures]:
    return lambda trials: {peer.name: getattr(trials.resume(peer, LONG), figure) for peer in (KITARU, *peers)}


def served_query(verb: str, trials: Trials) -> Figures:
    return {KITARU.name: trials.served_query(verb), UPSTREAM.name: trials.query(verb)[UPSTREAM.name]}


def answer(trials: Trials, by_http: bool) -> Figures:
    return {KITARU.name: trials.served_answer(by_http), UPSTREAM.name: trials.upstream_answer()}


def long_flow(figure: Callable[[Round], float], trials: Trials) -> Figures:
    return {SMALLER: figure(trials.run_alone(LONG)), KITARU.name: figure(trials.run_alone(10 * LONG))}


def long_list(way: str, trials: Trials) -> Figures:
    return dict(zip((SMALLER, KITARU.name), trials.listings((200, 2000))[way], strict=True))


def of_upstream(limit: float) -> list[Target]:
    return [Target(UPSTREAM.name, limit)]


HALF = [Target(FASTEST, 0.5)]
HALF_OR_FLOOR = [*HALF, Target(FLOOR.name, 1.5)]
FLAT = [Target(SMALLER, 1.2)]
LIGHT_PEERS = [Target(DBOS.name), Target(LANGGRAPH.name)]

ROWS = [
    Row("1kb", "Wait for a checkpoint of 1 kB", "ms", wait(Workload(100)), HALF),
    Row("100kb", "Wait, 100 kB of text", "ms", wait(Workload(40, 100_000)), HALF_OR_FLOOR),
    Row("10mb", "Wait, 10 MB of text", "ms", wait(Workload(5, 10_000_000)), HALF_OR_FLOOR),
    Row("rows", "Wait, 1,000 dicts", "ms", wait(Workload(20, 100_000, as_rows=True), QUICK), HALF_OR_FLOOR),
    Row("models", "Wait, 10 pydantic models", "ms", wait(Workload(60, as_model=True)), HALF_OR_FLOOR),
    Row(
        "many-models",
        "Wait, 1,000 pydantic models",
        "ms",
        wait(Workload(20, 100_000, as_model=True), QUICK),
        HALF_OR_FLOOR,
    ),
    Row(
        "async",
        "Wait, async",
        "ms",
        wait(Workload(60, shape="async"), (DBOS, LANGGRAPH, ZENML, FLOOR)),
        HALF_OR_FLOOR,
        "upstream does not await an async flow",
    ),
    Row("fan-out", "Wait a call, 100-way fan-out", "ms", wait(Workload(102, shape="fan-out")), HALF_OR_FLOOR),
    Row(
        "p99",
        "Wait at the 99th percentile, calls of 50 ms",
        "ms",
        wait(Workload(100, body_seconds=0.05), PEERS, percentile_99),
        [Target(FASTEST, 1)],
    ),
    Row("published", "Whole run of 300, published in ZenML", "s", whole_run(300), of_upstream(0.25)),
    Row("stored", "Whole run of 300, until all is stored", "s", whole_run(300), LIGHT_PEERS),
    Row(
        "fixed-cost",
        "Fixed cost: whole run of one call",
        "ms",
        lambda trials: wholes(trials.calls(Workload(1), (KITARU, *PEERS))),
        LIGHT_PEERS,
    ),
    Row(
        "replay",
        "Replaying one checkpoint of 1,000",
        "ms",
        resumed("replay_seconds", UPSTREAM, DBOS, LANGGRAPH_TASKS),
        HALF,
        "a LangGraph graph loads its last state and replays nothing; ZenML steps were not measured",
    ),
    Row(
        "resume",
        "Resume of 1,000, command to first new call",
        "s",
        resumed("whole_seconds", UPSTREAM, DBOS, LANGGRAPH),
        [*of_upstream(0.5), *LIGHT_PEERS],
    ),
    Row(
        "cold",
        "Cold script with one checkpoint",
        "s",
        lambda trials: trials.cold_script((KITARU, UPSTREAM, DBOS, LANGGRAPH)),
        [*of_upstream(0.8), *LIGHT_PEERS],
    ),
    Row(
        "help",
        "`kitaru --help`",
        "s",
        lambda trials: trials.start_up(lambda place: place.kitaru("--help")),
        of_upstream(0.1),
    ),
    Row(
        "import",
        "`import kitaru`",
        "s",
        lambda trials: trials.start_up(lambda place: [str(place.python), "-c", "import kitaru"]),
        of_upstream(0.1),
    ),
    Row("list", "`executions list`, no server", "s", lambda on: on.query("list"), [Target(QUERY.name, 1)]),
    Row("get", "`executions get`, no server", "s", lambda on: on.query("get"), [Target(QUERY.name, 1)]),
    Row(
        "list-served",
        "`executions list`, server up",
        "s",
        partial(served_query, "list"),
        of_upstream(0.1),
        served="list",
    ),
    Row(
        "get-served",
        "`executions get`, server up",
        "s",
        partial(served_query, "get"),
        of_upstream(0.1),
        served="get",
    ),
    Row(
        "answer",
        "Answer by command to first new call, server up",
        "s",
        partial(answer, by_http=False),
        of_upstream(0.25),
    ),
    Row(
        "answer-http",
        "Answer by HTTP to first new call",
        "s",
        partial(answer, by_http=True),
        of_upstream(0.25),
    ),
    Row(
        "long-wait",
        "Wait in a run of 10,000 calls",
        "ms",
        partial(long_flow, lambda run: statistics.median(run["waits"])),
        FLAT,
    ),
    Row(
        "long-run",
        "Whole run of 10,000, for each call",
        "ms",
        partial(long_flow, lambda run: run["whole"] / (len(run["waits"]) + 1)),
        FLAT,
    ),
    Row("long-list", "`executions list` of 2,000, no server", "s", partial(long_list, "command"), FLAT),
    Row("long-list-http", "Listing by HTTP, of 2,000", "ms", partial(long_list, "api"), FLAT),
    Row(
        "memory",
        "Peak memory of a run of 1,000",
        "MB",
        resumed("peak_bytes", UPSTREAM, DBOS, LANGGRAPH),
        [*of_upstream(1), *LIGHT_PEERS],
    ),
]
