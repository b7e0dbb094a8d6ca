"""Finds the Kubernetes control plane on PATH or in a cache. Run as a script, it fills that cache."""

import os
import shutil
import subprocess
from pathlib import Path

PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager")
PACKAGES = ("etcd", "kubernetes-server=1.34")
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kitaru-tests" / "kubernetes"


class Missing(Exception):
    pass


def find():
    path = os.pathsep.join([*os.get_exec_path(), str(CACHE / "bin")])
    return {name: shutil.which(name, path=path) for name in PROGRAMS}


def obtain():
    """The path of each program, installing them from conda-forge if need be."""
    if missing := ", ".join(name for name, path in find().items() if not path):
        if not shutil.which("micromamba"):
            raise Missing(f"Not on PATH: {missing}. Install them, or micromamba, which fetches them.")
        command = ["micromamba", "create", "--yes", "--quiet", "--prefix", CACHE, "-c", "conda-forge"]
        ended = subprocess.run([*command, *PACKAGES], capture_output=True, text=True)
        if ended.returncode or not all(find().values()):
            raise Missing(f"micromamba could not install {missing}: {ended.stderr.strip()[-500:]}")
    return find()


if __name__ == "__main__":
    try:
        print(*obtain().values(), sep="\n")
    except Missing as error:
        raise SystemExit(str(error)) from None
