"""One execution's append-only record, and the right to write it. See docs/journal.md."""

from kitaru_zenml.engine.journal.base import Journal
from kitaru_zenml.engine.journal.files import Files, LocalFiles, MemoryFiles
from kitaru_zenml.engine.journal.local import LocalJournal
from kitaru_zenml.engine.journal.memory import MemoryJournal
from kitaru_zenml.engine.journal.objects import ObjectJournal
from kitaru_zenml.engine.journal.records import Record
from kitaru_zenml.engine.journal.writer import Writer

__all__ = [
    "Files",
    "Journal",
    "LocalFiles",
    "LocalJournal",
    "MemoryFiles",
    "MemoryJournal",
    "ObjectJournal",
    "Record",
    "Writer",
]
