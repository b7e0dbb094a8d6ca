"""Compares the server on a large store with the server on a small one, and measures it at idle."""

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.processes import Place
from benchmarks.stores import busy, clone_executions, local_server, median_get, settle
from benchmarks.verdicts import Verdict, conclude, parser_of, positive
from benchmarks.workloads import require
from kitaru_zenml.operations.supervisor import RESCAN

SMALL, LARGE, CALLS = 20, 2000, 2000
LISTS = ("/", "/inbox", "/api/executions")
MAX_RATIO, MAX_IDLE_PERCENT = 3, 2

FLOWS = """
import sys
import kitaru
from kitaru import checkpoint, flow

@checkpoint
def call(number: int) -> str:
    return f"value {number} ".ljust(1000, "x")

@flow
def job(calls: int, asks: bool) -> None:
    for number in range(calls):
        call(number)
    if asks:
        kitaru.wait("Go on?", schema=bool)

if __name__ == "__main__":
    job.run(int(sys.argv[1]), "asks" in sys.argv)
"""


def run(place: Place, calls: int, *, asks: bool = False) -> str:
    said = place.call(place.script(calls, *["asks"] * asks)).output
    return str(re.findall(r"started \((.{36})\)", said)[0])


def lists(place: Place, rounds: int, idle_seconds: int) -> Iterator[Verdict]:
    times: dict[int, dict[str, float]] = {}
    paused, completed = run(place, 3, asks=True), run(place, 3)
    mix = [completed, completed, completed, paused]
    for size, copies in ((SMALL, mix[1:3] + mix * (SMALL // 4 - 1)), (LARGE, mix * ((LARGE - SMALL) // 4))):
        clone_executions(place, copies)
        with local_server(place) as (http, server):
            scan = settle(server)
            times[size] = {path: median_get(http, path, rounds) for path in LISTS}
            for status, count in (("paused", size // 4), ("completed", size * 3 // 4)):
                last_page = http.get(
                    "/api/executions", params={"status": status, "limit": 5, "page": count // 5}
                )
                require(last_page.json()["count"] == 5, f"fewer than {count} executions are {status}")
            if size == LARGE:
                idle = busy(server, idle_seconds) / idle_seconds + scan / RESCAN
    for path in LISTS:
        small, large = times[SMALL][path], times[LARGE][path]
        what = f"{path}, {large * 1000:.0f} ms with {LARGE} over {small * 1000:.0f} ms with {SMALL}"
        yield Verdict(what, large / small, MAX_RATIO)
    what = f"% of a core at idle, with a scan of {scan:.1f} s every {RESCAN:g} s"
    yield Verdict(what, 100 * idle, MAX_IDLE_PERCENT)


def long_page(place: Place) -> Verdict:
    path = f"/executions/{run(place, CALLS)}"
    with local_server(place) as (http, server):
        settle(server)
        took, page = median_get(http, path, 3), http.get(path).text
    shown = len(set(re.findall(r"value (\d+) x", page)))
    what = (
        f"Values on the page of {CALLS} calls, which takes {took * 1000:.0f} ms and {len(page) / 1000:.0f} kB"
    )
    return Verdict(what, shown, CALLS - 1)


def main() -> None:
    parser = parser_of("benchmarks.server", __doc__, rounds=15)
    parser.add_argument("--idle", type=positive, default=30, help="for how many seconds to watch it idle")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
        place = Place(Path(folder))
        (place.folder / "flows.py").write_text(FLOWS)
        conclude([*lists(place, options.rounds, options.idle), long_page(place)])


if __name__ == "__main__":
    main()
