"""Secrets and environments reach one execution, and are kept nowhere."""

import re
import uuid

import pytest

VALUE = "sk-live-4f9a'\"7c=21"


@pytest.fixture
def secret(project):
    name = f"keys-{uuid.uuid4().hex}"
    project.cli("secrets", "set", name, f"--MODEL_KEY={VALUE}")
    project.env["SECRET_NAME"] = name
    return name


NAMED = 'image={"secret_environment_from": [os.environ["SECRET_NAME"]]}'


def test_secrets_are_set_listed_masked_and_deleted(project, secret):
    project.cli("secrets", "set", secret, "--OTHER", "two\nlines")
    assert project.json("secrets", "show", secret)["values"] == dict.fromkeys(
        ["MODEL_KEY", "OTHER"], "********"
    )
    shown = project.json("secrets", "show", secret, "--show-values")["values"]
    assert shown == {"MODEL_KEY": VALUE, "OTHER": "two\nlines"}
    listed = project.cli("secrets", "list").stdout
    assert secret in listed and "sk-live" not in listed
    assert "no secret named" in project.error("secrets", "show", secret[:-1])
    project.cli("secrets", "delete", secret)
    assert "no secret named" in project.error("secrets", "show", secret)


@pytest.mark.parametrize("words", [["sk-oops"], ["--sk-oops=1"], ["--A=1", "--A=sk-oops"], ["--A="], []])
def test_a_mistyped_secret_is_refused_without_repeating_it(project, words):
    refused = project.cli("secrets", "set", "mistyped", *words, status=1)
    assert "sk-oops" not in refused.stdout + refused.stderr
    assert "no secret named" in project.error("secrets", "show", "mistyped")


def test_a_secret_reaches_the_flow_and_is_masked_in_all_that_is_kept(project):
    config = project.use_new_store()
    project.env["SECRET_NAME"] = "keys"
    project.cli("secrets", "set", "keys", f"--MODEL_KEY={VALUE}")
    project.script(
        f"""
        @checkpoint
        def call(key, note):
            effect(key)
            print("using", key)
            kitaru.log(key=key)
            if not flag("fixed"):
                raise ValueError(f"rejected {{key!r}}")

        @flow({NAMED})
        def job():
            key = os.environ["MODEL_KEY"]
            kitaru.wait(f"Use {{key}}?")
            call(key, {{"header": f"Bearer {{key}}"}})
        """,
        main="job.run(); assert 'MODEL_KEY' not in os.environ",
    )
    exec_id = project.run().exec_id
    failed = project.answer(exec_id, True, status=1)
    assert project.effects == [VALUE]
    assert failed["failure"]["message"] == "rejected '***'"
    assert failed["checkpoints"][0]["arguments"] == {"key": "***", "note": {"header": "Bearer ***"}}
    assert project.json("executions", "logs", exec_id)[0]["message"] == "using ***"

    project.set("fixed")
    project.cli("secrets", "set", "keys", "--MODEL_KEY=sk-rotated-4f9a")
    assert project.json("executions", "retry", exec_id)["status"] == "completed"
    assert project.effects == [VALUE, "sk-rotated-4f9a"]
    kept = [file for file in config.rglob("*") if file.is_file()]
    assert any(file.name == "journal.log" for file in kept)
    assert [file for file in kept if re.search(b"(live|rotated)-4f9a", file.read_bytes())] == []


def test_only_the_secrets_id_is_stored_with_the_run(project, secret, zen):
    project.script(f"@flow({NAMED})\ndef job(): return len(os.environ['MODEL_KEY'])")
    process = project.run()
    assert process.stdout == f"{len(VALUE)}\n"
    assert [str(one) for one in zen.get_pipeline_run(process.exec_id).config.secrets] == [
        str(zen.get_secret(secret).id)
    ]


def test_a_missing_secret_stops_a_start_and_a_resume_before_any_checkpoint(project, secret):
    project.script(
        f"""
        pay = checkpoint(effect)

        @flow({NAMED})
        def job():
            kitaru.wait("Go?")
            pay("paid")
        """,
        main="job.run()",
    )
    exec_id = project.run().exec_id
    assert "no secret named" in project.run(status=1, env={"SECRET_NAME": secret[:-1]}).stderr
    project.cli("secrets", "delete", secret)
    assert "no secret named" in project.error("executions", "input", exec_id, "--value", "true")
    assert (project.effects, project.get(exec_id)["status"]) == ([], "paused")
    project.cli("secrets", "set", secret, "--MODEL_KEY=another")
    assert project.json("executions", "resume", exec_id)["status"] == "completed"


def test_concurrent_flows_each_see_their_own_environment_and_nothing_stays(project, secret):
    project.script(
        """
        @checkpoint
        def look(who):
            effect(who)
            hold("all_started")
            return os.environ.get("TENANT"), "MODEL_KEY" in os.environ

        @flow
        def job(who):
            return look(who)
        """,
        main="""
        images = {
            "a": {"environment": {"TENANT": "${HOME}"}},
            "b": {"environment": {"TENANT": "b"}, "secret_environment_from": [os.environ["SECRET_NAME"]]},
            "plain": None,
        }
        handles = [job.start(who, image=image) for who, image in images.items()]
        print([handle.wait() for handle in handles], "TENANT" in os.environ, "MODEL_KEY" in os.environ)
        """,
    )
    process = project.start()
    process.until(lambda: len(project.effects) == 3)
    project.set("all_started")
    assert process.wait().stdout == "[('${HOME}', False), ('b', True), (None, False)] False False\n"


def test_a_flow_that_a_checkpoint_starts_does_not_get_its_secrets(project, secret):
    project.script(
        f"""
        @flow
        def other():
            return "MODEL_KEY" in os.environ

        @checkpoint
        def start_other():
            return other.run().wait()

        @flow({NAMED})
        def job():
            return "MODEL_KEY" in os.environ, start_other()
        """
    )
    assert project.run().stdout == "(True, False)\n"


def test_a_flow_that_cannot_be_imported_gets_its_environment_too(project):
    process = project.python(
        """
        import os
        from dataclasses import dataclass
        from kitaru import ImageSettings, checkpoint, flow

        @dataclass
        class Seen:
            tenant: str

        @checkpoint
        def look():
            return Seen(os.environ["TENANT"])

        @flow(image=ImageSettings(environment={"TENANT": "a"}))
        def job():
            return look()

        print(job.run().wait() == Seen("a"), "TENANT" in os.environ)
        """
    )
    assert process.stdout == "True False\n"


def test_secrets_that_are_read_in_the_flow_or_lie_in_the_environment_are_masked(project, secret):
    project.script(
        """
        @checkpoint
        def leak():
            print(kitaru.get_secret(os.environ["SECRET_NAME"]).get("MODEL_KEY"), os.environ["ACME_API_KEY"])

        @flow
        def job():
            leak()
        """
    )
    process = project.run(env={"ACME_API_KEY": "acme-0123456789"})
    assert [line["message"] for line in project.json("executions", "logs", process.exec_id)] == ["*** ***"]
