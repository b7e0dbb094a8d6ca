"""Calls, values, handles and replay."""

import pytest

SEND = """
    @checkpoint{options}
    def send(to):
        return effect(to)

    @flow
    def job(to="bob"):
        return [send(to) for _ in range(3)]
"""
PLAIN_SEND = SEND.format(options="")

PIPELINE = """
    @checkpoint
    def plan(topic) -> dict:
        effect("plan")
        return {"topic": topic}

    @checkpoint
    def write(outline, tone):
        return effect(f"{outline['topic']} {tone}")

    @flow
    def job(topic="cats", tone="dry"):
        outline = plan(topic)
        if flag("gated"):
            kitaru.wait("Write it?")
        return write(outline, tone)
"""


def test_checkpoints_give_plain_values_live_and_replayed(project):
    project.script("""
        @checkpoint
        async def echo(value):
            effect("echo")
            return value

        @checkpoint
        def double(number):
            effect("double")
            return 2 * number

        @flow
        async def job():
            plan, ok = await asyncio.gather(echo({"x": (1, 2)}), echo(False))
            doubled = [future.result() for future in double.map([1, 2])]
            print(f"{plan['x']} {'yes' if ok else 'no'} {doubled}")
            kitaru.wait("Go on?")
    """)
    live = project.run()
    replayed = project.cli("executions", "input", live.exec_id, "--value", "true")
    assert live.stdout.splitlines()[0] == replayed.stdout.splitlines()[0] == "(1, 2) no [2, 4]"
    assert project.counts == {"echo": 2, "double": 2}


def test_equal_calls_run_every_time(project):
    project.script(PLAIN_SEND, "job.run(); job.run()")
    project.run()
    assert project.counts == {"bob": 6}


def test_cache_shares_a_result_between_executions(project):
    project.script(SEND.format(options="(cache=True)"), "job.run(sys.argv[1])")
    for name in ("ann", "ann", "eve"):
        project.run("app.py", name)
    assert project.counts == {"ann": 1, "eve": 1}


def test_branches_keep_their_results_when_their_order_is_swapped(project):
    project.script("""
        @checkpoint
        async def fetch(who):
            return effect(who)

        async def branch(who, turns):
            for _ in range(turns):
                await asyncio.sleep(0.01)
            return await fetch(who)

        @flow
        async def job():
            slow_first = flag("swap")
            both = await asyncio.gather(branch("a", 5 * slow_first), branch("b", 5 * (not slow_first)))
            kitaru.wait("Go on?")
            return both
    """)
    exec_id = project.run().exec_id
    project.set("swap")
    assert project.answer(exec_id, True)["result"] == ["a", "b"]
    assert project.counts == {"a": 1, "b": 1}


def test_a_placeholder_in_an_argument_stays_as_typed(project, zen):
    project.script(PLAIN_SEND, "job.run('${TOKEN} ${UNSET} {date}')")
    run = zen.get_pipeline_run(project.run(env={"TOKEN": "hunter2"}).exec_id)
    assert project.counts == {"${TOKEN} ${UNSET} {date}": 3}
    assert run.steps["send"].config.parameters == {"to": "${TOKEN} ${UNSET} {date}"}


@pytest.mark.parametrize("value", ["None", "'text'", "{'a': (1, {2})}"])
def test_another_process_reads_exactly_what_a_flow_returned(project, value):
    project.script(f"@flow\ndef job():\n    return {value}")
    read = "import kitaru, sys; print(repr(kitaru.KitaruClient().executions.get(sys.argv[1]).result))"
    assert project.python(read, project.run().exec_id).stdout == f"{value}\n"


def test_a_nested_flow_is_a_durable_part_of_its_caller(project):
    project.script(
        PIPELINE + "\n    @flow\n    def outer():\n        return job('dogs')", "outer.run().wait()"
    )
    project.set("gated")
    done = project.answer(project.run().exec_id, True)
    assert (done["flow_name"], done["result"]) == ("outer", "dogs dry")
    assert project.counts == {"plan": 1, "dogs dry": 1}


def test_start_returns_while_the_flow_runs_and_the_process_outlives_it(project):
    main = """
        handle = job.start()
        print(handle.status)
        try:
            handle.wait(timeout=0.05)
        except TimeoutError:
            print("timed out", flush=True)
    """
    project.script("@flow\ndef job():\n    hold('go')\n    return 7", main)
    script = project.start(cold=True)
    script.until(lambda: script.stdout == "running\ntimed out\n")
    project.set("go")
    assert project.get(script.wait().exec_id)["result"] == 7


def test_flows_run_together_in_an_event_loop(project):
    main = """
        async def main():
            handles = await asyncio.gather(job.run_async("ann"), job.run_async("eve"), job.run_async("joe"))
            print([handle.wait()[0] for handle in (*handles, job.run())])
        asyncio.run(main())
    """
    project.script(PLAIN_SEND, main)
    assert project.run().stdout == "['ann', 'eve', 'joe', 'bob']\n"


def test_a_failure_is_raised_with_its_cause_and_id(project):
    main = """
        for begin in (job.run, job.start):
            try:
                begin().wait()
            except kitaru.KitaruExecutionError as error:
                print(repr(error.__cause__), kitaru.KitaruClient().executions.get(error.exec_id).status)
    """
    project.script("@flow\ndef job():\n    raise KeyError('k')", main)
    assert project.run().stdout == "KeyError('k') failed\n" * 2


def test_pickle_is_refused_unless_allowed(project):
    project.script("""
        @checkpoint
        def make():
            return {"items": [1, Ratio(3)]}

        class Ratio(int):
            def __reduce__(self):
                return Ratio, (int(self),)

        @flow
        def job():
            return make()["items"][1] + 1
    """)
    refusal = project.run(status=1).stderr
    assert "make" in refusal and 'result["items"][1]' in refusal and "allow_pickle" in refusal
    project.edit("@flow", "@flow(allow_pickle=True)")
    assert project.run().stdout == "4\n"


def test_replay_gives_changed_arguments_to_later_calls_only(project):
    project.script(PIPELINE)
    original = project.run().exec_id
    replay = project.json("executions", "replay", original, "--from", "write", "--args", '{"tone": "warm"}')
    assert (replay["result"], replay["original_exec_id"]) == ("cats warm", original)
    assert project.effects == ["plan", "cats dry", "cats warm"]
    assert project.get(original)["result"] == "cats dry"


def test_replay_takes_an_override_without_running_its_call(project):
    project.script(PIPELINE)
    replay = ("executions", "replay", project.run().exec_id, "--from", "write")
    assert (
        project.json(*replay, "--overrides", '{"checkpoint.plan": {"topic": "owls"}}')["result"] == "owls dry"
    )
    assert project.effects == ["plan", "cats dry", "owls dry"]


def test_replay_keeps_an_earlier_answer_unless_arguments_change(project):
    project.script(PIPELINE)
    project.set("gated")
    replay = (
        "executions",
        "replay",
        project.answer(project.run().exec_id, True)["exec_id"],
        "--from",
        "write",
    )
    assert project.json(*replay)["status"] == "completed"
    assert project.json(*replay, "--args", '{"tone": "warm"}')["status"] == "paused"
    assert project.counts == {"plan": 1, "cats dry": 2}


def test_a_replay_that_cannot_start_leaves_no_execution(project):
    project.script(PIPELINE.replace('tone="dry"', 'tone: str = "dry"'))
    original = project.run().exec_id
    replay = ("executions", "replay", original, "--from")
    assert "plan, write" in project.error(*replay, "nothing")
    assert "topic, tone" in project.error(*replay, "write", "--args", '{"mood": 1}')
    assert "JSON object" in project.error(*replay, "write", "--args", "[1]")
    assert "checkpoint.<name>" in project.error(*replay, "write", "--overrides", '{"plan": 1}')
    assert "plan, write" in project.error(*replay, "write", "--overrides", '{"checkpoint.x": 1}')
    assert project.json("executions", "list")[0]["exec_id"] == original


def test_a_replay_whose_arguments_do_not_fit_is_not_left_crashed(project):
    project.script(PIPELINE.replace('tone="dry"', 'tone: str = "dry"'))
    replay = ("executions", "replay", project.run().exec_id, "--from", "write")
    assert "tone" in project.error(*replay, "--args", '{"tone": 1}')
    assert project.json("executions", "list")[0]["status"] == "failed"
