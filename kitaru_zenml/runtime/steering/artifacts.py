"""An execution's artifacts. They are read from its journal, which has them before ZenML does."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from kitaru_zenml.backend.executions.runs import Run
from kitaru_zenml.backend.steps import outputs
from kitaru_zenml.engine.history import STEP_KINDS, History
from kitaru_zenml.engine.journal import Record
from kitaru_zenml.engine.values import view
from kitaru_zenml.errors import KitaruNotFoundError
from kitaru_zenml.runtime.steering import results


@dataclass(frozen=True)
class ArtifactRef:
    name: str
    producing_call: str
    # ZenML's id, once it has been published.
    artifact_id: str | None
    _load: Callable[[], Any] = field(repr=False, compare=False)
    _view: Callable[[], Any] = field(repr=False, compare=False)

    def load(self) -> Any:
        """The value, of its own type. That may import the flow's module."""
        return self._load()

    def view(self) -> Any:
        """The value as plain JSON."""
        return self._view()


def newest_first(run: Run, history: History) -> list[ArtifactRef]:
    """The result of each finished call, under the name in its annotation or else the call's."""
    return list(_oldest_first(run, history, outputs.published_ids(run)))[::-1]


def value_of(run: Run, history: History, name: str) -> Any:
    """It needs no ids, for which ZenML would list every artifact of the execution."""
    return named(list(_oldest_first(run, history, {}))[::-1], name).load()


def named(found: list[ArtifactRef], name: str) -> ArtifactRef:
    """The first artifact of this name, or else the one that the call of this name made."""
    for attribute in ("name", "producing_call"):
        for artifact in found:
            if getattr(artifact, attribute) == name:
                return artifact
    known = ", ".join(dict.fromkeys(artifact.name for artifact in found)) or "none"
    raise KitaruNotFoundError(f"The execution has no artifact named {name!r}. Its artifacts: {known}.")


def recorded(
    run: Run, history: History, record: Record, name: str, call: str, artifact_id: str | None
) -> ArtifactRef:
    return ArtifactRef(
        name, call, artifact_id, partial(results.load, run, history, record), lambda: view(record.payload())
    )


def _oldest_first(run: Run, history: History, published: dict[int, str]) -> Iterator[ArtifactRef]:
    for entry, attempt in history.attempts:
        if entry.kind not in STEP_KINDS or attempt.kind != "done":
            continue
        if entry.kind == "checkpoint":
            name = history.definitions[entry.details["definition"]].get("output") or entry.name
            yield recorded(run, history, attempt, name, entry.name, published.get(attempt.seq))
            continue
        for name, artifact_id in view(attempt.payload()):
            load = partial(outputs.load, artifact_id)
            yield ArtifactRef(
                entry.name if name == "output" else name,
                entry.name,
                artifact_id,
                load,
                partial(outputs.view, artifact_id),
            )
