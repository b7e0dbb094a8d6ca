"""`kitaru login`, `status`, `logout` and `serve`."""

import shutil
import socket

import httpx
import pytest


def test_login_twice_gives_one_server_which_status_shows_and_logout_stops(project, own_store):
    assert project.json("status")["server"] is None
    for process in [project.start_cli("login", "--port", "0") for _ in range(2)]:
        assert "/sign-in/" in process.wait().stdout
    assert sorted("were already" in process.stdout for process in project.processes[-2:]) == [False, True]
    server = project.json("login", "--port", "0")
    assert not server["started"] and project.json("status")["server"] == server["url"]
    assert server["url"].startswith("http://127.0.0.1:") and server["token"] not in server["sign_in_url"]
    assert (own_store / "kitaru").stat().st_mode & 0o077 == 0
    assert "running already" in project.error("serve", "--port", "0")
    with httpx.Client(base_url=server["url"], trust_env=False, timeout=120) as browser:
        refused = browser.get("/")
        assert refused.status_code == 401 and "kitaru login" in refused.text
        assert "httponly" in browser.get(server["sign_in_url"]).headers["set-cookie"].lower()
        assert browser.get("/api/executions").json()["items"] == []
        assert project.json("logout") == {"url": None, "stopped_server": server["url"]}
        with pytest.raises(httpx.TransportError):
            browser.get("/")
    log = (own_store / "kitaru" / "server.log").read_text()
    assert server["token"] not in log and "/sign-in/" not in log
    assert project.json("status")["server"] is None
    assert project.cli("logout").stdout == "Not logged in.\n"


def test_the_server_outlives_the_folder_that_it_was_started_in(project, own_store):
    folder = project.elsewhere / "temporary"
    folder.mkdir()
    project.cli("init", folder)
    server = project.json("login", "--port", "0", cwd=folder)
    shutil.rmtree(folder)
    project.script("@flow\ndef job(): effect(kitaru.wait('Go on?'))", "job.run()")
    url = f"{server['url']}/api/executions/{project.run().exec_id}/gates/approval/answer"
    headers = {"Authorization": f"Bearer {server['token']}"}
    httpx.post(url, json={"value": "yes"}, headers=headers, trust_env=False, timeout=120).raise_for_status()
    assert project.until(lambda: project.effects) == ["yes"]


def test_a_killed_server_is_not_taken_for_a_live_one(project, served):
    token = served.token
    served.kill()
    assert project.json("status")["server"] is None
    assert served.start().token == token


def test_a_port_in_use_is_reported(project, own_store):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Try another --port" in project.error("login", "--port", taken.getsockname()[1])
    assert project.json("status")["server"] is None


def test_unsafe_settings_are_refused(project, own_store):
    assert "KITARU_PUBLIC_URL" in project.error("serve", "--port", "0", "--host", "127.0.0.2")
    assert "at least 32" in project.error("serve", "--port", "0", env={"KITARU_DASHBOARD_TOKEN": "short"})
