"""A real PostgreSQL. Import both fixtures into a conftest.py; `postgres` is the URL of a fresh database."""

import signal
from contextlib import contextmanager
from uuid import uuid4

import asyncpg
import pytest

from tests.support.daemons import UNPRIVILEGED, daemon, prepare, scratch_folder
from tests.support.programs import program
from tests.support.serving import free_port

PASSWORD = "pg-s3cret"


@pytest.fixture(scope="session")
def postgres_server():
    with server() as url:
        yield url


@contextmanager
def server():
    initdb, postgres = (program(name, "apt-get install postgresql") for name in ("initdb", "postgres"))
    with scratch_folder() as folder:
        (folder / "password").write_text(PASSWORD)
        (folder / "password").chmod(0o644)
        login = ["--username=reach", "--auth=password", "--pwfile=password"]
        prepare([initdb, "--pgdata=data", "--encoding=UTF8", "--no-locale", "--no-sync", *login], folder)
        port = free_port()
        argv = [postgres, "-D", "data", "-F", "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        with daemon(argv, folder / "log", "ready to accept connections", signal.SIGQUIT, **UNPRIVILEGED):
            yield f"postgresql://reach:{PASSWORD}@127.0.0.1:{port}"


@pytest.fixture
async def postgres(postgres_server):
    name = f"test_{uuid4().hex}"
    admin = await asyncpg.connect(f"{postgres_server}/postgres")
    await admin.execute(f"CREATE DATABASE {name}")
    yield f"{postgres_server}/{name}"
    await admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
    await admin.close()
