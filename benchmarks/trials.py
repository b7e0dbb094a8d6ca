"""Takes the measurements. Peers take turns, and rows that need the same run share it."""

import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import wraps
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import httpx

from benchmarks.peers import KITARU, QUERY, UPSTREAM, Peer
from benchmarks.processes import Failure, Place, Round
from benchmarks.stores import clone_executions, local_server, median_get, settle
from benchmarks.workloads import Workload

T = TypeVar("T")

SLOW_CALLS, SLOW_ROUNDS, COMMAND_ROUNDS = 20, 2, 3
_CALLS_BEFORE_GATE = 3
# In this time the server notices a pause and starts its spare worker.
_SUPERVISOR_SECONDS = 2


class Resumed(NamedTuple):
    peak_bytes: int
    replay_seconds: float
    whole_seconds: float


def shared(method: Callable[..., T]) -> Callable[..., T]:
    """Runs once for the same arguments, even if it fails."""

    @wraps(method)
    def once(self: "Trials", *arguments: Any) -> T:
        key = (method, *arguments)
        if key not in self.found:
            try:
                self.found[key] = method(self, *arguments)
            except Failure as failure:
                self.found[key] = failure
        if isinstance(self.found[key], Failure):
            raise self.found[key]
        return self.found[key]

    return once


class Trials(ExitStack):
    """Leaving it ends the peers' processes and removes their folders. Times are in seconds."""

    def __init__(
        self,
        python_of: Callable[[str], Path],
        rounds: int,
        scratch: str | None = None,
        shrink: int = 1,
        **variables: str,
    ) -> None:
        super().__init__()
        self._python_of, self._rounds, self._shrink, self._variables = python_of, rounds, shrink, variables
        self._scratch = self.enter_context(tempfile.TemporaryDirectory(dir=scratch))
        self.found: dict[Any, Any] = {}
        self.settings: dict[str, str] = {}
        # Of the commands that were tried with the server up.
        self.imports_zenml: dict[str, bool] = {}

    # In a process that is running already

    def calls(self, workload: Workload, peers: Iterable[Peer]) -> dict[str, list[Round]]:
        """Rounds of a workload, with fewer for the slow peers. A fan-out keeps its width."""
        full = workload._replace(calls=self._size(workload.calls))
        is_wide = workload.shape == "fan-out"
        few = full if is_wide else full._replace(calls=min(full.calls, SLOW_CALLS))
        return self._in_turns(peers, full, few, 1 if is_wide else SLOW_ROUNDS)

    def long_runs(self, workload: Workload, peers: Iterable[Peer]) -> dict[str, list[Round]]:
        """Every peer makes all the calls, and the slow ones make them once."""
        full = workload._replace(calls=self._size(workload.calls))
        return self._in_turns(peers, full, full, 1)

    @shared
    def run_alone(self, calls: int) -> Round:
        """One run of Kitaru, in a new process and an empty store."""
        with self._place(KITARU).worker() as measure:
            return measure(Workload(self._size(calls)))

    def _in_turns(
        self, peers: Iterable[Peer], full: Workload, for_slow: Workload, slow_rounds: int
    ) -> dict[str, list[Round]]:
        rounds: dict[str, list[Round]] = {peer.name: [] for peer in peers}
        for number in range(self._rounds):
            for peer in peers:
                if number < slow_rounds or not peer.is_slow:
                    rounds[peer.name].append(self._round(peer, for_slow if peer.is_slow else full, number))
        return rounds

    @shared
    def _round(self, peer: Peer, workload: Workload, _number: int) -> Round:
        found = self._worker(peer)(workload)
        self.settings[peer.name] = found["settings"]
        return found

    @shared
    def _worker(self, peer: Peer) -> Callable[[Workload], Round]:
        return self.enter_context(self._place(peer).worker())

    # From a command

    def cold_script(self, peers: Iterable[Peer]) -> dict[str, float]:
        places = {peer.name: self._project(peer) for peer in peers}
        runs: dict[str, list[str]] = {name: [] for name in places}

        def once(name: str) -> float:
            ended = places[name].call(places[name].script("once"))
            runs[name].append(places[name].marked("ran", ended.began)[1])
            return ended.seconds

        found = self._medians(places, once)
        for name, place in places.items():
            place.call(place.script("verify", *runs[name]))
        return found

    def start_up(self, command: Callable[[Place], list[str]]) -> dict[str, float]:
        places = {peer.name: self._project(peer) for peer in (KITARU, UPSTREAM)}
        return self._medians(places, lambda name: places[name].call(command(places[name])).seconds)

    @shared
    def query(self, verb: str) -> dict[str, float]:
        """`executions list` or `get`. The plain script opens the store that Kitaru's command opens."""
        ours, upstream = self._project(KITARU), self._project(UPSTREAM)
        plain = self._place(QUERY, ZENML_CONFIG_PATH=ours.env["ZENML_CONFIG_PATH"])
        ways = {
            KITARU.name: (ours, ours.kitaru("executions"), ours),
            QUERY.name: (plain, plain.script(), ours),
            UPSTREAM.name: (upstream, upstream.kitaru("executions"), upstream),
        }
        return self._medians(ways, lambda name: _query(verb, *ways[name]))

    def served_query(self, verb: str) -> float:
        place = self._project(KITARU)
        command = place.kitaru("executions")
        with local_server(place) as (_, server):
            settle(server)
            self._note_imports(verb, place, [*command, *_query_words(verb, place)])
            return self._median(lambda: _query(verb, place, command, place))

    @shared
    def resume(self, peer: Peer, calls: int) -> Resumed:
        """One long run to a pause, and its resume in a new process."""
        place, calls = self._place(peer), self._size(calls)
        if peer.has_command:
            place.call(place.script("once"))  # creates the database
        peak = place.peak_memory(place.script("pause", calls))
        _, run_id = place.marked("paused")
        command, reading = place.script("resume", run_id), 0.0
        if peer.has_command:
            place.call(place.script("verify-pause", run_id, calls))
            place.call(_input(place, run_id) + ["--no-resume"] * (peer is KITARU))
            command = place.kitaru("executions", "resume", run_id)
        if peer is KITARU:
            _, reading = place.marked("read")
        began = place.call(command).began
        reached = _new_call(place, began)
        replaying, _ = place.marked("replaying", began)
        return Resumed(peak, (reading + reached - replaying) / calls, reached - began)

    @shared
    def upstream_answer(self) -> float:
        place = self._project(UPSTREAM)

        def once() -> float:
            run_id = _paused(place)
            began = place.call(_input(place, run_id)).began
            place.call(place.kitaru("executions", "resume", run_id))
            return _new_call(place, began) - began

        return self._median(once, SLOW_ROUNDS)

    def served_answer(self, by_http: bool) -> float:
        place = self._project(KITARU)
        with local_server(place) as (http, server):

            def once() -> float:
                run_id = _paused(place)
                time.sleep(_SUPERVISOR_SECONDS)
                settle(server)
                began = time.monotonic()
                if by_http:
                    path = f"/api/executions/{run_id}/gates/approval/answer"
                    http.post(path, json={"value": True}).raise_for_status()
                else:
                    place.call(_input(place, run_id))
                reached = _new_call(place, began)
                _await_completion(http, run_id)
                return reached - began

            if not by_http:
                run_id = _paused(place)
                settle(server)
                self._note_imports("input", place, _input(place, run_id))
                _await_completion(http, run_id)
            return self._median(once)

    @shared
    def listings(self, sizes: tuple[int, ...]) -> dict[str, list[float]]:
        """The time to list, by command with no server and by the API, at each number of executions."""
        place = self._place(KITARU)
        place.call(place.script("once"))
        found: dict[str, list[float]] = {"command": [], "api": []}
        have = 1
        for size in map(self._size, sizes):
            clone_executions(place, [place.marked("ran")[1]] * (size - have))
            have = size
            command = place.kitaru("executions", "list")
            found["command"].append(self._median(lambda command=command: place.call(command).seconds))
            with local_server(place) as (http, server):
                settle(server)
                if http.get("/api/executions", params={"limit": 1, "page": size}).json()["count"] != 1:
                    raise Failure(f"The store has fewer than {size} executions.")
                found["api"].append(median_get(http, "/api/executions", 10 * self._rounds))
        return found

    @shared
    def _project(self, peer: Peer) -> Place:
        """A folder whose script has run once, so that its database exists."""
        place = self._place(peer)
        place.call(place.script("once"))
        return place

    def _place(self, peer: Peer, **variables: str) -> Place:
        folder = Path(tempfile.mkdtemp(prefix=f"{peer.script}-", dir=self._scratch))
        if peer is UPSTREAM:
            (folder / ".kitaru").mkdir()  # as `kitaru init` does; without it, a resume cannot import the flow
        print(f"  starting {peer.name}", file=sys.stderr)
        return Place(folder, self._python_of(peer.environment), peer.script, **self._variables, **variables)

    def _note_imports(self, verb: str, place: Place, command: list[str]) -> None:
        said = place.call(command, PYTHONPROFILEIMPORTTIME="1").output
        self.imports_zenml[verb] = bool(re.search(r"^import time:.*\| +zenml\b", said, re.MULTILINE))

    def _size(self, count: int) -> int:
        return max(count // self._shrink, min(count, 4))

    def _medians(self, names: Iterable[str], once: Callable[[str], float]) -> dict[str, float]:
        rounds = [{name: once(name) for name in names} for _ in range(min(self._rounds, COMMAND_ROUNDS))]
        return {name: statistics.median(one[name] for one in rounds) for name in names}

    def _median(self, once: Callable[[], float], rounds: int = COMMAND_ROUNDS) -> float:
        return statistics.median(once() for _ in range(min(self._rounds, rounds)))


def _query_words(verb: str, store: Place) -> list[str]:
    return ["get", store.marked("ran")[1]] if verb == "get" else ["list"]


def _query(verb: str, place: Place, command: list[str], store: Place) -> float:
    ended = place.call([*command, *_query_words(verb, store)])
    if store.marked("ran")[1][:8] not in ended.output:
        raise Failure(f"{' '.join(command)} {verb} did not show the execution:\n{ended.output}")
    return ended.seconds


def _input(place: Place, run_id: str) -> list[str]:
    return place.kitaru("executions", "input", run_id, "--value", "true")


def _paused(place: Place) -> str:
    began = place.call(place.script("pause", _CALLS_BEFORE_GATE)).began
    return str(place.marked("paused", began)[1])


def _new_call(place: Place, since: float) -> float:
    moment, was_replayed = place.marked("new call", since)
    if not was_replayed:
        raise Failure(f"The resume in {place.folder.name} ran a finished call again, or lost its result.")
    return moment


def _await_completion(http: httpx.Client, run_id: str) -> None:
    for _ in range(300):
        if http.get(f"/api/executions/{run_id}").json()["item"]["status"] == "completed":
            return
        time.sleep(0.2)
    raise Failure(f"Execution {run_id} did not complete after its answer.")
