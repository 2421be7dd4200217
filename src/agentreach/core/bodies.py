"""The body of an answer to one of our HTTP requests."""

import asyncio
from collections.abc import Callable
from io import BytesIO
from typing import TYPE_CHECKING

from agentreach.core import limits
from agentreach.core.errors import Oversize

if TYPE_CHECKING:
    from pyreqwest.response import Response


def heeding() -> Callable[[], None]:
    """A check to make after each wait on the HTTP library, which may drop a cancellation that crosses its answer."""
    task = asyncio.current_task()
    assert task
    earlier = task.cancelling()

    def heed() -> None:
        if task.cancelling() > earlier:
            raise asyncio.CancelledError

    return heed


async def read_body(response: "Response", heed: Callable[[], None]) -> bytes:
    """Raises Oversize as soon as it is past the limit, counted after decompression."""
    reader, body = response.body_reader, BytesIO()
    while (chunk := await reader.read_chunk()) is not None:
        heed()
        body.write(chunk)
        if body.tell() > limits.RESULT_BYTES:
            raise Oversize(limits.RESULT_BYTES)
    heed()
    return body.getvalue()
