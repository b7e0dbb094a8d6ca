"""Pausing, answering and resuming."""

import json
import os
import pty
import select
import shlex

import psutil
import pytest

from .programs import gated

DECISION = """
    from pydantic import BaseModel, field_validator

    class Decision(BaseModel):
        seats: int

        @field_validator("seats")
        @classmethod
        def even(cls, seats):
            if seats % 2:
                raise ValueError("seats come in pairs")
            return seats
"""


def pause(project, options="", before=""):
    project.script(before + gated(options))
    return project.run().exec_id


def is_alive(pid):
    """An orphan that has ended stays a zombie until somebody reaps it."""
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Terminal:
    def __init__(self):
        self.keyboard, self.screen = pty.openpty()
        self.path, self.unread = os.ttyname(self.screen), ""

    def shows(self, text):
        while select.select([self.keyboard], [], [], 0)[0]:
            self.unread += os.read(self.keyboard, 4096).decode()
        return text in self.unread

    def reply(self, process, prompt, line):
        process.until(lambda: self.shows(prompt))
        self.unread = ""
        os.write(self.keyboard, f"{line}\n".encode())


@pytest.fixture
def terminal():
    terminal = Terminal()
    yield terminal
    os.close(terminal.keyboard)
    os.close(terminal.screen)


def test_a_script_exits_at_a_gate_and_the_printed_command_finishes_it(project):
    project.script(gated("schema=bool"))
    paused = project.run(cold=True)
    assert "Ship it?" in paused.stdout and "Traceback" not in paused.stderr
    done = project.cli(*shlex.split(paused.stdout.splitlines()[-1])[1:], cold=True)
    assert "Result: true" in done.stdout
    assert project.effects == ["before", "after"]


def test_resume_before_the_answer_is_refused(project):
    exec_id = pause(project)
    assert "nothing to resume yet" in project.error("executions", "resume", exec_id)
    assert project.get(exec_id)["pending_wait"]["question"] == "Ship it?"


@pytest.mark.parametrize("value", [None, False, 0, "", "${HOME}", {"a": [1.5, "é"]}, 2**70], ids=repr)
def test_any_json_value_is_an_answer(project, value):
    project.script(gated().replace("return answer", "return repr(answer)"))
    assert project.answer(project.run().exec_id, value)["result"] == repr(value)


def test_a_bad_answer_leaves_the_gate_open(project):
    exec_id = pause(project, "schema=Decision", DECISION)
    for text, reason in [
        ("{'seats': 2}", "not JSON"),
        ('{"seats": NaN}', "not JSON"),
        ('{"seats": 2, "seats": 4}', "twice"),
        ('{"seats": 2, "by": "Ren\udce9"}', "not UTF-8"),
        ('{"seats": "many"}', "$.seats"),
        ('{"seats": 3}', "seats come in pairs"),
    ]:
        assert reason in project.error("executions", "input", exec_id, "--value", text)
    assert project.effects == ["before"]
    assert project.answer(exec_id, {"seats": 2})["result"] == {"seats": 2}


def test_no_resume_records_the_answer_and_a_second_is_refused(project):
    exec_id = pause(project)
    assert project.answer(exec_id, 1, "--no-resume")["status"] == "paused"
    assert "answered already" in project.answer(exec_id, 2, status=1)["message"]
    assert project.effects == ["before"]
    assert project.json("executions", "resume", exec_id)["result"] == 1


@pytest.mark.parametrize(
    ("seen", "now"), [("Ship it?", "Burn it?"), ("'bob'", "'eve'"), ("=bool", "=bool | None")], ids=repr
)
def test_an_approval_is_void_once_its_question_metadata_or_schema_has_changed(project, seen, now):
    exec_id = pause(project, "schema=bool, metadata={'to': 'bob'}")
    project.answer(exec_id, True, "--no-resume")
    project.edit(seen, now)
    assert project.json("executions", "resume", exec_id, status=1)["type"] == "KitaruDivergenceError"
    assert project.effects == ["before"]


def test_no_worker_outlives_a_pause(project):
    project.script("""
        @flow(image={"environment": {"NEEDS": "a child process"}})
        def job():
            effect(os.getpid())
            kitaru.wait(name="first")
            kitaru.wait(name="second")
    """)
    exec_id = project.run().exec_id
    project.answer(exec_id, True, "--detach")
    project.until(lambda: len(project.effects) == 2)
    project.until(lambda: not any(map(is_alive, project.effects)))
    assert project.get(exec_id)["pending_wait"]["name"] == "second"


def test_detach_returns_while_the_flow_runs(project):
    project.script(gated().replace('act("after")', 'hold("go"); act("after")'))
    exec_id = project.run().exec_id
    try:
        assert project.answer(exec_id, 1, "--detach")["status"] == "running"
    finally:
        project.set("go")
    project.until(lambda: project.get(exec_id)["status"] == "completed")
    assert project.effects == ["before", "after"]


def test_parallel_gates_are_asked_in_turn_and_by_name(project):
    project.script("""
        async def ask(name):
            return kitaru.wait(name, name=name)

        @flow
        async def job():
            return await asyncio.gather(ask("legal"), ask("finance"))
    """)
    exec_id = project.run().exec_id
    assert "ambiguous" in project.answer(exec_id, 0, status=1)["message"]
    assert "legal is open" in project.answer(exec_id, 0, "--wait", "finance", status=1)["message"]
    assert project.answer(exec_id, 1, "--wait", "legal")["pending_wait"]["name"] == "finance"
    assert "answered already" in project.answer(exec_id, 0, "--wait", "legal", status=1)["message"]
    assert project.answer(exec_id, 2, "--wait", "finance")["result"] == [1, 2]


def test_an_overdue_gate_takes_no_answer_and_gives_its_default(project):
    exec_id = pause(project, "schema=Decision, timeout=0, default='nobody came'", DECISION)
    assert "deadline" in project.answer(exec_id, {"seats": 2}, status=1)["message"]
    assert project.json("executions", "resume", exec_id)["result"] == "nobody came"


def test_an_answer_cannot_pass_for_a_timeout(project):
    exec_id = pause(project, "timeout=3600")
    assert "reserved" in project.answer(exec_id, "kitaru:timed-out", status=1)["message"]
    assert project.answer(exec_id, "yes")["result"] == "yes"


def test_an_overdue_gate_with_no_default_fails_the_flow(project):
    failed = project.json("executions", "resume", pause(project, "timeout=0"), status=1)
    assert "KitaruWaitTimeoutError" in failed["failure"]["exception_type"]
    assert project.effects == ["before"]


def test_a_gate_with_a_deadline_takes_an_answer_in_time(project):
    exec_id = pause(project, "schema=list[Decision], timeout=3600", DECISION)
    assert project.json("executions", "list")[0]["pending_wait"] == project.get(exec_id)["pending_wait"]
    assert project.answer(exec_id, [{"seats": 2}])["result"] == [{"seats": 2}]


def test_a_long_sleep_pauses_and_cannot_be_resumed_early(project):
    project.script("@flow\ndef job():\n    kitaru.sleep(3600)")
    assert "sleeps until" in project.error("executions", "resume", project.run().exec_id)


def test_a_finally_around_a_gate_runs_once_at_the_end(project):
    project.script("""
        @checkpoint
        def act(name):
            effect(name)

        @flow
        def job():
            try:
                kitaru.wait("Go on?")
                act("use")
            finally:
                act("release")
    """)
    exec_id = project.run().exec_id
    assert project.effects == []
    project.answer(exec_id, True)
    assert project.effects == ["use", "release"]


def test_a_flow_that_swallows_the_suspension_cannot_pay(project):
    project.script("""
        @checkpoint
        def pay():
            effect("pay")

        @flow
        def job():
            try:
                kitaru.wait("Pay?")
            except BaseException:
                pass
            pay()
    """)
    exec_id = project.run().exec_id
    assert (project.get(exec_id)["status"], project.effects) == ("paused", [])
    project.answer(exec_id, True)
    assert project.effects == ["pay"]


def test_a_terminal_asks_until_the_answer_fits(project, terminal):
    project.script(gated("schema=bool"))
    script = project.start(tty=terminal.path)
    terminal.reply(script, "yes or no", "perhaps")
    terminal.reply(script, "yes or no", "no")
    assert script.wait().stdout == "False\n"
    assert project.effects == ["before", "after"]


def test_enter_at_a_terminal_leaves_the_gate_open(project, terminal):
    project.script(gated())
    script = project.start(tty=terminal.path)
    terminal.reply(script, "leave it open", "")
    assert "executions input" in script.wait().stdout


def test_a_terminal_goes_on_with_a_flow_that_changed_folder(project, terminal):
    main = """
        handle = job.run()
        os.chdir("..")
        print(handle.wait())
    """
    project.script(gated("schema=str"), main)
    script = project.start(tty=terminal.path)
    terminal.reply(script, "leave it open", "by all means")
    assert script.wait().stdout == "by all means\n"


def test_through_gates_waits_for_an_answer_from_elsewhere(project):
    project.script(gated(), "print(job.run().wait(through_gates=True))")
    script = project.start()
    script.until(lambda: "paused" in script.stderr)
    project.answer(script.exec_id, "yes")
    assert script.wait().stdout == "yes\n"
    assert project.effects == ["before", "after"]


def test_terminal_escapes_stay_text(project):
    project.script(r"""
        TITLE = "\x1b]0;title\x07\x9b2J"

        @checkpoint
        def echo(text):
            if flag("broken"):
                raise ValueError(text)
            return text

        @flow
        def job():
            echo(TITLE)
            kitaru.wait(TITLE, metadata={TITLE: TITLE})
            return echo(TITLE)
    """)
    exec_id = project.run().exec_id
    project.cli("executions", "list")
    project.cli("artifacts", "get", exec_id, "echo")
    project.set("broken")
    project.cli("executions", "input", exec_id, "--value", json.dumps(True), status=1)
    project.run(status=1)
    for process in project.processes:
        output = process.stdout + process.stderr
        assert "title" in output and not set("\x1b\x07\x9b") & set(output), process


def test_metadata_cannot_pass_for_the_question_in_a_list(project):
    forged = {"kitaru_question": "Harmless?", "kitaru_deadline": "never", "order": 7}
    project.script(gated(f"metadata={forged}"))
    exec_id = project.run().exec_id
    [listed] = [one for one in project.json("executions", "list") if one["exec_id"] == exec_id]
    gate = listed["pending_wait"]
    assert (gate["question"], gate["metadata"], gate["deadline"]) == ("Ship it?", {"order": 7}, None)
