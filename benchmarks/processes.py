"""Gives a measurement a new process and an empty ZenML configuration."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]


def run_module(module: str, argument: str, scratch: str | None, **variables: str) -> dict[str, Any]:
    """The report that the module writes."""
    with tempfile.TemporaryDirectory(dir=scratch) as name:
        folder = Path(name).resolve()
        own = ("ZENML_", "KITARU_", "LANGSMITH_", "LANGCHAIN_")
        env = {key: value for key, value in os.environ.items() if not key.startswith(own)}
        env.update(
            ZENML_CONFIG_PATH=str(folder / "zenml"), ZENML_ANALYTICS_OPT_IN="false", PYTHONPATH=str(ROOT)
        )
        env.update(variables)
        report, log = folder / "report.json", folder / "output.log"
        command = [sys.executable, "-m", module, argument, str(report)]
        with log.open("w") as output:
            ended = subprocess.run(command, cwd=folder, env=env, stdout=output, stderr=output)
        if ended.returncode:
            sys.exit(f"{module} failed:\n{log.read_text()[-3000:]}")
        return json.loads(report.read_text())
