"""The body of an answer to one of our HTTP requests."""

from io import BytesIO
from typing import TYPE_CHECKING

from agentreach.core import limits
from agentreach.core.errors import Oversize

if TYPE_CHECKING:
    from pyreqwest.response import Response


async def read_body(response: "Response") -> bytes:
    """Raises Oversize as soon as it is past the limit, counted after decompression."""
    reader, body = response.body_reader, BytesIO()
    while (chunk := await reader.read_chunk()) is not None:
        body.write(chunk)
        if body.tell() > limits.RESULT_BYTES:
            raise Oversize(limits.RESULT_BYTES)
    return body.getvalue()
