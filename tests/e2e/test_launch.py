"""Where a flow is defined, and what a resume restores."""

import pytest

from .programs import gated

NEEDS_CONTEXT = """
    @flow
    def job():
        kitaru.wait("Go on?")
        return [open("notes.txt").read(), os.environ["REGION"]]
"""
LOADS_DOTENV = "import dotenv; dotenv.load_dotenv(); job.run()"


@pytest.fixture
def in_context(project):
    project.script(NEEDS_CONTEXT, LOADS_DOTENV)
    project.write("notes.txt", "notes")
    project.write(".env", "REGION=north\n")
    return project.run().exec_id


def test_the_command_line_restores_the_folder_and_dotenv(project, in_context):
    assert project.answer(in_context, True)["result"] == ["notes", "north"]


def test_a_client_restores_them_without_changing_its_own_process(project, in_context):
    code = """
        import kitaru, os, sys
        done = kitaru.KitaruClient().executions.input(sys.argv[1], value=True)
        print(done.result, os.path.basename(os.getcwd()), "REGION" in os.environ)
    """
    assert project.python(code, in_context).stdout == "['notes', 'north'] other False\n"


def test_a_client_hears_of_an_error_in_its_child_process(project, in_context):
    project.edit("Go on?", "Something else?")
    code = "import kitaru, sys; kitaru.KitaruClient().executions.input(sys.argv[1], value=True)"
    assert "KitaruDivergenceError" in project.python(code, in_context, status=1).stderr


def test_a_dotenv_that_became_unreadable_is_named(project, in_context):
    (project.folder / ".env").write_text("REGION=north\n", encoding="utf-16")
    assert ".env" in project.answer(in_context, True, status=1)["message"]
    project.write(".env", "REGION=south\n")
    assert project.json("executions", "resume", in_context)["result"] == ["notes", "south"]


def test_a_dotenv_that_the_script_ignored_stays_ignored(project):
    project.script(NEEDS_CONTEXT.replace('open("notes.txt").read(), os.environ["REGION"]', 'os.getenv("X")'))
    project.write(".env", "X=1\n")
    assert project.answer(project.run().exec_id, True)["result"] == [None]


@pytest.mark.parametrize("argv", [["main.py"], ["-m", "shop.app"], ["-m", "shop"]], ids=" ".join)
def test_a_flow_in_a_package_resumes(project, argv):
    project.write("shop/__init__.py", "")
    project.write("shop/names.py", "AFTER = 'after'")
    project.script("\n    from .names import AFTER" + gated().replace('"after"', "AFTER"), name="shop/app.py")
    project.write("shop/__main__.py", "from .app import job; job.run()")
    project.write("main.py", "from shop.app import job; job.run()")
    assert project.answer(project.run(*argv).exec_id, 5)["result"] == 5
    assert project.effects == ["before", "after"]


def test_an_unguarded_script_resumes_without_starting_again(project):
    project.script(gated() + "\n    job.run().wait()\n    effect('rest of the script')", "pass")
    exec_id = project.run().exec_id
    assert project.answer(exec_id, 5)["result"] == 5
    assert project.effects == ["before", "after"]
    assert project.json("executions", "list")[0]["exec_id"] == exec_id


def test_a_flow_in_a_test_function_resumes_in_its_own_process(project):
    project.write(
        "test_it.py",
        """
        import kitaru

        def test_gate():
            @kitaru.flow
            def job():
                return kitaru.wait("Go on?")

            handle = job.run()
            kitaru.KitaruClient().executions.input(handle.exec_id, value=5)
            assert handle.wait() == 5
            job.run()
        """,
    )
    project.run("-m", "pytest", "-p", "no:cacheprovider", env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    exec_id = project.json("executions", "list")[0]["exec_id"]
    assert "process that defines it" in project.answer(exec_id, 1, status=1)["message"]
    assert project.get(exec_id)["status"] == "paused"


def test_a_flow_with_no_file_resumes_in_its_own_process(project):
    main = """
        handle = job.run()
        kitaru.KitaruClient().executions.input(handle.exec_id, value=True)
        print(handle.wait())
    """
    notebook = project.python(project.script(gated(), main).read_text(), cwd=project.folder)
    assert notebook.stdout == "True\n"
    replay = ("executions", "replay", notebook.exec_id, "--from", "act")
    assert "process that defines it" in project.error(*replay)
    assert project.effects == ["before", "after"]


def test_a_first_run_is_quiet_and_turns_analytics_off(project):
    configuration = project.use_new_store() / "config.yaml"
    main = """
        import logging
        logging.basicConfig(format="mine: %(message)s")
        state = lambda: (logging.root.level, logging.root.handlers[:])
        before = state()
        job.run()
        assert state() == before, state()
        logging.info("hidden")
        logging.warning("shown")
    """
    project.script("@checkpoint\ndef act(): pass\n@flow\ndef job(): act()", main)
    script = project.run(cold=True)
    assert script.stdout == ""
    words = [line.split()[:3] for line in script.stderr.splitlines()]
    expected = ["kitaru: job started", "kitaru: act done", "kitaru: job completed", "mine: shown"]
    assert [" ".join(line) for line in words] == expected
    assert "analytics_opt_in: false" in configuration.read_text()


def test_an_existing_choice_of_analytics_is_kept(project):
    configuration = project.use_new_store() / "config.yaml"
    configuration.parent.mkdir()
    configuration.write_text("analytics_opt_in: true\n")
    project.cli("status")  # the tests' own variable still keeps ZenML from sending anything
    assert "analytics_opt_in: true" in configuration.read_text()
