"""Runs the examples of every page. CONTRIBUTING.md has the conventions."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from manual import EXAMPLES, PAGES, ROOT, RUN, blocks, each, prose

BIN = Path(sys.executable).parent

_COMMAND = re.compile(r"^\$ (.*?)(?:\s+# exits (\d+))?\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
_NAME = re.compile(r"<[a-z-]+>")
_PROGRESS = re.compile(r"^kitaru: .*\n", re.MULTILINE)


def match(shown, output, known):
    """The values of the names that `shown` is the first to use, or None if the output differs."""
    if not _PROGRESS.search(shown):
        output = _PROGRESS.sub("", output)
    pattern, groups = "", {}
    for part in re.split(rf"(^\.\.\.\n|\.\.\.|{_NAME.pattern})", shown, flags=re.MULTILINE):
        if part in known:
            pattern += re.escape(known[part])
        elif part in groups:
            pattern += f"(?P={groups[part]})"
        elif _NAME.fullmatch(part):
            groups[part] = f"name{len(groups)}"
            pattern += rf"(?P<{groups[part]}>[\w-]+)"
        else:
            pattern += {"...\n": r"(?:.*\n)*?", "...": ".*"}.get(part, re.escape(part))
    found = re.fullmatch(pattern, output)
    return found and {name: found[group] for name, group in groups.items()}


def python_arguments(command):
    """A plain `python` or `kitaru` command needs no shell, so it can have a cheap process."""
    program, *words = shlex.split(command)
    if program in ("python", "kitaru") and not re.search(r"[|&;<>$`*]", re.sub(r"'[^']*'", "", command)):
        return words if program == "python" else [BIN / "kitaru", *words]
    return ["-c", "import os, sys; os.execvp('sh', ['sh', '-c', sys.argv[1]])", command]


def run_console(project, text, known):
    assert text.startswith("$ "), f"a console block starts with a command:\n{text}"
    for command, status, shown in _COMMAND.findall(text):
        typed = _NAME.sub(lambda name: known.get(name[0], name[0]), command)
        if typed.startswith("curl ") and not (shutil.which("curl") or os.environ.get("CI")):
            pytest.skip("curl is not installed")
        process = project.run(*python_arguments(typed), status=int(status or 0))
        output = "".join(f"{line}\n" for line in (process.stdout + process.stderr).splitlines())
        found = match(shown, output, known)
        assert found is not None, f"$ {typed}\n--- the page shows\n{shown}--- but {process!r}"
        known.update(found)


@pytest.fixture
def reader(project):
    """A project with a store of its own. A server that a page leaves running is stopped."""
    store = project.use_new_store()
    project.env |= {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", "no_proxy": "127.0.0.1"}
    yield project
    if (store / "kitaru" / "server.json").exists():
        project.cli("logout")


@each([page for page in PAGES if any(kind in RUN for kind, _ in blocks(page))])
def test_the_examples_do_what_the_page_shows(page, reader):
    project, known, found = reader, {}, blocks(page)
    for number, (kind, text) in enumerate(found, 1):
        if kind == "console":
            run_console(project, text, known)
        elif kind == "python" and (named := re.match(r"# (\S+\.py)\n", text)):
            file = project.write(named[1], text)
            use = rf"^(\$ .*\b{re.escape(file.name)}|(from|import) [\w.]*\b{file.stem}\b)"
            assert any(re.search(use, later, re.MULTILINE) for _, later in found[number:]), (
                f"{file.name} unused"
            )
        elif kind == "python":
            project.run(project.write(f"example_{number}.py", text))


@each([*PAGES, *EXAMPLES, ROOT / "CHANGELOG.md"])
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings]


@pytest.mark.parametrize(
    ("shown", "output", "expected"),
    [
        ("a <new> ...\n...\nz\n", "kitaru: started\na 7 b\nc\nd\nz\n", {"<new>": "7"}),
        ("paid\n", "paid\npaid\n", None),
        ("a ...\n", "a b\nc\n", None),
        ("<id>\n", "2\n", None),
        ("<new> <new>\n", "3 4\n", None),
    ],
)
def test_output_is_compared_strictly(shown, output, expected):
    assert match(shown, output, {"<id>": "1"}) == expected


def test_the_readme_leads_to_every_page():
    linked = {ROOT / path for path in re.findall(r"\]\(([^)#]+)", prose(ROOT / "README.md"))}
    assert [page.name for page in PAGES[1:] if page not in linked] == []
