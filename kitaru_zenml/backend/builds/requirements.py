"""What an image must install, and whether other requirements leave room for that."""

from __future__ import annotations

import importlib.metadata
import json
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from kitaru_zenml.backend.builds import wheel
from kitaru_zenml.errors import KitaruUsageError

# Another product, which would overwrite our `kitaru` folder.
UNRELATED = "kitaru"


class _Package(NamedTuple):
    module: str
    extra: str


# Each with our extra for its adapter.
_FRAMEWORKS = {
    "pydantic-ai-slim": _Package("pydantic_ai", "pydantic-ai"),
    "langgraph": _Package("langgraph", "langgraph"),
    "openai-agents": _Package("agents", "openai-agents"),
}
# Each with PydanticAI's extra for it.
_CLIENTS = {
    "anthropic": _Package("anthropic", "anthropic"),
    "cohere": _Package("cohere", "cohere"),
    "fastmcp-slim": _Package("fastmcp", "mcp"),
    "google-genai": _Package("google.genai", "google"),
    "groq": _Package("groq", "groq"),
    "mistralai": _Package("mistralai", "mistral"),
    "openai": _Package("openai", "openai"),
    "xai-sdk": _Package("xai_sdk", "xai"),
}
_LINUX = {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix"}


class Needs:
    """The packages of one flow, at the versions that are installed here."""

    def __init__(self, code_root: str, asked: list[Requirement]) -> None:
        versions = {name: found.version for name, found in _distributions().items()}
        self.extras = {extra for each in asked if _name(each) == wheel.NAME for extra in each.extras}
        named = {_name(each) for each in (*asked, *_declared(self.extras))}
        used = _used(code_root, versions) | (named & _FRAMEWORKS.keys())
        self.extras |= {
            framework.extra
            for framework in _FRAMEWORKS.values()
            if f"kitaru.adapters.{framework.extra.replace('-', '_')}" in sys.modules
        }
        extras = {}
        if "pydantic-ai-slim" in used:
            # It imports a client only when it builds the model, whose name may come from anywhere.
            clients = _CLIENTS.keys() & versions.keys()
            used |= clients
            extras["pydantic-ai-slim"] = ",".join(sorted(_CLIENTS[name].extra for name in clients))
        self.pins = [
            Requirement(f"{name}[{extras.get(name, '')}]=={versions[name]}")
            for name in sorted({"zenml", *used} & versions.keys())
        ]
        exact = [*self.pins, Requirement(f"{wheel.NAME}=={wheel.installed().version}")]
        ranges = _declared(self.extras | {framework.extra for framework in _FRAMEWORKS.values()})
        self._limits = {_name(each): (each.specifier, f"{wheel.NAME} needs") for each in ranges}
        self._limits |= {
            _name(each): (each.specifier, "the image gets what is installed here:") for each in exact
        }

    def admit(self, text: str, origin: str, *, by_user: bool) -> str:
        """A requirements file without the names that no index may supply. Raises on a conflict."""
        kept = []
        for line, requirement in _lines(text):
            name = _name(requirement) if requirement else None
            if name == UNRELATED and by_user:
                raise KitaruUsageError(
                    f"{line} in {origin} names another product. Remove it: "
                    f"the image gets the {wheel.NAME} that is installed here."
                )
            if requirement and name in self._limits and _applies(requirement):
                ours, why = self._limits[name]
                if not _overlap(requirement.specifier, ours):
                    raise KitaruUsageError(
                        f"{line} in {origin} cannot be met, since {why} {name}{ours}. Change or remove it."
                    )
            if name not in (UNRELATED, wheel.NAME):
                kept.append(line)
        return "\n".join(kept)


def parse(text: str) -> list[Requirement]:
    return [requirement for _, requirement in _lines(text) if requirement and _applies(requirement)]


def freeze() -> str:
    """This environment, without what came from a local path. It may have no pip to ask."""
    lines = []
    for name, distribution in sorted(_distributions().items()):
        origin = json.loads(distribution.read_text("direct_url.json") or "{}")
        url = origin.get("url")
        if not url:
            lines.append(f"{name}=={distribution.version}")
        elif not url.startswith("file:"):
            if vcs := origin.get("vcs_info"):
                url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
            inside = f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else ""
            lines.append(f"{name} @ {url}{inside}")
    return "\n".join(lines)


def _distributions() -> dict[str, importlib.metadata.Distribution]:
    """By name. Of two with one name, the first on the path is the one in use."""
    found = reversed(list(importlib.metadata.distributions()))
    return {canonicalize_name(name): each for each in found if (name := each.name)}


def _used(code_root: str, versions: dict[str, str]) -> set[str]:
    """What is imported, or is named in the project's loaded modules and so may be imported later."""
    files = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    paths = (
        Path(file).resolve() for file in files if isinstance(file, str) and not file.startswith(sys.prefix)
    )
    source = "\n".join(
        path.read_text(errors="replace")
        for path in paths
        if path.is_relative_to(code_root) and path.suffix == ".py" and path.is_file()
    )
    modules = {name: package.module for name, package in (_FRAMEWORKS | _CLIENTS).items()}
    modules |= {
        name: name.replace("-", "_") for name in versions if name.startswith(("langchain", "langgraph"))
    }
    used = {
        name
        for name, module in modules.items()
        if sys.modules.get(module) or re.search(rf"(from|import) (kitaru\.adapters\.)?{module}\b", source)
    }
    return used | ({"pydantic-ai-slim"} if re.search(r"\bkitaru\.llm\b", source) else set())


def _declared(extras: set[str]) -> list[Requirement]:
    """Our own requirements, with these extras."""
    every = map(Requirement, wheel.installed().requires or ())
    return [each for each in every if any(_applies(each, extra) for extra in ("", *extras))]


def _lines(text: str) -> Iterator[tuple[str, Requirement | None]]:
    for raw in re.sub(r"\\\r?\n", "", text).splitlines():
        if line := re.sub(r"(^|\s)#.*", "", raw).strip():
            try:
                yield line, Requirement(re.split(r"\s--", line)[0])
            except InvalidRequirement:  # an option, a path or a bare URL
                yield line, None


def _name(requirement: Requirement) -> str:
    name = canonicalize_name(requirement.name)
    return "pydantic-ai-slim" if name == "pydantic-ai" else name  # which it pins to its own version


def _applies(requirement: Requirement, extra: str = "") -> bool:
    return not requirement.marker or requirement.marker.evaluate(_LINUX | {"extra": extra})


def _overlap(first: SpecifierSet, second: SpecifierSet) -> bool:
    """If two ranges share a version, they share a bound or a version just above one."""
    both = first & second
    candidates = [Version("0")]
    for specifier in both:
        with suppress(InvalidVersion):
            bound = Version(specifier.version.removesuffix(".*"))
            candidates += [bound, Version(f"{bound.base_version}.0.0.1")]
    return any(both.contains(version, prereleases=True) for version in candidates)
