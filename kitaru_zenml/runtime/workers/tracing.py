"""OpenTelemetry spans, where the program has set a tracer provider. Kitaru never sets or imports one."""

from __future__ import annotations

import atexit
import functools
import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING, Any

from kitaru_zenml.backend.executions.runs import Run
from kitaru_zenml.engine.history import STEP_KINDS, Entry, History
from kitaru_zenml.engine.host import AroundAttempt
from kitaru_zenml.engine.journal import Journal, Record
from kitaru_zenml.engine.masking import Mask
from kitaru_zenml.engine.signals import Cancelled, Halted, Overrun, Suspended
from kitaru_zenml.engine.usage import Usage
from kitaru_zenml.errors import KitaruError

if TYPE_CHECKING:
    from opentelemetry.trace import Span, TracerProvider

# Beside the journal: the span under which a worker in another process goes on.
_PARENT = "traceparent"
_MAX_MESSAGE = 1000
_FLUSH_MILLIS = 5000
_OUTCOMES = {"done": "completed", "abandoned": "cancelled"}

# With the id of the execution that each belongs to.
_open: dict[Span, str] = {}


def _provider() -> TracerProvider | None:
    """ZenML imports the SDK for its logs, so that alone says nothing."""
    trace = sys.modules.get("opentelemetry.trace")
    # Another thread may be half-way through that import.
    if trace is None or not hasattr(trace, "use_span"):
        return None
    provider: TracerProvider = trace.get_tracer_provider()
    return None if isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider) else provider


def hand_over(journal: Journal) -> None:
    """Leave the current span for the journal's next worker. A trace must never fail an execution."""
    if _provider():
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        carrier: dict[str, str] = {}
        TraceContextTextMapPropagator().inject(carrier)
        with suppress(Exception):
            if carrier:
                journal.files.write(_PARENT, json.dumps(carrier).encode())
            else:
                journal.files.remove(_PARENT)


@contextmanager
def working(
    run: Run, journal: Journal, history: History, mask: Mask, action: str | None = None
) -> Iterator[AroundAttempt]:
    """Spans a worker's run, and gives what spans its attempts. An isolated call's job has no `action`."""
    if not (provider := _provider()):
        yield nullcontext
        return
    _flush_at_exit()
    spans = _Spans(provider, history, mask, run.id, run.flow_name)
    with _under_caller(journal), spans.run(action) if action else nullcontext():
        yield spans.attempt


def let_go(exec_id: str) -> None:
    """The process is about to end without its exit handlers, perhaps with calls in flight."""
    for span, owner in reversed(_open.copy().items()):
        if owner == exec_id:
            _end(span)
    _flush()


@contextmanager
def _under_caller(journal: Journal) -> Iterator[None]:
    from opentelemetry import trace
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    parent = trace.get_current_span()
    with suppress(Exception):
        if journal.files.exists(_PARENT):
            carrier = json.loads(journal.files.read(_PARENT))
            journal.files.remove(_PARENT)
            if not parent.get_span_context().is_valid:
                parent = trace.get_current_span(TraceContextTextMapPropagator().extract(carrier))
    with _current(parent):
        yield


class _Spans:
    def __init__(
        self, provider: TracerProvider, history: History, mask: Mask, exec_id: str, flow: str
    ) -> None:
        self._tracer = provider.get_tracer("kitaru")
        self._history = history
        self._mask = mask
        self._exec_id = exec_id
        self._flow = flow

    @contextmanager
    def run(self, action: str) -> Iterator[None]:
        history, earlier = self._history, len(self._history.attempts)
        with self._span(f"flow {self._flow}", {"kitaru.action": action}) as span:
            try:
                yield
            finally:
                _count(span, (attempt for _, attempt in history.attempts[earlier:]))
            assert history.end
            _conclude(span, history.end.fields["status"], history.end.fields.get("error"))

    def attempt(self, entry: Entry) -> AbstractContextManager[object]:
        return self._attempt(entry) if entry.kind in STEP_KINDS else nullcontext()

    @contextmanager
    def _attempt(self, entry: Entry) -> Iterator[None]:
        earlier = len(entry.attempts)
        named = {"kitaru.call.name": entry.name, "kitaru.call.id": entry.key, "kitaru.attempt": earlier + 1}
        if kind := self._history.definitions[entry.details["definition"]].get("type"):
            named["kitaru.call.type"] = kind
        with self._span(f"checkpoint {entry.details['label']}", named) as span:
            try:
                yield
            finally:
                for record in entry.attempts[earlier:]:
                    _count(span, [record])
                    _conclude(span, _OUTCOMES.get(record.kind, record.kind), record.fields.get("error"))

    @contextmanager
    def _span(self, name: str, attributes: dict[str, Any]) -> Iterator[Span]:
        from opentelemetry import trace

        # The status stands unless the work gets to an outcome.
        known = {
            "kitaru.execution.id": self._exec_id,
            "kitaru.flow": self._flow,
            "kitaru.status": "interrupted",
        }
        span: Span = trace.NonRecordingSpan(trace.get_current_span().get_span_context())
        with suppress(Exception):  # the SDK passes on what a span processor raises
            span = self._tracer.start_span(name, attributes=known | attributes)
        _open[span] = self._exec_id
        try:
            with _current(span):
                yield span
        except (Cancelled, Suspended) as signal:
            _conclude(span, "paused" if isinstance(signal, Suspended) else "cancelled", None)
            raise
        except (Halted, Overrun, KitaruError) as error:
            cause = error if isinstance(error, KitaruError) else error.error
            _conclude(
                span, "interrupted", {"type": type(cause).__name__, "message": self._mask.text(str(cause))}
            )
            raise
        finally:
            _end(span)


def _current(span: Span) -> AbstractContextManager[Span]:
    from opentelemetry import trace

    # It would record the exception's own text, unmasked.
    return trace.use_span(span, record_exception=False, set_status_on_exception=False)


def _count(span: Span, attempts: Iterable[Record]) -> None:
    if span.is_recording() and (usage := Usage.of(attempts)):
        fields = usage.fields().items()
        span.set_attributes({f"kitaru.usage.{name}": value for name, value in fields if value is not None})


def _conclude(span: Span, status: str, error: dict[str, str] | None) -> None:
    """`error` has been masked."""
    from opentelemetry.trace import StatusCode

    if span.is_recording():
        span.set_attribute("kitaru.status", status)
        if error:
            span.set_attribute("error.type", error["type"])
            span.set_status(StatusCode.ERROR, f"{error['type']}: {error['message'][:_MAX_MESSAGE]}")


def _end(span: Span) -> None:
    if _open.pop(span, None):
        with suppress(Exception):
            span.end()


def _flush() -> None:
    if flush := getattr(_provider(), "force_flush", None):
        with suppress(Exception):
            flush(_FLUSH_MILLIS)


@functools.cache
def _flush_at_exit() -> None:
    """A program may shut its provider down itself, in code that a worker never runs."""
    atexit.register(_flush)
