"""The result of a call, as nested pydantic models."""

from pydantic import BaseModel


class Finding(BaseModel):
    rank: int
    score: float
    text: str


class Report(BaseModel):
    index: int
    findings: list[Finding]


def report_of(index: int, text: str) -> Report:
    parts = [text[start : start + 100] for start in range(0, len(text), 100)]
    findings = [Finding(rank=rank, score=rank / 7, text=part) for rank, part in enumerate(parts)]
    return Report(index=index, findings=findings)
