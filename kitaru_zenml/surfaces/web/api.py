"""The HTTP API. Its documents are those of the command line's `-o json`."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response, Security
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ConfigDict, Field

from kitaru_zenml.operations import deliveries, documents
from kitaru_zenml.operations.links import GATE_LINK_LIFE
from kitaru_zenml.surfaces import envelopes
from kitaru_zenml.surfaces.web.services import Using

# The guard checks the token. This only says so in the description.
router = APIRouter(prefix="/api", dependencies=[Security(HTTPBearer(auto_error=False))])
by_link = APIRouter()


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Answer(_Body):
    value: Any
    by: str = Field("", max_length=200, description="Who is answering. It is recorded as given.")


class Replay(_Body):
    from_: str = Field(alias="from")
    args: dict[str, Any] = {}
    overrides: dict[str, Any] = {}


class LinkRequest(_Body):
    expires_in: float = Field(GATE_LINK_LIFE, gt=0, le=90 * 86400, description="Seconds.")


@router.get("/executions")
def list_executions(
    using: Using,
    flow: str | None = None,
    status: str | None = None,
    limit: Annotated[int, Query(le=200)] = 20,
    page: Annotated[int, Query(le=1_000_000)] = 1,
) -> Response:
    """Newest first."""
    found = using.client.executions.list(flow=flow, status=status, limit=limit, page=page)
    return _json([documents.summary(one) for one in found])


@router.get("/executions/{exec_id}")
def get_execution(using: Using, exec_id: str) -> Response:
    return _json(documents.detail(using.client.executions.get(exec_id)))


@router.get("/executions/{exec_id}/logs")
def get_logs(using: Using, exec_id: str, checkpoint: str | None = None, limit: int | None = None) -> Response:
    entries = using.client.executions.logs(exec_id, checkpoint=checkpoint, limit=limit)
    return _json([vars(entry) for entry in entries])


@router.get("/executions/{exec_id}/diff/{other_id}")
def diff_executions(using: Using, exec_id: str, other_id: str) -> Response:
    """How the second execution differs from the first."""
    return _json(using.client.executions.diff(exec_id, other_id).document())


@router.get("/executions/{exec_id}/artifacts")
def list_artifacts(using: Using, exec_id: str) -> Response:
    return _json([documents.artifact(one) for one in using.client.artifacts.list(exec_id)])


@router.get("/executions/{exec_id}/artifacts/{name:path}")
def get_artifact(using: Using, exec_id: str, name: str) -> Response:
    return _json(documents.artifact_with_value(using.client.artifacts.get(exec_id, name)))


@router.post("/executions/{exec_id}/gates/{gate:path}/answer")
def answer_gate(using: Using, exec_id: str, gate: str, answer: Answer) -> Response:
    """The same answer again changes nothing, and gives `repeated`. Another answer gets status 409."""
    is_new = deliveries.deliver(exec_id, gate, answer.value, by=f"{answer.by} (API)".strip())
    using.nudge()
    return _json({"gate": gate, "repeated": not is_new})


@router.post("/executions/{exec_id}/gates/{gate:path}/link")
def link_to_gate(using: Using, exec_id: str, gate: str, wanted: LinkRequest | None = None) -> Response:
    """A link with which anyone can see this gate and answer it, once."""
    asking = deliveries.asking(exec_id, gate=gate)
    life = wanted.expires_in if wanted else GATE_LINK_LIFE
    return _json({"url": using.links.gate(asking.exec_id, asking.condition, life)})


@router.post("/executions/{exec_id}/replay")
def replay_execution(using: Using, exec_id: str, replay: Replay) -> Response:
    """Gives the new execution."""
    made = using.client.executions.replay(
        exec_id, from_=replay.from_, args=replay.args, overrides=replay.overrides, detach=True
    )
    return _json(documents.summary(made))


@router.post("/executions/{exec_id}/{action}")
def steer_execution(using: Using, exec_id: str, action: Literal["resume", "retry", "cancel"]) -> Response:
    """Returns once a worker is on its way."""
    return _json(documents.summary(getattr(using.client.executions, action)(exec_id, detach=True)))


@by_link.post("/approve/{link}/answer")
def answer_by_link(using: Using, link: str, answer: Answer) -> Response:
    """Needs no token. The link is refused once it has been used."""
    exec_id, condition = using.links.read_gate(link)
    deliveries.deliver_by_link(exec_id, condition, answer.value, by=f"{answer.by} (link)".strip())
    using.nudge()
    return _json({"answered": True})


def _json(data: Any) -> Response:
    return document(envelopes.of(data))


def document(body: dict[str, Any], status: int = 200) -> Response:
    return Response(envelopes.dumps(body, indent=None), status, media_type="application/json")
