"""Finds each call's counterpart in another execution, whatever the timing of their branches was."""

from __future__ import annotations

import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from kitaru_zenml.engine import sequences
from kitaru_zenml.engine.history import Entry, History, enclosing


@dataclass(eq=False, slots=True)
class Node:
    """A call, with the calls that were made inside it."""

    entry: Entry
    # Its branch, from the call that it lies in. The whole scope changes with that call's arguments.
    branch: str
    inner: list[Node] = field(default_factory=list)

    @property
    def label(self) -> tuple[str, str]:
        return self.entry.kind, self.entry.details["label"]

    @property
    def identity(self) -> tuple[str, ...]:
        return *self.label, self.entry.details["fingerprint"]


@dataclass(frozen=True, slots=True)
class Pair:
    a: Node | None
    b: Node | None
    # The same call, but at another point of its branch.
    has_moved: bool = False


def tree(history: History) -> list[Node]:
    top: list[Node] = []
    nodes: dict[str, Node] = {}
    spans: dict[str, Node] = {}
    for entry in history.calls.values():
        if entry.kind == "note":
            continue
        scope, parent = entry.details["scope"], entry.details.get("parent", "")
        outer = next((path for path in reversed(enclosing(scope)) if path in spans), None)
        holder = nodes.get(parent) if outer is None else spans[outer]
        node = nodes[entry.key] = Node(entry, scope.removeprefix(outer or parent))
        (holder.inner if holder else top).append(node)
        if "span" in entry.details:
            spans[scope] = node
    return top


def align(first: list[Node], second: list[Node]) -> list[Pair]:
    """In the first's order, with what only the second has after the call that it followed there."""
    partners: dict[Node, Node] = {}
    # Calls that lie between the same two unchanged ones get the same number.
    stretches: dict[Node, Hashable] = {}
    theirs = _grouped(second, lambda node: node.branch)
    for branch, group in _grouped(first, lambda node: node.branch).items():
        a, b = list(group), list(theirs.get(branch, ()))
        for i, j in sequences.common([one.identity for one in a], [one.identity for one in b]):
            partners[a[i]], partners[b[j]] = b[j], a[i]
        for nodes in (a, b):
            passed = 0
            for node in nodes:
                passed += node in partners
                stretches[node] = passed

    def match(key: Callable[[Node], Hashable]) -> set[Node]:
        waiting, found = _grouped(_single(second, partners), key), set()
        for node in _single(first, partners):
            if candidates := waiting.get(key(node)):
                partner = partners[node] = candidates.popleft()
                partners[partner] = node
                found.add(node)
        return found

    moved = match(lambda node: (node.identity, node.branch))
    match(lambda node: node.identity)  # an added task renumbers those after it
    match(lambda node: (node.label, node.branch, stretches.get(node)))
    match(lambda node: (node.label, node.branch))
    match(lambda node: node.label)

    added: defaultdict[Node | None, list[Pair]] = defaultdict(list)
    previous = None
    for node in second:
        if node in partners:
            previous = partners[node]
        else:
            added[previous].append(Pair(None, node))
    pairs = added[None]
    for node in first:
        pairs += (Pair(node, partners.get(node), node in moved), *added.get(node, ()))
    return pairs


def _grouped(nodes: list[Node], key: Callable[[Node], Hashable]) -> dict[Hashable, deque[Node]]:
    groups: defaultdict[Hashable, deque[Node]] = defaultdict(deque)
    for node in nodes:
        groups[key(node)].append(node)
    return groups


def _single(nodes: list[Node], partners: dict[Node, Node]) -> list[Node]:
    """Those without a partner, in the order in which their tasks were started."""

    def started(node: Node) -> list[int]:
        return [int(number) for number in re.findall(r"#(\d+)", node.branch.partition("/key#")[0])]

    return sorted((node for node in nodes if node not in partners), key=started)
