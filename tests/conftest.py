import os
from contextlib import AsyncExitStack

import pytest
from hypothesis import HealthCheck, settings

from agentreach import Reach
from agentreach.testing import FakeClock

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


@pytest.fixture
async def start(tmp_path):
    """`await start(**sections)` opens a Reach that is closed after the test. All of one test's share a SQLite store."""
    async with AsyncExitStack() as stack:

        async def start(**sections):
            reach = Reach(**{"store": str(tmp_path / "store" / "reach.db"), "routing": {"model": "none"}, **sections})
            await reach.open()
            stack.push_async_callback(reach.close)
            return reach

        yield start
