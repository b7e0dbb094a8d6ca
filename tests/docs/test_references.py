"""The two references list all that is public, as it is, and nothing else."""

import importlib
import inspect
import pkgutil
import re

import click
import kitaru.adapters
import pytest
from manual import EXAMPLES, PAGES, ROOT, command_of, commands, each, prose

import kitaru
from kitaru_zenml.authoring.checkpoints import Checkpoint
from kitaru_zenml.authoring.flows import Flow
from kitaru_zenml.operations.client import Artifacts, Executions
from kitaru_zenml.operations.memories import Memories

MODULES = [
    "kitaru",
    *(f"kitaru.{one.name}" for one in pkgutil.iter_modules(kitaru.__path__) if one.name != "adapters"),
    *(f"kitaru.adapters.{one.name}" for one in pkgutil.iter_modules(kitaru.adapters.__path__)),
]
# The classes whose methods are listed too, by the name of their section.
CLASSES = {
    "Flow": Flow,
    "Checkpoint": Checkpoint,
    "FlowHandle": kitaru.FlowHandle,
    "KitaruClient": kitaru.KitaruClient,
    "KitaruClient.executions": Executions,
    "KitaruClient.artifacts": Artifacts,
    "KitaruClient.memories": Memories,
}
_OPTION = re.compile(r"--[a-z][\w-]*")


def first_cells(text):
    """What stands in backticks in the first column of each table."""
    cells = re.findall(r"^\| (.*?) \| .*\n(?!\| ---)", text, re.MULTILINE)
    return [span for cell in cells for span in re.findall(r"`([^`]+)`", cell)]


def sections(page):
    _, *parts = re.split(r"^## (.*)\n", prose(ROOT / "docs" / page) + "\n", flags=re.MULTILINE)
    return {title.strip("`"): text for title, text in zip(parts[::2], parts[1::2], strict=True)}


def public(owner):
    if owner in CLASSES:
        return {name: member for name, member in vars(CLASSES[owner]).items() if not name.startswith("_")}
    module = importlib.import_module(owner)
    if owner == "kitaru.errors":
        return {name: member for name, member in vars(module).items() if name.endswith("Error")}
    found = {name: getattr(module, name) for name in (dir(module) if module is kitaru else module.__all__)}
    return {name: member for name, member in found.items() if not inspect.ismodule(member)}


def signature(function):
    """Without annotations, and with `...` for a default that only marks an argument as not given."""

    def bare(parameter):
        is_marker = type(parameter.default) is object
        return parameter.replace(annotation=parameter.empty, default=... if is_marker else parameter.default)

    parameters = [bare(one) for name, one in inspect.signature(function).parameters.items() if name != "self"]
    return str(inspect.Signature(parameters)).replace("Ellipsis", "...").replace("'", '"')


def test_the_python_reference_has_a_section_for_each_module():
    assert sorted(sections("python.md")) == sorted([*MODULES, *CLASSES])


@pytest.mark.parametrize("owner", [*MODULES, *CLASSES])
def test_the_python_reference_has_each_public_name_with_its_signature(owner):
    listed = {re.match(r"\w+", span)[0]: span for span in first_cells(sections("python.md")[owner])}
    # A class that users only receive is listed by its name alone.
    real = {
        name: name + signature(member) if inspect.isfunction(member) or "(" in listed.get(name, "") else name
        for name, member in public(owner).items()
    }
    assert listed == real


def test_type_checkers_see_the_names_that_are_imported_on_demand():
    assert sorted(re.findall(r" import (\w+) as \1$", inspect.getsource(kitaru), re.MULTILINE)) == dir(kitaru)


def test_the_command_line_reference_has_each_command_with_its_options():
    listed = {}
    for span in first_cells(sections("cli.md")["Commands"]):
        listed.setdefault(command_of(span.split())[0], set()).update(_OPTION.findall(span))
    for path, command in commands().items():
        assert command in listed, f"kitaru {' '.join(path)} is not listed"
        options = [one for one in command.params if isinstance(one, click.Option) and not one.hidden]
        spellings = [{*one.opts, *one.secondary_opts} for one in options if one.name != "output"]
        assert [one for one in spellings if not one & listed[command]] == [], path
        assert listed[command] <= set().union(*spellings), path


@each([page for page in (*PAGES, *EXAMPLES) if page.name != "upstream.md"])
def test_the_commands_that_a_page_mentions_exist(page):
    groups = {path[:1] for path in commands()}
    for span in re.findall(r"`kitaru ([a-z][^`]*)`", prose(page)):
        if tuple(words := span.split()) not in groups:
            command, _ = command_of(words)
            known = {name for one in command.params for name in (*one.opts, *one.secondary_opts)}
            assert set(_OPTION.findall(span)) <= known, span
