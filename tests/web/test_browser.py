"""The dashboard in headless Chromium."""

import json
import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

EXAMPLES = Path(__file__).parents[2] / "examples"
NO_NETWORKING = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]
MARKUP = "<img src=x onerror='document.title=1'><b id=bold>bold</b></pre><script>document.title=1</script>"

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium")
    if path is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=NO_NETWORKING)


@pytest.fixture
def page(browser, served):
    """Signed in. A script's error, or anything that the content policy blocks, fails the test."""
    problems = []
    with browser.new_context(base_url=served.url) as context:
        context.set_default_timeout(60_000)
        page = context.new_page()
        page.on("pageerror", problems.append)
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(served.sign_in_url)
        yield page
    assert not problems


def row(page, name):
    return page.locator("#timeline > details").filter(has=page.get_by_title(name, exact=True))


def test_approving_the_finops_gate_completes_the_flow(project, page):
    project.run(EXAMPLES / "finops" / "finops.py")
    page.set_viewport_size({"width": 375, "height": 700})
    page.get_by_role("link", name="Inbox").click()
    expect(page.get_by_text("Stop 2 idle resources to save $3,580 a month?")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 375

    page.get_by_label("Approver").fill("ops")
    page.get_by_role("button", name="Approve").click()
    page.get_by_role("link", name="Follow the execution").click()

    expect(page.locator("#status")).to_have_text("completed")
    expect(page.locator("#result")).to_contain_text("Stopped 2 resources, saving $3,580 a month.")
    expect(row(page, "approve_plan")).to_contain_text("by dashboard")


def test_a_sweep_shows_its_report_and_conversation_and_replays_from_a_tool_call(project, page):
    for file in (EXAMPLES / "news_scout").glob("*.py"):
        shutil.copy(file, project.folder)
    original = project.run("scout.py", "--offline").exec_id
    page.reload()
    page.get_by_role("link", name="news_scout").click()

    report = page.locator("#artifact-final_report")
    expect(report).to_contain_text("Offline report")
    report.locator("summary").press("Enter")
    expect(report.locator("pre")).to_be_hidden()
    report.get_by_text("final_report").click()
    expect(report.locator("pre")).to_be_visible()

    calls = page.locator("#timeline > details")
    calls.first.locator("summary").click()
    expect(calls.first.locator(".conversation .user")).to_contain_text("open source")
    expect(calls.first.locator(".conversation .tool-call").first).to_contain_text("search_news")

    tool = calls.filter(has=page.get_by_title("investigate")).first
    tool.locator("summary").click()
    tool.get_by_role("button", name="Replay from here").click()
    expect(page.locator("#figures").get_by_role("link")).to_have_text(original[:8])
    expect(page.locator("#status")).to_have_text("completed")
    expect(calls.first).to_contain_text("reused")
    expect(tool).not_to_contain_text("reused")


def test_markup_stays_text_and_a_refresh_keeps_what_is_open_and_typed(project, page):
    project.script(f"""
        @checkpoint(type="tool_call")
        def fetch():
            print({MARKUP!r})
            return {MARKUP!r}

        @checkpoint
        def slow():
            hold("go")

        @flow
        def job():
            fetch()
            slow()
            return kitaru.wait({MARKUP!r}, schema=str, name="note")
    """)
    page.goto(f"/executions/{project.held('go').exec_id}")
    row(page, "fetch").locator("summary").click()
    output = row(page, "fetch").locator(".output pre")
    expect(output).to_have_text(MARKUP)
    expect(row(page, "slow")).to_contain_text("running")

    project.set("go")
    page.get_by_label("Answer").fill("half a thou")
    page.evaluate("document.querySelector('#figures dt').textContent = 'stale'")
    expect(page.locator("#figures dt").first).to_have_text("Execution")

    expect(page.get_by_label("Answer")).to_have_value("half a thou")
    expect(page.get_by_label("Answer")).to_be_focused()
    expect(output).to_be_visible()
    expect(page.locator(".question")).to_have_text(MARKUP)
    assert page.locator("main img, main script, #bold").count() == 0

    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#status")).to_have_text("cancelled")


def test_a_replay_and_any_two_executions_can_be_compared(project, page, served):
    project.script(
        """
        @checkpoint
        def fetch():
            return "notes"

        @checkpoint
        def write(notes, line):
            return {line: True, "report": f"Title\\n{line}"}

        @flow
        def job(line):
            return write(fetch(), line)
        """,
        "job.run('plain')",
    )
    original = project.run().exec_id
    words = ("--from", "write", "--args", json.dumps({"line": MARKUP}))
    replay = project.json("executions", "replay", original, *words)["exec_id"]
    compared = project.json("executions", "diff", original, replay)
    assert served.api(f"executions/{original}/diff/{replay}") == compared
    assert served.api(f"executions/{original}/diff/0000-0", status=404)

    page.goto(f"/executions/{replay}")
    page.get_by_role("link", name="Compare with the original").click()
    expect(page.locator("#headline")).to_have_text("They part at write.")
    expect(page.locator("#calls .badge")).to_have_text(["reused", "changed"])
    expect(page.locator("#calls [open] .side.b").last).to_be_visible()
    assert MARKUP in page.locator("#calls .side.b").all_text_contents()
    assert page.locator("main img, main script, #bold").count() == 0
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 375

    page.goto("/")
    page.get_by_label(f"Choose {replay[:8]}").check()
    page.get_by_label(f"Choose {original[:8]}").check()
    page.get_by_role("button", name="Compare").click()
    expect(page.locator("#totals .id")).to_have_text([original[:8], replay[:8]])

    page.goto(f"/executions/{original}")
    page.get_by_role("link", name="Compare").click()
    page.get_by_label("Execution B").fill(f" {original[:8]} ")
    page.get_by_role("button", name="Compare").click()
    expect(page.locator("#headline")).to_contain_text("the same calls, with the same outcomes")
