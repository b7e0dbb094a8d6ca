"""What every benchmark shares: its options, and how it reports targets."""

import argparse
import os
import platform
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple


class Verdict(NamedTuple):
    what: str
    figure: float
    limit: float

    @property
    def is_met(self) -> bool:
        return self.figure <= self.limit

    def __str__(self) -> str:
        outcome = "met" if self.is_met else "MISSED"
        return f"{self.what}: {number(self.figure)}, target at most {self.limit:g}: {outcome}"


def number(figure: float) -> str:
    """To three digits, with no exponent."""
    rounded = float(f"{figure:.3g}")
    return f"{rounded:,.10f}".rstrip("0").rstrip(".")


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("must be a whole number, 1 or more")
    return int(text)


def folder(text: str) -> str:
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a folder")
    return text


def parser_of(module: str, description: str | None, rounds: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"python -m {module}", description=description)
    parser.add_argument("--rounds", type=positive, default=rounds, help=f"default: {rounds}")
    parser.add_argument(
        "--scratch", type=folder, help="a folder on the disk to measure (default: the temporary folder)"
    )
    return parser


def machine() -> str:
    return f"Python {platform.python_version()}, {platform.platform()}, {os.cpu_count()} cores"


def conclude(verdicts: Iterable[Verdict]) -> None:
    """Print each as it arrives, and exit with status 1 if any was missed."""
    missed = []
    for verdict in verdicts:
        print(verdict, flush=True)
        missed += [] if verdict.is_met else [verdict.what]
    exit_if_missed(missed)


def exit_if_missed(missed: list[str]) -> None:
    if missed:
        sys.exit(f"Missed: {'; '.join(missed)}")
