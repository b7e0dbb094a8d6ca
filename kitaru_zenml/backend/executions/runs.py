"""An execution as a ZenML run: finding it, and its status."""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID

from zenml.artifact_stores import BaseArtifactStore
from zenml.enums import ExecutionStatus as Zen
from zenml.enums import MetadataResourceTypes
from zenml.models import (
    ExceptionInfo,
    PipelineRunResponse,
    PipelineRunUpdate,
    RunMetadataResource,
    StackResponse,
)

from kitaru_zenml.backend import stacks
from kitaru_zenml.backend.connection import calling_zenml
from kitaru_zenml.backend.stores import storage
from kitaru_zenml.backend.stores.cache import StoreCache
from kitaru_zenml.engine.journal import Journal, LocalJournal
from kitaru_zenml.engine.status import ExecutionStatus as Status
from kitaru_zenml.errors import KitaruJournalError, KitaruNotFoundError, KitaruStateError, KitaruUsageError

# In the name of each of our runs, which tells them from a project's other runs.
MARK = "-kitaru-"

# How long a job may wait in its queue, and then take from starting to owning the journal.
_QUEUE_PATIENCE = timedelta(minutes=30)
_START_PATIENCE = timedelta(seconds=30)
_LATE = timedelta(minutes=1)
_IDS_A_QUERY = 50

# The one table of statuses: each of ours, with ZenML's for it. We publish the first. A crashed
# execution is a running one that nobody owns.
STATUSES = {
    Status.RUNNING: (Zen.RUNNING, Zen.INITIALIZING, Zen.PROVISIONING, Zen.RESUMING, Zen.STOPPING),
    Status.PAUSED: (Zen.PAUSED,),
    Status.COMPLETED: (Zen.COMPLETED,),
    Status.FAILED: (Zen.FAILED,),
    Status.CANCELLED: (Zen.STOPPED, Zen.CANCELLED),
}
_OURS = {theirs: ours for ours, all_theirs in STATUSES.items() for theirs in all_theirs}


class Run:
    """A snapshot of one run. `refresh` renews it."""

    def __init__(self, model: PipelineRunResponse) -> None:
        self.model = model
        self.id = str(model.id)
        self.project = model.project_id
        self.flow_name = model.config.name
        self._location: dict[str, str] = model.config.extra["kitaru"]
        self.journal_id = self._location["journal"]

    def copy(self) -> Run:
        return Run(self.model)

    def refresh(self) -> Run:
        with calling_zenml(f"read execution {self.id}") as zen:
            try:
                self.model = zen.zen_store.get_run(self.model.id)
            except KeyError:
                raise KitaruNotFoundError(f"Execution {self.id} has been deleted.") from None
        return self

    @property
    def store(self) -> BaseArtifactStore:
        return storage.artifact_store(UUID(self._location["store"]))

    @functools.cached_property
    def journal(self) -> Journal:
        return storage.journal(self.store, self.journal_id, self.project)

    @property
    def cache(self) -> StoreCache:
        return StoreCache(storage.folder(self.store, f"cache/{self.project}"), self.journal.files)

    def require_journal(self) -> Journal:
        if not self.journal.exists():
            raise KitaruJournalError(
                f"The journal of execution {self.id} is not at {self.journal.files.uri}. It was written on "
                f"{self._location['host']}: run the command there, or restore the folder. Without the "
                "journal, finished calls would run again."
            )
        return self.journal

    @property
    def stack(self) -> StackResponse:
        if self.model.stack is None:
            raise KitaruStateError(f"The stack of execution {self.id} has been deleted.")
        return self.model.stack

    @property
    def is_local(self) -> bool:
        return stacks.is_local(self.stack)

    @property
    def published_status(self) -> Status:
        return _OURS.get(self.model.status, Status.RUNNING)

    @property
    def version(self) -> tuple[object, ...]:
        """Differs after any change of status or gate. The stamp alone has whole seconds on MySQL."""
        pending = self.model.active_wait_condition
        return self.model.updated, self.model.status, pending and pending.id

    @property
    def is_being_stopped(self) -> bool:
        """Whether somebody has asked ZenML itself to stop the run."""
        return self.model.status == Zen.STOPPING

    @property
    def is_queued(self) -> bool:
        return self.model.status in (Zen.INITIALIZING, Zen.PROVISIONING, Zen.RESUMING)

    @property
    def awaits_its_job(self) -> bool:
        """Whether a job that has yet to take ownership may still be on its way."""
        return self._is_remote and self._waited < (_QUEUE_PATIENCE if self.is_queued else _START_PATIENCE)

    @property
    def has_late_job(self) -> bool:
        """Whether a user who asks for another job gets one. If both start, only one owns the journal."""
        return self._is_remote and self.is_queued and self._waited > _LATE

    @property
    def _is_remote(self) -> bool:
        return self.model.stack is not None and not self.is_local

    @property
    def _waited(self) -> timedelta:
        return datetime.now(UTC) - self.model.updated.replace(tzinfo=UTC)

    def await_job(self) -> None:
        """ZenML resumes only a paused or a failed run, so a crashed one passes through paused."""
        if self.published_status == Status.RUNNING:
            self.move_to(Status.PAUSED)
        with calling_zenml(f"mark execution {self.id} as resuming") as zen:
            self.model = zen.zen_store.update_run(self.model.id, PipelineRunUpdate(status=Zen.RESUMING))

    def status(self) -> Status:
        published = self.published_status
        if published == Status.RUNNING:
            if not self.awaits_its_job and self._is_deserted():
                # A worker publishes its last status before it lets go, so look again.
                published = self.refresh().published_status
                return (
                    Status.CRASHED if published == Status.RUNNING and not self.awaits_its_job else published
                )
        elif published in (Status.PAUSED, Status.FAILED) and isinstance(self.journal, LocalJournal):
            # A worker is on its way, or has yet to let go.
            return Status.RUNNING if self.journal.is_owned() else published
        return published

    def _is_deserted(self) -> bool:
        try:
            return self.journal.exists() and not self.journal.is_owned()
        except KitaruJournalError:  # one damaged lease must not break a list; a resume names the damage
            return True

    def annotate(self, metadata: dict[str, Any], step: UUID | None = None) -> None:
        """Show small JSON values in the metadata of the run, or of one of its steps."""
        kind = MetadataResourceTypes.STEP_RUN if step else MetadataResourceTypes.PIPELINE_RUN
        resource = RunMetadataResource(id=step or self.model.id, type=kind)
        # ZenML's metadata has no type for None.
        if known := {metadata_key(name): value for name, value in metadata.items() if value is not None}:
            with calling_zenml(f"record metadata of execution {self.id}") as zen:
                zen.create_run_metadata(known, [resource])

    def move_to(
        self,
        status: Status,
        reason: str | None = None,
        *,
        error: dict[str, Any] | None = None,
        output: UUID | None = None,
    ) -> None:
        """Publish a status. Only the owner of the journal may."""
        update = PipelineRunUpdate(status=STATUSES[status][0], status_reason=reason and clip(reason, 255))
        details = PipelineRunUpdate(
            exception_info=exception_info(error) if error else None,
            outputs={"output": output} if output else None,
        )
        with calling_zenml(f"mark execution {self.id} as {status}") as zen:
            # Of one update ZenML commits the status first, and nobody comes back to a run that has ended.
            if error or output:
                zen.zen_store.update_run(self.model.id, details)
            # The only way out of "failed".
            if self.model.status == Zen.FAILED and status != Status.FAILED:
                zen.zen_store.update_run(self.model.id, PipelineRunUpdate(status=Zen.RESUMING))
            self.model = zen.zen_store.update_run(self.model.id, update)


def find(reference: str) -> Run:
    """The execution with this id, or the only one whose id begins so."""
    prefix = str(reference).strip().lower()
    matches = list(_search(3, id=f"startswith:{prefix}")) if re.fullmatch(r"[0-9a-f-]{1,36}", prefix) else []
    if not matches:
        raise KitaruNotFoundError(f"No execution has the id {reference!r}. See `kitaru executions list`.")
    if len(matches) > 1:
        raise KitaruUsageError(
            f"The id {reference!r} is ambiguous: it begins {matches[0].id} and {matches[1].id}"
            f"{', among others' if matches[2:] else ''}. Give more of it."
        )
    return matches[0]


def named(run_name: str) -> Run | None:
    return next(_search(1, name=f"equals:{run_name}"), None)


def newest_first(flow: str | None, status: Status | None, page_size: int) -> Iterator[Run]:
    """The runs that may have this status. Telling running from crashed takes `Run.status`."""
    return _search(page_size, every_page=True, **filters_for(flow, status))


def filters_for(flow: str | None, status: Status | None) -> dict[str, str]:
    filters = {"pipeline_name": f"equals:{flow}"} if flow else {}
    if status:
        filters["status"] = one_of(STATUSES[Status.RUNNING if status == Status.CRASHED else status])
    return filters


def one_of(values: Iterable[object]) -> str:
    return f"oneof:{json.dumps([str(value) for value in values])}"


def one_of_each(ids: list[str]) -> Iterator[str]:
    """Filters that together match these ids. Each is short enough for a URL."""
    return (one_of(ids[start : start + _IDS_A_QUERY]) for start in range(0, len(ids), _IDS_A_QUERY))


def unfinished(page_size: int) -> Iterator[Run]:
    return _search(page_size, every_page=True, in_progress=True)


def changed_since(moment: float, page_size: int) -> Iterator[Run]:
    """ZenML stamps a run whenever its status is set, and when its gate is answered."""
    return _search(
        page_size, every_page=True, updated=f"gte:{datetime.fromtimestamp(moment, UTC):%Y-%m-%d %H:%M:%S}"
    )


def _search(size: int, *, every_page: bool = False, **filters: Any) -> Iterator[Run]:
    number, pages = 0, 1
    while number < pages and (every_page or not number):
        number += 1
        found, pages = page(number, size, **filters)
        yield from found


def page(number: int, size: int, **filters: Any) -> tuple[list[Run], int]:
    """Newest first, and the number of pages."""
    filters.setdefault("name", f"contains:{MARK}")
    with calling_zenml("list executions") as zen:
        found = zen.list_pipeline_runs(
            sort_by="desc:created", page=number, size=size, hydrate=True, **filters
        )
    return [Run(model) for model in found.items if "kitaru" in model.config.extra], found.total_pages


def exception_info(error: dict[str, Any]) -> ExceptionInfo:
    return ExceptionInfo(
        traceback=clip(error["traceback"], 60_000),
        message=clip(error["message"], 60_000),
        source=error["type"],
    )


def clip(text: str, limit: int) -> str:
    """Fit text into one of ZenML's fields, whose limits count bytes on MySQL."""
    data = text.encode(errors="replace")
    return data.decode() if len(data) <= limit else data[: limit - 3].decode(errors="ignore") + "…"


def metadata_key(name: str) -> str:
    """ZenML refuses a colon in a key, so its copy has the full-width one."""
    return clip(name.replace(":", "\N{FULLWIDTH COLON}"), 1020)[:255]


def in_utc(moment: datetime | None) -> datetime | None:
    """ZenML's times are in UTC without saying so."""
    return moment.replace(tzinfo=UTC) if moment and moment.tzinfo is None else moment
