import os
import signal
from contextlib import AsyncExitStack

import pytest
from hypothesis import HealthCheck, settings
from redis import Redis as Client

from agentreach import Reach
from agentreach.testing import FakeClock
from tests.support.backing import Redis
from tests.support.gitea import gitea  # noqa: F401
from tests.support.postgres import SECRET_KEY, postgres, postgres_server  # noqa: F401

# A runner started in the background ignores Ctrl-C, and the programs that tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs every program that a test needs, so there a skip means that something is broken."""
    report = yield
    if report.skipped and os.environ.get("REACH_TESTS_FORBID_SKIPS"):
        report.outcome = "failed"
    return report


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture(scope="session")
def redis_server():
    with Redis.running() as server:
        yield server


@pytest.fixture
def redis(redis_server):
    """The URL of an empty Redis."""
    with Client.from_url(redis_server.url) as client:
        client.flushall()
    return redis_server.url


@pytest.fixture
def backing():
    """Where `start` keeps its state: sqlite, postgres, or a + of either with redis. Parametrize it to choose."""
    return os.environ.get("REACH_TESTS_STORE", "sqlite")


@pytest.fixture
def state(request, backing, tmp_path):
    """The `store`, `secret_key` and `redis` sections."""
    sections = {"store": str(tmp_path / "store" / "reach.db")}
    if "postgres" in backing:
        sections = {"store": request.getfixturevalue("postgres"), "secret_key": SECRET_KEY}
    return sections | ({"redis": request.getfixturevalue("redis")} if "redis" in backing else {})


@pytest.fixture
async def start(state):
    """`await start(**sections)` opens a Reach that is closed after the test. All of one test's share a store."""
    async with AsyncExitStack() as stack:

        async def start(**sections):
            reach = Reach(**{**state, "routing": {"model": "none"}, **sections})
            await reach.open()
            stack.push_async_callback(reach.close)
            return reach

        yield start
