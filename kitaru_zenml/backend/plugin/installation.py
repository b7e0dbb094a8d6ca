"""What the environment's package metadata says about us."""

from __future__ import annotations

from collections.abc import Iterator
from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

_US = "kitaru-zenml"
_ADAPTER_EXTRAS = ("pydantic-ai", "llm", "langgraph", "openai-agents")


def adapter_requirements() -> list[str]:
    """What the adapters need. Never ourselves, since no index has us."""
    declared = [Requirement(line) for line in metadata.requires(_US) or ()]

    def of(extra: str) -> Iterator[str]:
        for one in declared:
            if (
                one.marker
                and one.marker.evaluate({"extra": extra})
                and not one.marker.evaluate({"extra": ""})
            ):
                if canonicalize_name(one.name) == _US:
                    yield from (line for included in one.extras for line in of(included))
                else:
                    yield str(one).partition(";")[0]

    return sorted({line for extra in _ADAPTER_EXTRAS for line in of(extra)})


def clash() -> str | None:
    """What to tell a user who has the unrelated `kitaru` distribution too."""
    try:
        version = metadata.version("kitaru")
    except metadata.PackageNotFoundError:
        return None
    return (
        f"This environment has both {_US} and the unrelated package kitaru {version}. They overwrite each "
        "other's `kitaru` module and command. Give each an environment of its own, or run `pip uninstall "
        f"kitaru` and then, in the source folder of {_US}, `pip install --force-reinstall --no-deps .`"
    )
