"""No runtime: each result is encoded by one library call, appended to a file, and synced."""

import os
from pathlib import Path

import orjson

from benchmarks.models import Report
from benchmarks.workloads import Workload, body, main, require_results

FILE = Path("results.jsonl")


def run(workload: Workload) -> str:
    sync = getattr(os, "fdatasync", os.fsync)
    with FILE.open("ab", buffering=0) as file:
        start = file.tell()
        for index in range(workload.calls):
            value = body(index)
            encoded = value.model_dump_json().encode() if workload.as_model else orjson.dumps(value)
            os.writev(file.fileno(), [encoded, b"\n"])
            sync(file.fileno())
    return str(start)


def verify(start: str, workload: Workload) -> None:
    with FILE.open("rb") as file:
        file.seek(int(start))
        require_results(
            map(Report.model_validate_json if workload.as_model else orjson.loads, file), workload
        )


def settings() -> str:
    return f"orjson {orjson.__version__} or model_dump_json, then an append and a sync for each result"


if __name__ == "__main__":
    main()
