"""Measures Kitaru and its peers, each in an environment of its own, and holds Kitaru to its targets."""

import json
import shutil
import sys
import time
from pathlib import Path

import httpx

from benchmarks.chart import draw
from benchmarks.environments import ROOT, python_of
from benchmarks.processes import Failure
from benchmarks.results import Result, markdown
from benchmarks.rows import ROWS, Row
from benchmarks.trials import Trials
from benchmarks.verdicts import exit_if_missed, machine, parser_of

QUICK = 20


def measure(row: Row, trials: Trials) -> Result:
    """A row that fails does not cost the others their figures."""
    try:
        figures = row.measure(trials)
    except (Failure, httpx.HTTPError) as failure:
        return Result(row, {}, str(failure))
    if row.served and trials.imports_zenml[row.served]:
        return Result(row, figures, "The command imported ZenML though the server was up.")
    return Result(row, figures)


def save(results: list[Result], settings: dict[str, str], folder: Path) -> None:
    command = " ".join(["python -m benchmarks", *sys.argv[1:]])
    about = {"command": command, "machine": machine(), "settings": settings}
    folder.mkdir(parents=True, exist_ok=True)
    rows = [result.as_json() for result in results]
    (folder / "figures.json").write_text(json.dumps(about | {"rows": rows}, indent=2) + "\n")
    (folder / "table.md").write_text(
        f"Measured with `{command}` on {machine()}.\n\n{markdown(results, settings)}"
    )
    (folder / "performance.svg").write_text(draw(results))


def main() -> None:
    names = [row.name for row in ROWS]
    parser = parser_of("benchmarks", __doc__, rounds=3)
    parser.add_argument(
        "--only", nargs="+", action="extend", choices=names, metavar="ROW", help=" ".join(names)
    )
    parser.add_argument("--quick", action="store_true", help=f"one round, at 1/{QUICK} of each count")
    parser.add_argument("--output", type=Path, default=ROOT / "build" / "benchmarks", help="for the figures")
    options = parser.parse_args()
    rounds, shrink = (1, QUICK) if options.quick else (options.rounds, 1)
    print(machine(), flush=True)
    results = []
    with Trials(python_of, rounds, options.scratch, shrink) as trials:
        for row in (row for row in ROWS if row.name in (options.only or names)):
            began = time.monotonic()
            results.append(measure(row, trials))
            print(f"{results[-1]} ({row.name} took {time.monotonic() - began:.0f} s)", flush=True)
            save(results, trials.settings, options.output)
    print(f"The figures, table and chart are in {options.output}.")
    if options.quick:
        print("They come from a quick run, so they show only that the benchmark works.")
    elif not options.only:
        shutil.copy(options.output / "performance.svg", ROOT / "docs")
    exit_if_missed([result.row.name for result in results if result.is_missed])


if __name__ == "__main__":
    main()
