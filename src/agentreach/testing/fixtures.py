"""A pytest plugin. Enable it with `pytest_plugins = ["agentreach.testing.fixtures"]`."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import pytest

from agentreach.blocking import BlockingReach
from agentreach.core.clock import Clock
from agentreach.testing.offline import config_for_tests


@pytest.fixture
def open_reach() -> Iterator[Callable[..., BlockingReach]]:
    """Gives a function that takes the arguments of `in_memory`, and returns a Reach that closes after the test.

    The Reach is a blocking one, so the test needs no plugin for asyncio.
    """
    with ExitStack() as opened:

        def open_config(*path: Any, clock: Clock | None = None, **options: Any) -> BlockingReach:
            return opened.enter_context(BlockingReach(config_for_tests(*path, **options), clock=clock))

        yield open_config
