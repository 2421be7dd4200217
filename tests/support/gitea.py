"""A real Gitea, which is an OAuth 2 and OpenID Connect provider as well as a large API with a Swagger description."""

import signal
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import httpx
import pytest

from tests.support.daemons import daemon
from tests.support.programs import program
from tests.support.serving import free_port

PASSWORD = "a-password-for-tests"

_SETTINGS = """
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[oauth2]
JWT_SIGNING_ALGORITHM = ES256
INVALIDATE_REFRESH_TOKENS = true
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[log]
logger.router.MODE =
"""


@dataclass
class User:
    name: str
    token: str
    api: httpx.Client


@dataclass
class Gitea:
    url: str

    @property
    def description(self):
        return f"{self.url}/swagger.v1.json"

    def user(self, prefix="user"):
        """Signs up a new user, with a token for the whole API. Tests share the server, so each name is unique."""
        name = f"{prefix}-{uuid4().hex[:6]}"
        form = {"user_name": name, "email": f"{name}@example.com", "password": PASSWORD, "retype": PASSWORD}
        assert httpx.post(f"{self.url}/user/sign_up", data=form, timeout=60).is_redirect
        answer = httpx.post(
            f"{self.url}/api/v1/users/{name}/tokens",
            json={"name": "tests", "scopes": ["all"]},
            auth=(name, PASSWORD),
            timeout=60,
        )
        token = answer.raise_for_status().json()["sha1"]
        api = httpx.Client(
            base_url=f"{self.url}/api/v1",
            headers={"Authorization": f"token {token}"},
            event_hooks={"response": [httpx.Response.raise_for_status]},
            timeout=60,
        )
        return User(name, token, api)


@contextmanager
def server():
    gitea = program("gitea", "micromamba install --channel conda-forge gitea")
    with TemporaryDirectory(prefix="reach-test-") as name:
        folder, port = Path(name), free_port()
        (folder / "app.ini").write_text(_SETTINGS.format(folder=folder, port=port))
        argv = [gitea, "web", "--config", folder / "app.ini", "--work-path", folder]
        with daemon(argv, folder / "output", "Starting new Web server", signal.SIGKILL):
            running = Gitea(f"http://127.0.0.1:{port}")
            running.user("admin")  # Gitea makes its first user an administrator, who would see everything.
            yield running


@pytest.fixture(scope="session")
def gitea():
    with server() as running:
        yield running
