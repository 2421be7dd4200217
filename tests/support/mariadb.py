"""A real MariaDB. Import both fixtures into a conftest.py; `mariadb` is the URL of a fresh database."""

import signal
from contextlib import contextmanager
from urllib.parse import quote, urlsplit
from uuid import uuid4

import asyncmy
import pytest

from tests.support.daemons import UNPRIVILEGED, daemon, prepare, scratch_folder
from tests.support.programs import program
from tests.support.serving import free_port

PASSWORD = "my@s3cret/密"


@pytest.fixture(scope="session")
def mariadb_server():
    with server() as url:
        yield url


@contextmanager
def server(*extra):
    install, mariadbd = (program(name, "apt-get install mariadb-server") for name in ("mariadb-install-db", "mariadbd"))
    with scratch_folder() as folder:
        options = ["--no-defaults", f"--datadir={folder}/data", f"--tmpdir={folder}", "--innodb-log-file-size=8M"]
        options += ["--innodb-flush-log-at-trx-commit=0", "--character-set-server=utf8mb4", "--skip-name-resolve"]
        prepare([install, *options, "--skip-test-db"], folder)
        setup = folder / "setup.sql"
        grant = f"GRANT ALL ON *.* TO reach IDENTIFIED BY '{PASSWORD}' WITH GRANT OPTION"
        setup.write_text(f"SET NAMES utf8mb4;\n{grant};\n", "utf-8")
        setup.chmod(0o644)
        port = free_port()
        options += ["--bind-address=127.0.0.1", f"--port={port}", f"--socket={folder}/socket", f"--init-file={setup}"]
        with daemon(
            [mariadbd, *options, *extra], folder / "log", "ready for connections", signal.SIGKILL, **UNPRIVILEGED
        ):
            yield f"mysql://reach:{quote(PASSWORD, safe='')}@127.0.0.1:{port}"


@pytest.fixture
async def mariadb(mariadb_server):
    name = f"test_{uuid4().hex}"
    async with await connect(mariadb_server) as admin:
        await admin.query(f"CREATE DATABASE {name}")
    return f"{mariadb_server}/{name}"


def connect(url):
    address = urlsplit(url)
    login = {"user": "reach", "password": PASSWORD.encode(), "database": address.path[1:] or None}
    return asyncmy.connect(host=address.hostname, port=address.port, autocommit=True, **login)
