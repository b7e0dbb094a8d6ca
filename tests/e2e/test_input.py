"""Paths, names, files and text as people and models really give them."""

import json
import re
import shlex
import uuid

import pytest

# Sets the title, rings, clears the screen in the one-byte form, goes back over the line, and reverses text.
ESCAPES = "\x1b]0;title\x07\x9b2J\x08\u202e"
RAW = re.compile("[\x1b\x07\x9b\x08\u202e]")


def as_printed(project, output, **options):
    """Run the command that the output ends with."""
    program, *words = shlex.split(output.splitlines()[-1])
    assert program.endswith("kitaru")
    return project.cli(*words, **options)


def test_paths_may_have_spaces_and_other_scripts(project):
    body = """
        import dataclasses, pathlib

        @dataclasses.dataclass
        class Größe:
            text: str

        @checkpoint
        def read():
            return Größe(effect("read"))

        @flow
        def job():
            size = read()
            answer = kitaru.wait(name="-l'été $HOME", schema={"enum": ["it's \\x9b"]})
            return [size.text, answer, pathlib.Path.cwd().name]
    """
    folder = project.folder / "Meine Projekte (東京) 100%"
    script = project.script(body, "job.run().wait()", name=f"{folder.name}/mon script é.v2.py")
    config = project.use_new_store().with_name("Zoë's config 100% #1")
    project.env.update(ZENML_CONFIG_PATH=str(config))
    script.write_text(f"import sys; sys.path.append({str(project.folder)!r})\n{script.read_text()}")
    paused = project.run(script, cwd=folder)
    as_printed(project, paused.stdout)
    assert project.get(paused.exec_id)["result"] == ["read", "it's \x9b", folder.name]
    assert project.effects == ["read"]
    loaded = "from zenml.client import Client; print(Client().list_run_steps()[0].output.load())"
    assert project.run(project.write("load.py", loaded)).stdout.endswith("Größe(text='read')\n")
    assert {path.name for path in config.parent.iterdir()} == {config.name, "project", "other", "output"}


def test_a_dotenv_and_an_answer_saved_on_windows_are_read_as_meant(project):
    body = """
        @flow
        def job():
            before = [os.environ[name] for name in ("CITY", "TOKEN", "PEM", "URL")]
            return [kitaru.wait(), *before]
    """
    project.script(body, "import dotenv; dotenv.load_dotenv(encoding='utf-8-sig'); job.run()")
    text = (
        'CITY=Zürich 東京\n\n# keys\nexport TOKEN=\'a="b"==\'\nPEM="one\ntwo"\nHOST=file\nURL=${HOST}/x\n\n'
    )
    (project.folder / ".env").write_text(text, "utf-8-sig", newline="\r\n")
    project.env["HOST"] = "shell"
    exec_id = project.run().exec_id
    answer = '\ufeff\r\n{\r\n  "où": "Київ"\r\n}\r\n\r\n'
    result = project.json("executions", "input", exec_id, "--value", answer)["result"]
    assert result == [{"où": "Київ"}, "Zürich 東京", 'a="b"==', "one\ntwo", "shell/x"]


def test_awkward_secrets_arrive_whole_and_are_masked_however_they_are_shown(project, zen):
    values = {"A": "=zq1='pä ss=", "B": "zq2\"\\é'$HOME", "C": "zq3ab\nzq4cd\r\n", "WORD": "trace"}
    name = f"odd-{uuid.uuid4().hex}"
    project.cli("secrets", "set", name, *(f"--{key}={value}" for key, value in values.items()))
    body = f"""
        import json, shlex, urllib.parse

        @checkpoint
        def show():
            values = [os.environ[key] for key in "ABC"]
            effect(json.dumps(values))
            for value in values:
                print(value)
                print(repr(value + '"'), value.encode(), json.dumps(value, ensure_ascii=False))
                print(shlex.quote(value), urllib.parse.urlencode({{"key": value}}))
            raise ValueError(values)

        @flow(image={{"secret_environment_from": [{name!r}]}})
        def job():
            show()
    """
    project.script(body)
    failed = project.run(status=1)
    assert json.loads(project.effects[0]) == [values[key] for key in "ABC"]
    logs = project.cli("executions", "logs", failed.exec_id).stdout
    assert re.search(r"ValueError: \[(.\*{3}.(, )?){3}\]", logs)
    assert "zq" not in failed.stdout + failed.stderr + logs + str(project.get(failed.exec_id))


def test_a_secret_that_is_not_text_is_refused_without_repeating_it(project):
    refused = project.cli("secrets", "set", "binary", "--KEY=zq\udcff", status=1).stderr
    assert "KEY is not UTF-8 text" in refused and "zq" not in refused


def test_the_longest_and_oddest_names_reach_zenml(project, zen):
    body = """
        import functools
        from typing import Annotated

        NAMES = ["語" * 200, "😀" * 200, "a b/../c:d%_'\\"\\\\$x", "oneof:[", " ", "0" * 32]
        DEEP = functools.reduce(lambda inner, _: [inner], range(98), 1)

        def named(name, body):
            body.__name__ = name
            return body

        @functools.partial(named, "é{date}\\n" * 99)
        def job():
            for name in NAMES:
                def step(value) -> Annotated[str, name]:
                    kitaru.log(**{name: [name, None, 2**70, "\\udcff"]}, deep=DEEP)
                    return name
                step.__doc__ = "\\udcff"
                call = checkpoint(type=name)(named(name, step))
                call(call({"${HOME}": "${MISSING} {x}", "\\udcff": DEEP}))
                kitaru.save(name, name, type=NAMES[0])
                kitaru.log(**{name: name})
            checkpoint(named("{x}\\n\\udcff" * 99, lambda: 1))()
            metadata = {"": 1, "To: ": 1, "k" * 999: 2, "k" * 998: 3, "\\udcff\\n": "語" * 99_999}
            metadata["deep"] = DEEP
            return kitaru.wait("😀" * 99_999, name=NAMES[1], metadata=metadata)

        job = flow(job)
    """
    project.script(body, "job.run().wait()")
    paused = project.run()
    as_printed(project, paused.stdout)
    run = zen.get_pipeline_run(paused.exec_id)
    assert (run.status, run.pipeline.name) == ("completed", ("é_date__" * 99)[:200])
    assert [step.status for step in run.steps.values()] == ["completed"] * 19
    for name in ["語" * 200, "😀" * 200, "oneof:[", " "]:
        key = name.replace(":", "\N{FULLWIDTH COLON}")
        assert run.run_metadata[key] == run.steps[f"{name}_2"].run_metadata[key][0] == name
        assert run.steps[f"save_{name}"].outputs[name][0].load() == name


def test_what_zenml_could_never_take_is_refused_before_it_is_recorded(project):
    body = """
        import pytest
        from typing import Annotated

        def annotated(name):
            def step() -> Annotated[int, name]:
                return effect("ran")
            checkpoint(step)()

        @flow
        def job():
            for name in ["x" * 201, "{date}", "a\\nb", "\\udcff", "\\x9b", "\\u202e"]:
                for use in (
                    lambda: kitaru.wait(name=name),
                    lambda: kitaru.save(name, 1),
                    lambda: kitaru.save("fine", 1, type=name),
                    lambda: kitaru.log(**{name: 1}),
                    lambda: checkpoint(type=name),
                    lambda: annotated(name),
                ):
                    pytest.raises(kitaru.KitaruUsageError, use).match("cannot be named")
            for schema in [{"enum": list(range(20_000))}, {"const": {1}}, {"title": "\\udcff"}]:
                pytest.raises(kitaru.KitaruUsageError, kitaru.wait, schema=schema).match("The schema is")
            pytest.raises(kitaru.KitaruUsageError, kitaru.log, ones=[1] * 25_000).match("over 60,000 bytes")
    """
    project.script(body)
    execution = project.get(project.run().exec_id)
    assert (execution["status"], execution["checkpoints"], project.effects) == ("completed", [], [])


@pytest.fixture
def model(project):
    """A flow whose model puts escapes wherever its words can go."""
    project.env["SAID"] = f"said{ESCAPES}\nforged row"
    body = """
        SAID = os.environ["SAID"]

        @checkpoint
        def ask(text):
            print(text)
            kitaru.log(said=text)
            return text

        @checkpoint
        def fail(text):
            raise ValueError(text)

        @flow
        def job(text):
            kitaru.log(said=ask(text))
            kitaru.wait(text, schema={"enum": [text]}, metadata={text: text})
            return text if flag("mended") else fail(text)
    """
    project.script(body, "job.run(SAID).wait()")


def test_what_a_model_says_never_drives_the_terminal(project, model):
    def is_safe(output):
        assert r"said\x1b]0;title\x07" in output
        return not RAW.search(output)

    paused = project.run()
    exec_id = paused.exec_id
    # What the flow itself prints is its own affair.
    assert is_safe(paused.stdout.removeprefix(project.env["SAID"]))
    listed = project.cli("executions", "list").stdout
    assert is_safe(listed) and "\nforged" not in listed
    assert is_safe(project.cli("executions", "get", exec_id).stdout)
    assert is_safe(project.cli("executions", "resume", exec_id, status=1).stderr)
    failed = as_printed(project, paused.stdout, status=1)
    assert is_safe(failed.stdout) and is_safe(failed.stderr)
    for words in (["executions", "get"], ["executions", "logs"]):
        assert is_safe(project.cli(*words, exec_id).stdout)
    assert is_safe(project.cli("artifacts", "get", exec_id, "ask").stdout)
    assert not RAW.search(project.cli("executions", "get", exec_id, "-o", "json").stdout)
    project.set("mended")
    assert is_safe(project.cli("executions", "retry", exec_id).stdout)
    project.script("@flow\ndef job():\n    raise ValueError(os.environ['SAID'])")
    assert is_safe(project.run(status=1).stderr)
