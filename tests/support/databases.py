"""Sets up tables and roles in SQLite, PostgreSQL or MariaDB, given an administrator's URL."""

import sqlite3
from contextlib import closing
from urllib.parse import urlsplit
from uuid import uuid4

import asyncpg

from tests.support import mariadb


async def execute(url, *statements):
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as database:
            database.executescript(";".join(statements))
    elif url.startswith("mysql"):
        async with await mariadb.connect(url) as admin:
            for statement in statements:
                await admin.query(statement)
    else:
        admin = await asyncpg.connect(url)
        for statement in statements:
            await admin.execute(statement)
        await admin.close()


async def reader(url, grant=None):
    """The URL and the name of a new role, which has `grant`, or else SELECT on every table."""
    if url.startswith("sqlite"):
        return url, None
    role, address = f"reader_{uuid4().hex[:12]}", urlsplit(url)
    if url.startswith("mysql"):
        create, everything = f"CREATE USER {role} IDENTIFIED BY 'readers-password'", "SELECT ON *"
    else:
        create, everything = f"CREATE USER {role} PASSWORD 'readers-password'", "SELECT ON ALL TABLES IN SCHEMA public"
    await execute(url, create, f"GRANT {grant or everything} TO {role}")
    return address._replace(netloc=f"{role}:readers-password@{address.hostname}:{address.port}").geturl(), role
