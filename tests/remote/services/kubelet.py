"""Stands in for the scheduler and the kubelet: runs the pods of a namespace as processes."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from .containers import start_container


class Kubelet:
    def __init__(self, namespace, folder, env):
        self._namespace, self._folder, self._env = namespace, folder, env
        self._processes = {}
        # While this is set, new pods stay pending, as on a cluster with no room.
        self.is_full = False

    def kill(self, name):
        """kill -9, as when a pod runs out of memory."""
        process = self._processes[name]
        if process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    @property
    def running(self):
        return [name for name, process in self._processes.copy().items() if process.poll() is None]

    @property
    def logs(self):
        return {name: (self._folder / name / "output.log").read_text() for name in self._processes.copy()}

    def serve(self, stopping):
        while not stopping.wait(0.2):
            for pod in self._namespace.pods:
                name, phase = pod["metadata"]["name"], pod["status"]["phase"]
                if phase == "Pending" and not self.is_full:
                    self._start(name, pod["spec"])
                    self._report(pod, "Running", {"running": {"startedAt": _now()}})
                elif phase == "Running" and (status := self._processes[name].poll()) is not None:
                    ended = {"exitCode": status if status >= 0 else 128 - status, "finishedAt": _now()}
                    self._report(pod, "Failed" if status else "Succeeded", {"terminated": ended})

    def _start(self, name, spec):
        [container] = spec["containers"]
        # In place of the token that a kubelet mounts, so that the pod has only its account's rights.
        grant = self._namespace.api("POST", f"serviceaccounts/{spec['serviceAccountName']}/token", {})
        kubeconfig = self._folder / f"{name}.kubeconfig"
        self._namespace.cluster.write_kubeconfig(kubeconfig, grant["status"]["token"])
        env = {variable["name"]: variable.get("value", "") for variable in container["env"]}
        self._processes[name] = start_container(
            self._folder / name,
            [*container["command"], *container["args"]],
            env | self._env | {"KUBECONFIG": str(kubeconfig)},
        )

    def _report(self, pod, phase, state):
        [container] = pod["spec"]["containers"]
        status = {"name": container["name"], "image": container["image"], "state": state}
        patch = {"status": {"phase": phase, "containerStatuses": [status]}}
        self._namespace.api("PATCH", f"pods/{pod['metadata']['name']}/status", patch)


@contextmanager
def running_kubelet(namespace, folder, env):
    kubelet, stopping = Kubelet(namespace, folder, env), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        serving = pool.submit(kubelet.serve, stopping)
        try:
            yield kubelet
        finally:
            stopping.set()
            error = serving.exception()
            for name in kubelet.running:
                kubelet.kill(name)
            if error:
                raise error


def _now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
