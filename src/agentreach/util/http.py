"""Builds HTTP clients, reads their answers within the size limit, and recognises this machine's own addresses."""

import asyncio
import re
import zlib
from collections.abc import Callable
from io import BytesIO
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import TYPE_CHECKING, Any, Protocol

from pyreqwest.http import Url

from agentreach.core import limits
from agentreach.core.errors import Interrupted, Oversize

if TYPE_CHECKING:
    from pyreqwest.client import ClientBuilder
    from pyreqwest.response import Response


_CODING = re.compile(r"\b(?:gzip|deflate|br|zstd|compress)\b")
_MOST_CODINGS = 5
_SLICE_BYTES = 16 * 1024
_PIECE_BYTES = 256 * 1024
_PADDING = b"\0\r\n\t "
_ANY_HEADER = 32
"""Added to zlib's window size, this accepts both gzip's header and zlib's own."""


def client_builder(*, direct: bool, ca: bytes | None = None) -> "ClientBuilder":
    """Starts an HTTP client that follows no redirects, and whose answers must be read with `body_reader`.

    Call the builder's `build` in a thread, because it reads the system's certificates from disk.

    Args:
        direct: Whether to ignore the proxy that the environment names. Pass `is_loopback(url)`, so that a request to
            this machine never leaves it.
        ca: Certificates in PEM form to trust, in addition to those of the system.
    """
    from pyreqwest.client import ClientBuilder

    # The library stops at the end of the first gzip member and drops the rest, so it decodes only Brotli and Zstandard.
    builder = ClientBuilder().user_agent("agent-reach").follow_redirects(False).gzip(False).deflate(False)
    builder = builder.default_headers({"accept-encoding": "gzip, deflate, br, zstd"})
    if direct:
        builder = builder.no_proxy()
    return builder.add_root_certificate_pem(ca) if ca else builder


class BodyReader(Protocol):
    """Reads the body of an HTTP answer in chunks."""

    async def read_chunk(self) -> Any:
        """Returns the next bytes of the body, as any buffer, or None at its end."""


def cancellation_check() -> Callable[[], None]:
    """Returns a function that raises CancelledError if the current task has been cancelled since this call.

    Call that function after each wait on the HTTP library, which may swallow a cancellation that arrives together with
    an answer.
    """
    task = asyncio.current_task()
    assert task
    earlier = task.cancelling()

    def raise_if_cancelled() -> None:
        if task.cancelling() > earlier:
            raise asyncio.CancelledError

    return raise_if_cancelled


async def read_body(
    response: "Response", raise_if_cancelled: Callable[[], None], received: Callable[[int], None] | None = None
) -> bytes:
    """Reads a whole body. Raises Oversize as soon as it is past the limit, counted after decompression.

    `received` is told the size so far after each chunk, and may raise to stop the reading.
    """
    reader, body = body_reader(response), BytesIO()
    while (chunk := await reader.read_chunk()) is not None:
        raise_if_cancelled()
        body.write(chunk)
        if body.tell() > limits.RESULT_BYTES:
            raise Oversize(limits.RESULT_BYTES)
        if received:
            received(body.tell())
        # The library does not wait while it has chunks ready, so a fast back end would keep other calls from running.
        if body.tell() % _PIECE_BYTES < len(chunk):
            await asyncio.sleep(0)
    raise_if_cancelled()
    return body.getvalue()


def body_reader(response: "Response") -> BodyReader:
    """Returns a reader of the decompressed body. It raises Interrupted if the compressed data is cut or damaged."""
    reader: BodyReader = response.body_reader
    try:
        codings = response.get_header_all("content-encoding")
    except ValueError:  # The header is not ASCII, so it names no coding.
        return reader
    if codings:
        # Other words, such as `none` or `utf-8`, are common mistakes on a body that is not compressed.
        for coding in _CODING.findall(",".join(codings).lower())[::-1][:_MOST_CODINGS]:
            reader = _Inflater(reader, coding)
    return reader


class _Inflater:
    """Decompresses gzip or deflate data of any number of members, in pieces that are too small to hold up the loop."""

    def __init__(self, source: BodyReader, coding: str) -> None:
        self._source = source
        self._coding = coding
        self._raise_if_cancelled = cancellation_check()
        self._member: zlib._Decompress | None = None
        self._is_raw: bool | None = None
        self._unread = memoryview(b"")
        self._has_more_output = False
        self._received = 0

    async def read_chunk(self) -> bytes | None:
        while True:
            if self._unread or self._has_more_output:
                await asyncio.sleep(0)
            elif not await self._receive():
                return None
            try:
                if piece := self._inflate():
                    return piece
            except zlib.error as error:
                raise Interrupted(f"The answer's {self._coding} data is damaged: {error}.") from None

    async def _receive(self) -> bool:
        """Waits for more compressed data, and returns False at its end."""
        chunk = await self._source.read_chunk()
        self._raise_if_cancelled()
        if chunk is None:
            if self._member:
                raise Interrupted(f"The answer is incomplete: it ends in the middle of its {self._coding} data.")
            return False
        if self._coding not in ("gzip", "deflate"):
            raise Interrupted(f"The answer is compressed with {self._coding} in a way that Reach cannot read.")
        self._unread = memoryview(chunk)
        # Empty members and padding give no output to count.
        self._received += len(self._unread)
        if self._received > 2 * limits.RESULT_BYTES:
            raise Oversize(limits.RESULT_BYTES)
        return True

    def _inflate(self) -> bytes:
        """Consumes up to one slice of the input, and returns what it holds, which may be nothing yet."""
        data, output = bytes(self._unread[:_SLICE_BYTES]), bytearray()
        given = len(data)
        while (data or self._has_more_output) and len(output) < _PIECE_BYTES:
            if self._member is None:
                if self._is_raw is None:
                    # Some servers send deflate data without zlib's header, whose first byte ends in 8.
                    self._is_raw = self._coding == "deflate" and data[0] & 0x0F != 8 and data[0] != 0x1F
                if not (data := data if self._is_raw else data.lstrip(_PADDING)):
                    break
                self._member = zlib.decompressobj(-zlib.MAX_WBITS if self._is_raw else zlib.MAX_WBITS | _ANY_HEADER)
            output += (piece := self._member.decompress(data, _PIECE_BYTES))
            if self._member.eof:
                data, self._member, self._has_more_output = self._member.unused_data, None, False
            else:
                data, self._has_more_output = self._member.unconsumed_tail, len(piece) == _PIECE_BYTES
        self._unread = self._unread[given - len(data) :]
        return bytes(output)


Address = IPv4Address | IPv6Address


def parse_address(text: str) -> Address:
    """Parses an IP address. An IPv4 address that is mapped into IPv6 is returned as IPv4."""
    address = ip_address(text)
    return getattr(address, "ipv4_mapped", None) or address


def address_of(url: str) -> Address | None:
    """Returns the IP address of a URL's host, or None if the host is a name that only DNS can resolve."""
    host = (Url(url).host_str or "").strip("[]").rstrip(".")
    try:
        return parse_address("127.0.0.1" if host.rpartition(".")[2] == "localhost" else host)
    except ValueError:
        return None


def is_own(address: Address) -> bool:
    """Returns whether a connection to this address stays on this machine."""
    return address.is_loopback or address.is_unspecified


def is_loopback(url: str) -> bool:
    """Returns whether a URL points at this machine, judged without DNS."""
    address = address_of(url)
    return address is not None and is_own(address)
