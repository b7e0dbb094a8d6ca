"""`kitaru executions check` and `export`, on real executions, and the export's replay in another folder."""

import getpass
import json
import shutil
import socket
import sys
from pathlib import Path

SHOP = """
    from zenml import step
    from zenml.types import HTMLString

    @step
    def weigh() -> int:
        return len(effect("weigh"))

    @checkpoint
    def page(label, unit):
        return HTMLString(effect("page"))

    @flow
    def job():
        kitaru.memory.set("seen", True)
        weigh()
        page(HTMLString("<i>"), os.environ["UNIT"])
        print("from the flow")
        kitaru.wait("Go?")
"""

ORDERS = """
    from dataclasses import dataclass
    from pathlib import Path
    from pydantic_ai import Agent
    from kitaru.adapters.pydantic_ai import KitaruAgent

    @dataclass
    class Order:
        note: str
        raw: bytes

    @checkpoint
    def fetch(key, source):
        print("fetching", effect("fetch"))
        return Order(f"{'long ' * 600}with {key} from {source}", key.encode())

    @checkpoint
    def login():
        return [{"access_token": "own-0123456789abcdef", "next_page_token": "page-two-of-three"}]

    @checkpoint
    def manual():
        return "page " * 300_000

    @checkpoint
    def broken(header):
        raise OSError(f"no {__file__}")

    @checkpoint
    def pack(order, size):
        return effect("pack") + size

    @flow
    def job(token):
        order = fetch(os.environ["SHOP_API_KEY"], str(Path(__file__).parent / "orders.csv"))
        agent = Agent("test", instructions=f"Sign in with {token}.")
        agent.tool_plain(name="look")(lambda: order.note)
        KitaruAgent(agent).run_sync(f"Use {token}")
        try:
            broken(f"Bearer {login()[0]['access_token']}")
        except OSError:
            kitaru.wait("Go on?")
        return pack(order, "S"), order, len(manual())
"""


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def replay_elsewhere(project, code):
    """In a copy of the code, with no key and a ZenML configuration that must not come to exist."""
    for name in ("app.py", "world.py"):
        shutil.copy(project.folder / name, project.elsewhere)
    store = project.elsewhere / "no-store"
    start = "import sys, pytest, app, world\nfrom kitaru import testing\n"
    (project.elsewhere / "replay.py").write_text(start + code)
    env = {"ZENML_CONFIG_PATH": str(store), "SHOP_API_KEY": None}
    project.run("replay.py", cwd=project.elsewhere, env=env, cold=True)
    return store


def test_a_check_uses_the_launch_context_and_changes_nothing(project):
    store = project.use_new_store()
    project.write(".env", "UNIT=kg")
    project.script(SHOP, "import dotenv; dotenv.load_dotenv(); job.run()")
    exec_id = project.run().exec_id
    project.script("@flow\ndef job(): kitaru.wait('Other?')", "job.run()", name="other.py")
    other = project.run("other.py").exec_id
    before = files(store / "local_stores")

    passed = project.cli("executions", "check", exec_id[:8])
    assert passed.stdout == f"Execution {exec_id} of job passes: 4 recorded calls, up to approval.\n"
    assert project.effects == ["weigh", "page"] and files(store / "local_stores") == before

    project.write(".env", "UNIT=lb")
    project.edit("import kitaru", "import kitaru, gone", "other.py")
    unloaded, changed = project.json("executions", "check", "--paused", status=1)
    assert (unloaded["exec_id"], unloaded["difference"]["kind"]) == (other, "load")
    assert "No module named 'gone'" in unloaded["message"]
    assert changed["difference"]["diff"].endswith('- unit: "kg"\n+ unit: "lb"')
    assert project.effects == ["weigh", "page"] and files(store / "local_stores") == before

    assert "either" in project.error("executions", "check")
    assert "weigh is a ZenML step" in project.error("executions", "export", exec_id)


def test_a_check_runs_beside_a_live_worker_and_imports_nothing_into_its_caller(project):
    project.script("slow = checkpoint(hold)\n@flow\ndef job(): return slow('go')")
    running = project.held("go")
    code = f"""
        import sys, kitaru
        found = kitaru.KitaruClient().executions.check({running.exec_id!r})
        assert found.passed and found.reached == ["hold"] and "world" not in sys.modules, found
    """
    project.python(code)
    project.set("go")
    running.wait()


def test_an_export_holds_no_secret_or_path_and_replays_elsewhere(project):
    project.env["SHOP_API_KEY"] = "key-0123456789abcdef"
    project.cli("secrets", "set", "export-test", "--TOKEN=tok-0123456789abcdef")
    project.script(ORDERS, "job.run(kitaru.get_secret('export-test').values['TOKEN'])")
    exec_id = project.run().exec_id
    project.answer(exec_id, True)

    done = project.json("executions", "export", exec_id, "--file", "tests/orders.json")
    file = project.elsewhere / "tests" / "orders.json"
    text = file.read_text()
    assert done["is_masked"] and done["size"] == len(text) > 1_500_000
    private = [
        "0123456789abcdef",
        "a2V5LTAxMjM0",
        str(project.folder.parent),
        sys.prefix,
        socket.gethostname(),
    ]
    assert [word for word in [*private, f'"{getpass.getuser()}', "fetching"] if word in text] == []
    assert "page-two-of-three" in text

    project.cli("executions", "export", exec_id, "--file", file)
    (taken := project.elsewhere / "notes.txt").write_text("mine")
    assert "exists already" in project.error("executions", "export", exec_id, "--file", taken)
    assert taken.read_text() == "mine"
    project.cli("executions", "export", exec_id, "--file", taken, "--force")
    assert taken.read_text() == text

    store = replay_elsewhere(
        project,
        """
outcome = testing.replay("tests/orders.json", app.job)
packed, order, size = outcome.result
assert (packed, type(order), order.raw, size) == ("packS", app.Order, b"***", 1_500_000)
assert not (world.HERE / "effects.log").exists()

source = open("app.py").read()
exec(source.replace('order, "S"', 'order, "L"'), vars(app))
with pytest.raises(testing.ReplayDifference, match='[+] size: "L"'):
    testing.replay("tests/orders.json", app.job)
live = testing.replay("tests/orders.json", app.job, live=[app.pack]).call("pack")
assert (live.is_live, live.arguments["size"], live.recorded, live.value) == (True, "L", "packS", "packL")

exec(source.replace("Sign in", "Log in"), vars(app))
with pytest.raises(AssertionError, match="[+] instructions: .Log in with"):
    testing.replay("tests/orders.json", app.job)
assert "zenml" not in sys.modules
""",
    )
    assert not store.exists()


def test_materialized_and_inherited_values_travel_with_the_export(project):
    project.script(
        """
        import numpy

        @checkpoint
        def grid():
            return numpy.arange(len(effect("grid")))

        @checkpoint
        def double(values):
            return values * 2

        @flow
        def job():
            return double(grid())
        """
    )
    replayed = project.json("executions", "replay", project.run().exec_id, "--from", "double")["exec_id"]
    name = project.json("executions", "export", replayed)["path"]
    assert name == f"job-{replayed[:8]}.json" and json.loads((project.elsewhere / name).read_text())["files"]
    store = replay_elsewhere(
        project,
        f"""
for live in [], ["double"]:
    assert testing.replay({name!r}, app.job, live=live).result.tolist() == [0, 2, 4, 6]
assert not (world.HERE / "effects.log").exists()
""",
    )
    assert not list(store.rglob("*.db"))
