"""Runs a container's command as a process."""

import os
import subprocess
import sys
from pathlib import Path

# All that the stand-in for an image adds to this interpreter.
IMAGE = Path(__file__).with_name("image")


def start_container(folder, command, env):
    """It has only these variables, and a home, `/app`, host name and `output.log` from the new folder."""
    app = folder / "app"
    app.mkdir(parents=True)
    own = {
        "HOME": str(folder),
        "HOSTNAME": folder.name,
        "KITARU_TEST_APP": str(app),
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.defpath]),
        "PYTHONPATH": str(IMAGE),
        "PYTHONUNBUFFERED": "1",
        "ZENML_CONFIG_PATH": str(folder / "config"),
    }
    with (folder / "output.log").open("w") as output:
        return subprocess.Popen(
            command,
            cwd=app,
            env=env | own,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
