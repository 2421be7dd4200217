"""`postgres` is the URL of a fresh database."""

from contextlib import contextmanager
from uuid import uuid4

import asyncpg
import pytest

from tests.support.backing import Postgres

SECRET_KEY = "the-key-that-replicas-share"


@contextmanager
def server():
    """A server's URL, with no database."""
    with Postgres.running() as running:
        yield running.url.removesuffix("/postgres")


@pytest.fixture(scope="session")
def postgres_server():
    with server() as url:
        yield url


@pytest.fixture
async def postgres(postgres_server):
    name = f"test_{uuid4().hex}"
    admin = await asyncpg.connect(f"{postgres_server}/postgres")
    await admin.execute(f"CREATE DATABASE {name}")
    yield f"{postgres_server}/{name}"
    await admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
    await admin.close()
