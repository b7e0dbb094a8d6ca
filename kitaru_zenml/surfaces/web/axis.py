"""Where a moment lies across the timeline."""

from __future__ import annotations

import bisect
from collections.abc import Iterable

from kitaru_zenml.operations.timelines import Row, Stretch

# A gate that waits for days would otherwise leave the calls no room.
_LONGEST_GAP = 0.15
_THINNEST = 0.6


class Axis:
    """Linear while any call runs. A long gap between calls is shortened."""

    def __init__(self, rows: Iterable[Row]) -> None:
        stretches = [one for row in rows for one in row.stretches]
        changes = sorted(
            (moment, 0 if one.state == "waiting" else step)
            for one in stretches
            for moment, step in ((one.start, 1), (one.end, -1))
        )
        self._moments = [moment for moment, _ in changes]
        lengths, running = [], 0
        for (moment, step), following in zip(changes, self._moments[1:], strict=False):
            running += step
            lengths.append((following - moment, running > 0))
        longest = _LONGEST_GAP * sum(length for length, is_busy in lengths if is_busy) or 1.0
        self._places = [0.0]
        for length, is_busy in lengths:
            self._places.append(self._places[-1] + (length if is_busy else min(length, longest)))

    def bar(self, stretch: Stretch) -> tuple[float, float]:
        """Its left edge and its width, in percent."""
        left, right = self._place(stretch.start), self._place(stretch.end)
        return round(left, 2), round(max(right - left, _THINNEST), 2)

    def _place(self, moment: float) -> float:
        place = self._places[bisect.bisect_left(self._moments, moment)]
        return (100 - _THINNEST) * place / (self._places[-1] or 1.0)
