"""Logs, metadata, named artifacts and usage."""

import pytest


def lines(project, exec_id, *words):
    return [
        (one["checkpoint"], one["message"]) for one in project.json("executions", "logs", exec_id, *words)
    ]


def test_concurrent_calls_keep_their_own_lines(project):
    project.script(
        """
        import logging, threading
        logging.basicConfig(format="%(message)s")
        both = threading.Barrier(2)

        @checkpoint
        def talk(who):
            print(who, end=" ")
            both.wait()
            print("speaks")
            logging.warning("%s warns", who)
            print("10%\\r100%", end="")

        @checkpoint
        async def whisper(who):
            print(who, end=" ")
            await asyncio.sleep(0)
            print("whispers")

        @flow
        async def job():
            talk.map(["a", "b"]).result()
            await asyncio.gather(whisper("c"), whisper("d"))
        """
    )
    exec_id = project.run().exec_id
    assert lines(project, exec_id, "--checkpoint", "talk_2") == [
        ("talk_2", "b speaks"),
        ("talk_2", "b warns"),
        ("talk_2", "100%"),
    ]
    assert lines(project, exec_id, "--limit", "2") == [("whisper", "c whispers"), ("whisper_2", "d whispers")]
    assert len(lines(project, exec_id)) == 8
    assert "talk, talk_2" in project.error("executions", "logs", exec_id, "--checkpoint", "tlak")


def test_concurrent_flows_keep_their_own_lines(project):
    project.script(
        """
        import threading
        both = threading.Barrier(2)

        @flow
        def job(who):
            both.wait()
            print(who)
        """,
        main="for handle in [job.start('a'), job.start('b')]: handle.wait(); effect(handle.exec_id)",
    )
    project.run()
    assert [lines(project, exec_id) for exec_id in project.effects] == [[(None, "a")], [(None, "b")]]


def test_follow_shows_a_line_while_its_call_runs_and_ends_with_the_flow(project):
    project.script(
        """
        @checkpoint
        def slow():
            print("first \\x1b[2J")
            hold("go")
            print("second")

        @flow
        def job():
            slow()
        """
    )
    running = project.held("go")
    follower = project.start_cli("executions", "logs", running.exec_id, "--follow")
    follower.until(lambda: "first" in follower.stdout)
    project.set("go")
    assert [line[9:] for line in follower.wait().stdout.splitlines()] == [
        "slow | first \\x1b[2J",
        "slow | second",
    ]


def test_logs_metadata_and_saves_are_not_repeated_on_resume(project, zen):
    project.script(
        """
        @checkpoint
        def score():
            kitaru.log(confidence=0.5, tags=("a", "b"))
            kitaru.save("draft", {"words": (1, 2)})
            return 1

        @flow
        def job():
            print("starting")
            kitaru.log(team="search", nothing=None)
            kitaru.save("plan", "first")
            score()
            kitaru.wait("Go?")
            kitaru.save("plan", "second")
        """
    )
    exec_id = project.run().exec_id
    project.edit('print("starting")', 'print("starting"); kitaru.log(added=True)')
    done = project.answer(exec_id, True)
    assert done["metadata"] == {"team": "search", "nothing": None, "added": True}
    assert lines(project, exec_id) == [(None, "starting")]
    run = zen.get_pipeline_run(exec_id)
    assert sorted(run.steps) == ["save_draft", "save_plan", "save_plan_2", "score"]
    assert run.run_metadata["team"] == "search"
    assert run.steps["score"].run_metadata == {"confidence": 0.5, "tags": ["a", "b"]}
    assert run.steps["save_plan"].outputs["plan"][0].load() == "first"
    loaded = project.python(
        # To list an execution's artifacts would take longer the more it has.
        "from zenml.client import Client; del Client.list_artifact_versions; "
        f"import kitaru; print(kitaru.load('{exec_id}', 'plan'), kitaru.load('{exec_id}', 'draft'))"
    )
    assert loaded.stdout == "second {'words': (1, 2)}\n"


USAGE = """
    from kitaru_zenml.authoring.pricing import count_request

    @checkpoint
    def ask(model):
        count_request(model, "anthropic", 1000, 100)

    @flow
    def job():
        ask("claude-sonnet-4-6")
        ask(os.environ["SECOND"])
"""
# Sonnet's list price is $3 a million tokens in and $15 out.
ONE_REQUEST = pytest.approx(0.0045)


def test_usage_is_summed_shown_and_not_billed_again_in_a_replay(project, zen):
    project.script(USAGE)
    project.env["SECOND"] = "claude-sonnet-4-6"
    exec_id = project.run().exec_id
    usage = project.get(exec_id)["usage"]
    assert (usage["input_tokens"], usage["output_tokens"], usage["cost_usd"] / 2) == (2000, 200, ONE_REQUEST)
    run = zen.get_pipeline_run(exec_id)
    assert run.run_metadata["usage"] == usage
    assert run.steps["ask"].run_metadata["usage"]["cost_usd"] == ONE_REQUEST
    [row] = [line for line in project.cli("executions", "list").stdout.splitlines() if exec_id in line]
    assert row.split()[-2:] == ["2,200", "$0.0090"]
    replayed = project.json("executions", "replay", exec_id, "--from", "ask_2")
    assert replayed["usage"]["cost_usd"] == ONE_REQUEST
    assert replayed["checkpoints"][0]["usage"] is None


def test_an_unknown_price_is_not_zero(project):
    project.script(USAGE)
    exec_id = project.run(env={"SECOND": "homegrown"}).exec_id
    usage = project.get(exec_id)["usage"]
    assert (usage["cost_usd"], usage["known_cost_usd"], usage["unpriced_requests"]) == (None, ONE_REQUEST, 1)
    assert "$0.0045 + unknown" in project.cli("executions", "get", exec_id).stdout
