"""The wheel, the requirements and the files of an image, without a stack."""

import zipfile

import pytest

from kitaru_zenml.backend.builds import project_files, requirements, wheel
from kitaru_zenml.errors import KitaruUsageError


@pytest.fixture(scope="module")
def needs(tmp_path_factory):
    return requirements.Needs(str(tmp_path_factory.mktemp("project")), [])


def test_the_wheel_is_reproducible_and_has_the_adapters(tmp_path):
    first = wheel.pack(tmp_path).read_bytes()
    packed = wheel.pack(tmp_path)
    assert packed.read_bytes() == first
    with zipfile.ZipFile(packed) as archive:
        names = archive.namelist()
    assert {"kitaru/adapters/pydantic_ai/agents.py", "kitaru_zenml/py.typed"} <= set(names)
    assert not [name for name in names if "editable" in name or name.endswith(".pyc")]


@pytest.mark.parametrize(
    ("line", "other_side"),
    [
        ("zenml<0.90", "zenml=="),
        ("ZenML[server]==0.80.0 \\\n  --hash=sha256:00", "zenml=="),
        ("pydantic==1.*  # old", ">=2.12"),
        ("pydantic-ai~=1.75", "pydantic-ai-slim"),
        ("kitaru_zenml>=99", "kitaru-zenml=="),
        ("Kitaru[local]>=0.4", "another product"),
    ],
)
def test_a_conflict_names_both_sides(needs, line, other_side):
    with pytest.raises(KitaruUsageError) as refusal:
        needs.admit(f"httpx\n{line}", "the file", by_user=True)
    assert line.split()[0] in str(refusal.value) and other_side in str(refusal.value)


@pytest.mark.parametrize(
    "line", ["pydantic>2.12,<2.13", "zenml", "pydantic<2; sys_platform == 'win32'", "--pre", "kitaru-extras"]
)
def test_a_compatible_line_is_kept(needs, line):
    assert needs.admit(line, "the file", by_user=True) == line


def test_our_names_are_taken_out_of_a_stacks_requirements(needs):
    assert needs.admit("kitaru\nKitaru.ZenML[llm]\ns3fs", "the stack", by_user=False) == "s3fs"


def test_a_framework_that_is_imported_late_is_found(project):
    project.script(
        """
        from kitaru_zenml.backend.builds.requirements import Needs

        def later():
            return kitaru.llm("Hello")
        """,
        "print(*(pin.name for pin in Needs(os.getcwd(), []).pins))",
    )
    assert {"pydantic-ai-slim", "openai"} <= set(project.run().stdout.split())


def test_a_project_that_is_its_own_environment_uploads_only_its_code(tmp_path):
    for name in ("pyvenv.cfg", "lib/module.py", "app.py", "conf/config.yaml", "tools/lib/x.py", ".env.local"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert list(project_files.for_upload(str(tmp_path))) == ["app.py", "conf/config.yaml", "tools/lib/x.py"]
