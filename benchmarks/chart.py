"""Draws every ratio as a bar on a logarithmic scale: left of 1 where Kitaru wins, right where it loses."""

import math
from html import escape

from benchmarks.results import Ratio, Result
from benchmarks.verdicts import number

_WIDTH, _TOP, _LINE = 960, 84, 19
_AGAINST, _LEFT, _RIGHT = 310, 470, 850
# The chart has a background of its own, so it reads the same on light and dark pages.
_PAPER, _INK, _FAINT, _GRID = "#ffffff", "#1f2328", "#59636e", "#d8dee4"
_WIN, _LOSS, _MISSED = "#0969da", "#d1570a", "#cf222e"


def draw(results: list[Result]) -> str:
    values = [1.0, *(value for one in results for ratio in one.ratios for value in ratio[1:] if value)]
    low, high = min(-1, math.floor(math.log10(min(values)))), max(1, math.ceil(math.log10(max(values))))
    bottom = _TOP + _LINE * sum(len(result.ratios) or 1 for result in results)

    def x_of(value: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * (math.log10(value) - low) / (high - low), 1)

    def bar(ratio: Ratio, y: int) -> list[str]:
        start, end = sorted((x_of(1), x_of(ratio.value)))
        colour = _WIN if ratio.value <= 1 else _LOSS
        return [
            _text(_AGAINST, y, ratio.against, _FAINT),
            _text(_LEFT - 10, y, number(ratio.value), colour, "end"),
            _box(start, y - 10, end - start, 12, colour),
            _box(x_of(ratio.limit) - 1, y - 13, 2.5, 18, _INK) if ratio.limit else "",
        ]

    parts = [
        _box(0, 0, _WIDTH, bottom + 8, _PAPER),
        _text(16, 26, "Kitaru's time or memory, divided by the other's. A black mark is a target.", size=15),
        _text(x_of(1) - 8, 54, "Kitaru takes less", _WIN, "end"),
        _text(x_of(1) + 8, 54, "Kitaru takes more", _LOSS),
    ]
    for power in range(low, high + 1):
        parts.append(_text(x_of(10**power), 74, number(10**power), _FAINT, "middle"))
        parts.append(_box(x_of(10**power) - 0.5, _TOP - 4, 1, bottom - _TOP + 4, _GRID if power else _FAINT))
    y = _TOP + 14
    for result in results:
        parts.append(_box(16, y - 14, _WIDTH - 32, 0.5, _GRID))
        parts.append(_text(16, y, result.row.work.replace("`", "")))
        parts.append(_text(_WIDTH - 16, y, result.outcome, _MISSED if result.is_missed else _FAINT, "end"))
        for line, ratio in enumerate(result.ratios):
            parts += bar(ratio, y + line * _LINE)
        y += _LINE * (len(result.ratios) or 1)
    size = f'width="{_WIDTH}" height="{bottom + 8}" viewBox="0 0 {_WIDTH} {bottom + 8}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="Helvetica, Arial, sans-serif">'
    return "\n".join([opening, *filter(None, parts), "</svg>\n"])


def _text(x: float, y: float, text: str, colour: str = _INK, anchor: str = "start", size: int = 12) -> str:
    style = f'fill="{colour}" text-anchor="{anchor}" font-size="{size}"'
    return f'<text x="{x:g}" y="{y:g}" {style}>{escape(text)}</text>'


def _box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:g}" y="{y:g}" width="{width:g}" height="{height:g}" fill="{colour}"/>'
