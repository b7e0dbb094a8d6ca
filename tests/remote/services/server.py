"""A ZenML server, and enough of its REST API to set up stacks without importing ZenML."""

import os
import secrets
import sys
from contextlib import contextmanager

import requests

from .daemons import HOST, answers, daemon, free_port

USER = "tester"


class Server:
    def __init__(self, url, password):
        self.url = url
        self.env = {"ZENML_STORE_URL": url, "ZENML_STORE_USERNAME": USER, "ZENML_STORE_PASSWORD": password}
        self._session = requests.Session()
        token = self.api("POST", "login", data={"username": USER, "password": password})["access_token"]
        self._session.headers["Authorization"] = f"Bearer {token}"
        builder = {"name": "nothing", "type": "image_builder", "source": "no_image_builder.Flavor"}
        self.api("POST", "flavors", json=builder | {"config_schema": {}, "integration": "custom"})

    def api(self, method, path, **options):
        response = self._session.request(method, f"{self.url}/api/v1/{path}", timeout=60, **options)
        assert response.ok, response.text
        return response.json()

    def register_stack(self, name, **components):
        """Each keyword is a type of component, and its value a flavor and a configuration. Gives the id."""
        ids = {}
        for kind, (flavor, configuration) in components.items():
            component = {"name": name, "type": kind, "flavor": flavor, "configuration": configuration}
            ids[kind] = [self.api("POST", "components", json=component)["id"]]
        return self.api("POST", "stacks", json={"name": name, "components": ids})["id"]


@contextmanager
def zenml_server(folder, **variables):
    """It uses SQLite in the folder, unless `ZENML_STORE_URL` is among the variables."""
    port, password = free_port(), secrets.token_hex(8)
    url = f"http://{HOST}:{port}"
    env = {name: value for name, value in os.environ.items() if not name.startswith("ZENML_")} | {
        "ZENML_ANALYTICS_OPT_IN": "false",
        "ZENML_CONFIG_PATH": str(folder / "config"),
        "ZENML_DEFAULT_USER_NAME": USER,
        "ZENML_DEFAULT_USER_PASSWORD": password,
        "ZENML_SERVER": "true",
        "ZENML_SERVER_AUTO_ACTIVATE": "true",
        "ZENML_SERVER_JWT_SECRET_KEY": secrets.token_hex(32),
    }
    app = "zenml.zen_server.zen_server_api:app"
    argv = [sys.executable, "-m", "uvicorn", app, "--host", HOST, "--port", port]
    with daemon(argv, folder / "server.log", lambda: answers(f"{url}/health"), env | variables):
        yield Server(url, password)
