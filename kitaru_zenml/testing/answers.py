"""The answers that a test has for a flow's gates."""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from kitaru_zenml.engine.gates import PendingWait
from kitaru_zenml.errors import KitaruUsageError

Answers = Mapping[str, Any] | Sequence[Any] | Callable[[PendingWait], Any]


class NoAnswer(enum.Enum):
    TIMEOUT = "the gate's deadline passes"
    PAUSE = "the gate stays open"


TIMEOUT = NoAnswer.TIMEOUT
PAUSE = NoAnswer.PAUSE


class Script:
    """The answers of one execution."""

    def __init__(self, answers: Answers) -> None:
        self._answers = answers
        self._asked: list[str] = []

    @staticmethod
    def check(answers: Answers) -> Answers:
        if isinstance(answers, str | bytes) or not (
            isinstance(answers, Mapping | Sequence) or callable(answers)
        ):
            raise KitaruUsageError(
                f"answers must be a dict by gate name, a list or a function of the gate, not {answers!r:.80}."
            )
        return answers

    def answer(self, gate: PendingWait) -> Any:
        answers, position = self._answers, len(self._asked)
        self._asked.append(gate.name)
        if isinstance(answers, Mapping):
            return answers.get(gate.name, PAUSE)
        if isinstance(answers, Sequence):
            return answers[position] if position < len(answers) else PAUSE
        return answers(gate)

    def require_all_used(self) -> None:
        answers = self._answers
        if isinstance(answers, Mapping):
            unused: Any = {name: answer for name, answer in answers.items() if name not in self._asked}
        else:
            unused = list(answers[len(self._asked) :]) if isinstance(answers, Sequence) else None
        if unused:
            raise KitaruUsageError(
                f"The flow never asked for these answers: {unused!r:.500}. "
                f"Its gates: {', '.join(dict.fromkeys(self._asked)) or 'none'}."
            )
