"""What two sequences have in common, in linear time. `difflib` takes quadratic time, or worse."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence


class _Cursor:
    def __init__(self, items: Sequence[Hashable]) -> None:
        self.at = 0
        self._items = items
        # Where each item comes next, and for each place, where its item comes after that.
        self._next: dict[Hashable, float] = {}
        self._after = [math.inf] * len(items)
        for place in reversed(range(len(items))):
            self._after[place] = self._next.get(items[place], math.inf)
            self._next[items[place]] = place

    @property
    def left(self) -> int:
        return len(self._items) - self.at

    def item(self, ahead: int = 0) -> Hashable:
        return self._items[self.at + ahead]

    def distance_to(self, item: Hashable) -> float:
        return self._next.get(item, math.inf) - self.at

    def step(self) -> None:
        self._next[self.item()] = self._after[self.at]
        self.at += 1


def common(first: Sequence[Hashable], second: Sequence[Hashable]) -> Iterator[tuple[int, int]]:
    """The places of equal items, rising on both sides. At a mismatch it skips as little as it can."""
    a, b = _Cursor(first), _Cursor(second)
    while a.left and b.left:
        if a.item() == b.item():
            yield a.at, b.at
        elif not (a.left == b.left > 1 and a.item(1) == b.item(1)):  # that is one item for another
            in_a, in_b = a.distance_to(b.item()), b.distance_to(a.item())
            (a if in_b == math.inf or in_a < in_b else b).step()
            continue
        a.step()
        b.step()


def gaps(first: Sequence[Hashable], second: Sequence[Hashable]) -> Iterator[tuple[range, range]]:
    """The stretches between what is common."""
    i = j = 0
    for next_i, next_j in (*common(first, second), (len(first), len(second))):
        if next_i > i or next_j > j:
            yield range(i, next_i), range(j, next_j)
        i, j = next_i + 1, next_j + 1


def shared_start(first: str, second: str) -> int:
    """The length of the beginning that two texts share."""
    pairs = enumerate(zip(first, second, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(first), len(second)))
