"""The `kitaru` integration and its flavor, as ZenML sees them."""

import pytest

ZENML = "from zenml.cli.cli import cli; cli()"
FLAVORS = """
    from kitaru_zenml.backend.connection import client
    [found] = client().list_flavors(name="kitaru").items
    assert found.source == "kitaru_zenml.backend.plugin.flavor.KitaruStepOperatorFlavor"
"""


def declare(project, name, version, *lines):
    """Put a distribution's metadata before that of the environment."""
    text = "\n".join([f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}", *lines])
    project.write(f"site/{name.replace('-', '_')}-{version}.dist-info/METADATA", text)
    project.env["PYTHONPATH"] = str(project.folder / "site")


def test_zenml_lists_it_without_loading_the_rest_of_kitaru(project):
    check = """
        import sys
        from zenml.cli.cli import cli
        cli(["integration", "list"], standalone_mode=False)
        ours = {name.rpartition(".")[2] for name in sys.modules if name.startswith("kitaru")}
        assert ours == {"kitaru_zenml", "backend", "plugin", "hook", "integration", "installation"}, ours
    """
    assert "kitaru" in project.python(check, cold=True).stdout


def test_it_installs_the_adapters_extras_and_never_ourselves(project):
    lines = [
        "zenml",
        'old; python_version >= "3"',
        'pytest; extra == "test"',
        'a[b]>=1; extra == "pydantic-ai"',
        'kitaru-zenml[more]; extra == "langgraph"',
        'c<2; extra == "more"',
    ]
    declare(project, "kitaru-zenml", "1", *(f"Requires-Dist: {line}" for line in lines))
    code = """
        from kitaru_zenml.backend.plugin.installation import adapter_requirements
        print(*adapter_requirements())
    """
    assert project.python(code).stdout == "a[b]>=1 c<2\n"


def test_the_flavor_reaches_a_new_database(own):
    own.python(FLAVORS)


@pytest.mark.parametrize("words", [["init"], ["stack", "create", "one"]])
def test_the_flavor_reaches_an_existing_database(own, words):
    own.python("from kitaru_zenml.backend.connection import client; client().delete_flavor('kitaru')")
    own.cli(*words)
    own.python(FLAVORS)


def test_the_unrelated_kitaru_is_reported_and_does_not_break_zenml(project):
    declare(project, "kitaru", "0.27.2")
    assert "pip uninstall kitaru" in project.error("status")
    project.write("site/kitaru/__init__.py", "")
    listed = project.python(ZENML, "integration", "list", cold=True)
    assert "unrelated package kitaru 0.27.2" in listed.stdout + listed.stderr
