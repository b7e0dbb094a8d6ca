"""Flows started on a stack whose builder keeps ZenML's real Dockerfile and build context."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tarfile
from importlib.metadata import version
from pathlib import Path

import pytest

FLOW = """
    import standins
    from kitaru import ImageSettings

    @flow
    def job():
        return "done"

    def start(docker=None, **image):
        return job.with_options(settings={"docker": docker or {}}).run(stack=standins.stack(), image=image)
"""
PRIVATE = (
    ".env",
    "deep/.env.production",
    "my env/pyvenv.cfg",
    "my env/lib/module.py",
    "state/config.yaml",
    "state/local_stores/zenml.db",
    ".zen/other.yaml",
)


def names_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def job_of(kept):
    return json.loads((kept / "job.json").read_text())


def execute(context, app, env):
    """Carry out a Dockerfile's steps, with `app` as its working folder."""
    app.mkdir()
    for line in (context / "Dockerfile").read_text().splitlines():
        instruction, _, rest = line.partition(" ")
        if line == "COPY . .":
            shutil.copytree(context, app, dirs_exist_ok=True)
        elif instruction == "COPY":
            shutil.copy(context / rest.removesuffix(" ."), app)
        elif instruction == "ENV":
            name, value = shlex.split(rest)[0].split("=", 1)
            env[name] = value.replace("/app", str(app))
        elif instruction == "RUN":
            ended = subprocess.run(rest, shell=True, cwd=app, env=env, capture_output=True, text=True)
            assert ended.returncode == 0, f"{line}\n{ended.stdout}{ended.stderr}"
        else:
            assert instruction in ("FROM", "WORKDIR")


def test_the_dockerfile_installs_our_package_from_the_context(project, kept, tmp_path):
    project.script(
        FLOW + "\n    from kitaru.adapters.pydantic_ai import KitaruAgent\n",
        'start({"python_package_installer": "pip"}, requirements=["kitaru-zenml[llm]", "rich"])',
    )
    project.run()
    pins = (kept / "build0/.kitaru_requirements").read_text()
    for name in ("zenml", "anthropic", "openai"):
        assert f"\n{name}=={version(name)}\n" in pins
    assert f"openai]=={version('pydantic-ai-slim')}" in pins

    # The dependencies are lent by this environment, and all that is ours is left out.
    venv, lent, app = tmp_path / "venv", tmp_path / "lent", tmp_path / "app"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    lent.mkdir()
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if "kitaru" not in path.name:
            (lent / path.name).symlink_to(path)
    [packages] = venv.glob("lib/*/site-packages")
    bundled = [] if (lent / "pip").exists() else Path(os.__file__).parent.glob("ensurepip/_bundled/pip-*.whl")
    # From Python 3.12 on, ZenML needs the distutils that setuptools installs with this file.
    hook = (lent / "distutils-precedence.pth").read_text()
    (packages / "lent.pth").write_text("\n".join(map(str, [lent, *bundled, hook])))
    (venv / "bin/pip").write_text('#!/bin/sh\nexec python -m pip "$@"\n')
    (venv / "bin/pip").chmod(0o755)
    env = {"PATH": f"{venv}/bin:{os.defpath}", "HOME": str(tmp_path), "ZENML_ANALYTICS_OPT_IN": "false"}
    env |= {"PIP_NO_INDEX": "1", "PIP_CONFIG_FILE": os.devnull, "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    execute(kept / "build0", app, env)

    shutil.unpack_archive(job_of(kept)["code"], app / "code")
    code = (
        "import app, kitaru_zenml, kitaru.adapters.pydantic_ai as a; print(kitaru_zenml.__file__, a.__file__)"
    )
    ended = subprocess.run(["python", "-c", code], cwd=app / "code", env=env, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    assert [Path(file).is_relative_to(packages) for file in ended.stdout.split()] == [True, True]
    assert (venv / "bin/kitaru").exists()


def test_every_field_reaches_the_build_and_variables_do_not(project, kept):
    project.write("Dockerfile", "FROM own:1\n")
    project.script(
        FLOW,
        """
        start(
            {"user": "root", "environment": {"FROM_ZENML": "a b"}},
            base_image="base:1", requirements=["httpx"], apt_packages=["git"], user="app", image_tag="v1",
            target_repository="agents", platform="linux/arm64", replicate_local_python_environment=True,
            environment={"ODD": "it's\\nRUN ${UNSET}"},
        )
        start(dockerfile="Dockerfile", build_context_root=".", platform="linux/arm64")
        """,
    )
    project.run()
    lines = (kept / "build0/Dockerfile").read_text().splitlines()
    assert {"FROM base:1", "USER app", "ENV FROM_ZENML='a b'"} <= set(lines)
    assert any(line.endswith("--no-install-recommends 'git'") for line in lines)
    assert not any("ODD" in line for line in lines)
    builds = [json.loads(file.read_text()) for file in sorted(kept.glob("build?.json"))]
    assert builds[0]["name"] == "127.0.0.1:1/agents:v1"
    assert [build["platform"] for build in builds] == ["linux/arm64"] * 3
    assert (kept / "build0/.zenml_user_requirements").read_text().startswith("httpx\n")
    *frozen, _ = (kept / "build0/.zenml_local_requirements").read_text().splitlines()
    assert f"pytest=={version('pytest')}" in frozen
    assert not [line for line in frozen if "kitaru" in line or "file:" in line or line.startswith("-e")]
    assert names_in(kept / "build1") == {"Dockerfile", "app.py", "standins.py", "world.py"}
    assert (kept / "build2/Dockerfile").read_text().startswith(f"FROM {builds[1]['name']}\n")


def test_an_image_is_reused_until_our_package_changes(project, kept):
    project.script(
        FLOW,
        """
        from pathlib import Path
        from kitaru_zenml.backend.builds import wheel
        sources = wheel._sources(wheel.installed())
        wheel._sources = lambda _: sources
        start()
        start(environment={"A": "b"})
        sources["kitaru/errors.py"] = Path("world.py")
        start()
        start({"skip_build": True}, base_image="ready:1")
        """,
    )
    said = [line.split()[1] for line in project.run().stderr.splitlines() if " image" in line]
    assert said == ["building", "reusing", "building"]
    assert len(list(kept.glob("build?"))) == 2
    assert job_of(kept)["image"] == "ready:1"
    assert "langgraph" not in (kept / "build0/.kitaru_requirements").read_text()


@pytest.mark.skipif(not (shutil.which("git") or os.environ.get("CI")), reason="git is not installed")
def test_private_files_stay_here_and_names_with_spaces_do_not(project, kept):
    for name in (*PRIVATE, "my prompts/größe 1.txt", "ignored.txt"):
        project.write(name, "")
    project.write(".gitignore", "ignored.txt")
    project.script(
        FLOW,
        """
        from kitaru_zenml.backend.executions import pipelines, runs
        run = runs.find(start().exec_id)
        open("new file.txt", "w").close()
        replay = pipelines.Draft("job", run.stack).copy(run, os.getcwd())
        print(run.model.snapshot.code_path, replay.model.snapshot.code_path, sep="\\n")
        start({"allow_download_from_artifact_store": False})
        """,
    )
    for command in (["init", "-q"], ["add", ".env", "my prompts"]):
        subprocess.run(["git", *command], cwd=project.folder, check=True)
    uploads = []
    for path in project.run().stdout.splitlines():
        with tarfile.open(path) as archive:
            uploads.append(set(archive.getnames()))
    public = {".gitignore", "app.py", "standins.py", "world.py", "my prompts/größe 1.txt"}
    assert uploads == [public, public | {"new file.txt"}]
    context = names_in(kept / "build1")
    assert public <= context and not context & {*PRIVATE, ".git/HEAD"}


def test_what_cannot_be_built_is_explained(project, kept):
    project.script(
        FLOW,
        """
        from kitaru.errors import KitaruError
        def attempt(*docker, **image):
            try:
                start(*docker, **image)
            except KitaruError as error:
                print(repr(error))
        attempt(requirements=["pydantic-ai-slim[anthropic,openai]>=1.75,<1.80"])
        attempt(user="app\\nRUN true")
        attempt(apt_packages=["git' 'curl"])
        attempt(base_image="base:1 AS other")
        attempt({"environment": {"GREETING": "it's"}})
        attempt(requirements=["tool @ https://${HOME}@127.0.0.1/tool.whl"])
        os.environ["FAIL_WITH"] = "No version of nonesuch"
        attempt()
        """,
    )
    conflict, *unwritable, quote, expanded, failed = project.run().stdout.splitlines()
    assert ">=1.75,<1.80" in conflict and f"pydantic-ai-slim=={version('pydantic-ai-slim')}" in conflict
    assert ["cannot be written in a Dockerfile" in line for line in unwritable] == [True] * 3
    assert "GREETING" in quote and "cannot hold ${...}" in expanded
    assert "exit code 1" in failed and "No version of nonesuch" in failed
    assert not list(kept.iterdir())
