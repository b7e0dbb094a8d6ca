"""Turns a row's figures into ratios and a verdict, and results into a table."""

from typing import Any, NamedTuple

from benchmarks.peers import FLOOR, KITARU
from benchmarks.rows import FASTEST, Figures, Row
from benchmarks.verdicts import Verdict, number

# From seconds or bytes.
_SCALES = {"s": 1, "ms": 1e3, "MB": 1e-6}


class Ratio(NamedTuple):
    against: str
    value: float
    limit: float | None

    def __str__(self) -> str:
        return f"{number(self.value)} of {self.against}"


class Result(NamedTuple):
    row: Row
    figures: Figures
    failure: str = ""

    @property
    def ratios(self) -> list[Ratio]:
        if not self.figures:
            return []
        peers = [name for name in self.figures if name not in (KITARU.name, FLOOR.name)]
        fastest = min(peers, key=self.figures.__getitem__)
        named = [(fastest if against == FASTEST else against, limit) for against, limit in self.row.targets]
        return [Ratio(name, self.figures[KITARU.name] / self.figures[name], limit) for name, limit in named]

    @property
    def outcome(self) -> str:
        if self.failure:
            return "failed"
        met = [Verdict(*ratio).is_met for ratio in self.ratios if ratio.limit is not None]
        return "met" if any(met) else "missed" if met else "no target"

    @property
    def is_missed(self) -> bool:
        return self.outcome in ("missed", "failed")

    def cells(self) -> list[str]:
        row = self.row
        shown = {name: number(figure * _SCALES[row.unit]) for name, figure in self.figures.items()}
        ours = f"{shown.pop(KITARU.name)} {row.unit}" if shown else ""
        others = ", ".join(f"{name} {figure}" for name, figure in shown.items())
        limits = " or ".join(f"{limit:g} of {against}" for against, limit in row.targets if limit is not None)
        return [
            f"`{row.name}`",
            row.work,
            ours,
            f"{others} ({row.note})" if row.note and others else others,
            "; ".join(map(str, self.ratios)),
            limits,
            f"**{self.outcome}**" if self.is_missed else self.outcome,
        ]

    def __str__(self) -> str:
        _, work, ours, others, ratios, limits, _ = self.cells()
        detail = "\n  ".join(filter(None, [ours and f"{ours}; {others}", ratios, self.failure]))
        target = f"target at most {limits}: " if limits else ""
        return f"{work}: {detail}\n  {target}{self.outcome.upper() if self.is_missed else self.outcome}"

    def as_json(self) -> dict[str, Any]:
        return {
            "row": self.row.name,
            "work": self.row.work,
            "unit": self.row.unit,
            "figures": {name: figure * _SCALES[self.row.unit] for name, figure in self.figures.items()},
            "ratios": [ratio._asdict() for ratio in self.ratios],
            "outcome": self.outcome,
            "failure": self.failure,
        }


def markdown(results: list[Result], settings: dict[str, str]) -> str:
    heads = ["Row", "Work", "Kitaru", "Others, in that unit", "Ratio", "Target, at most", "Outcome"]
    figures = _table(heads, [result.cells() for result in results])
    return f"{figures}\n{_table(['Peer', 'Settings, read back'], [list(one) for one in settings.items()])}"


def _table(heads: list[str], lines: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(cells)} |\n" for cells in (heads, ["---"] * len(heads), *lines))
