"""Has a flow go through its sets in another order, as it would in another process.

Python seeds the hashes of text once a process, so a replay in the same one would never show that.
"""

from __future__ import annotations

import ast
import functools
import inspect
import linecache
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType, FunctionType
from typing import Any

from kitaru_zenml.authoring.flows import Flow

# The functions whose results follow the order of their arguments' items.
_ORDER_KEEPERS = {"list", "tuple", "enumerate", "zip", "iter", "map", "filter", "dict.fromkeys"}
_REORDERED = f"__import__({__name__!r}, fromlist=['reordered']).reordered"


def reordered(items: Any) -> Any:
    """Numbers hash alike in every process."""
    if type(items) in (set, frozenset) and not all(isinstance(item, int | float) for item in items):
        return list(items)[::-1]
    return items


@contextmanager
def changed(flow: Callable[..., Any]) -> Iterator[None]:
    """It covers the flow and the top-level functions of its file, if their source is at hand."""
    function = inspect.unwrap(getattr(flow, "__func__", flow))
    originals: dict[FunctionType, CodeType] = {}
    if type(function) is FunctionType:
        file = function.__code__.co_filename
        rewritten = _rewritten(file, "".join(linecache.getlines(file, function.__globals__)))
        for found in (function, *function.__globals__.values()):
            # A flow that this one calls is flow code too.
            found = found.__wrapped__ if type(found) is Flow else found
            if type(found) is FunctionType and (code := rewritten.get(_identity(found.__code__))):
                originals.setdefault(found, found.__code__)
                found.__code__ = code
    try:
        yield
    finally:
        for found, code in originals.items():
            found.__code__ = code


@functools.lru_cache(maxsize=16)
def _rewritten(file: str, source: str) -> dict[tuple[Any, ...], CodeType]:
    try:
        tree = ast.parse(source)
    except SyntaxError:  # a notebook cell with magics
        return {}
    nodes = list(ast.walk(tree))
    keepers = _ORDER_KEEPERS - {getattr(node, "name", None) for node in nodes}  # defined or imported anew
    for node in nodes:
        if isinstance(node, ast.For | ast.comprehension):
            node.iter = _wrapped(node.iter)
        elif isinstance(node, ast.Starred) and isinstance(node.ctx, ast.Load):
            node.value = _wrapped(node.value)
        elif isinstance(node, ast.Call) and (_is_join(node.func) or ast.unparse(node.func) in keepers):
            node.args = [one if isinstance(one, ast.Starred) else _wrapped(one) for one in node.args]
    codes = [compile(tree, file, "exec", dont_inherit=True)]
    for code in codes:
        codes += (inner for inner in code.co_consts if isinstance(inner, CodeType))
    # Two lambdas on one line could not be told apart.
    return {_identity(code): code for code in codes if not code.co_name.startswith("<")}


def _is_join(called: ast.expr) -> bool:
    return (
        isinstance(called, ast.Attribute) and called.attr == "join" and isinstance(called.value, ast.Constant)
    )


def _wrapped(items: ast.expr) -> ast.expr:
    call = ast.parse(f"{_REORDERED}()", mode="eval").body
    assert isinstance(call, ast.Call)
    for node in ast.walk(call):
        ast.copy_location(node, items)
    call.args = [items]
    return call


def _identity(code: CodeType) -> tuple[Any, ...]:
    return code.co_filename, code.co_qualname, code.co_firstlineno, code.co_freevars
