"""Reads streamed responses, in server-sent events or JSON lines, as a list of frames.

Each frame is also reported as progress, which starts the timeout again. An event's frame is its data, parsed if it is
JSON, or `{event, id, data}` if the event has a name or an id.

Reading stops with a warning at `stream: {frames: N}`, or at the first frame after `stream: {seconds: 120}`, the
default.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress

from msgspec import Struct
from pydantic import Field

from agentreach.adapters.transport.charsets import codec_for, decode
from agentreach.adapters.transport.response import GARBLED, Reply
from agentreach.core import codec, limits
from agentreach.core.call import Call, Progress
from agentreach.core.caveats import Caveat
from agentreach.core.clock import Clock
from agentreach.core.codec import Json
from agentreach.core.errors import CallError, Oversize
from agentreach.core.model import Model, Seconds
from agentreach.util.http import BodyReader, cancellation_check
from agentreach.util.large_json import check_depth, values_in, within_limit
from agentreach.util.repeated_keys import repeated_keys

_MOST_LINES = 2_000_000
"""Lines are limited too, since a short line costs many times its size in memory, and as much time as a long line."""


class StreamLimits(Model):
    """Where to stop reading a stream that may never end."""

    frames: int | None = Field(default=None, ge=1)
    """Reading stops after this many frames, with a warning."""
    seconds: Seconds = 120
    """Reading stops at the first frame after this many seconds, with a warning."""


class Lines:
    """Splits a stream of JSON lines into frames, one for each line."""

    def __init__(self, charset: str) -> None:
        self._charset = charset
        self._begun: list[bytes] = []
        self._after_cr = False
        self._values = 0
        self.is_garbled = False
        self.repeats: list[str] = []
        """The warning for the first frame that repeats a key."""

    def feed(self, chunk: bytes) -> Iterator[Json]:
        """Takes the next chunk of the stream, and yields the frames that the chunk completes."""
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        *lines, rest = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n").split(b"\n")
        if lines and self._begun:
            lines[0], self._begun = b"".join([*self._begun, lines[0]]), []
        if rest:
            self._begun.append(rest)
        return self._take(lines)

    def finish(self, warn: Callable[[str], None]) -> Iterator[Json]:
        """Yields any frame that is left when the stream ends. `warn` is told of a frame that has to be dropped."""
        return self._take([b"".join(self._begun)])

    def _text(self, line: bytes) -> str:
        self.is_garbled |= "\ufffd" in (text := decode(line, self._charset, "replace"))
        # U+001E starts each record of application/json-seq.
        return text.lstrip("\ufeff\x1e")

    def _take(self, lines: list[bytes]) -> Iterator[Json]:
        return (self._value(text) for text in map(self._text, lines) if text.strip())

    def _value(self, text: str) -> Json:
        if text.lstrip().startswith(("[", "{")):
            self._values = within_limit(self._values + values_in(data := text.encode()))
            check_depth(data)
        try:
            value = codec.decode(text)
            self.repeats = self.repeats or repeated_keys(text.encode(), codec.encode(value))
        except (codec.DecodeError, RecursionError):
            return text
        return value


class Events(Lines):
    """Splits server-sent events into frames.

    A frame is an event's data, or an object that also holds the event's `event` and `id`.
    """

    def __init__(self, charset: str) -> None:
        super().__init__(charset)
        self._data: list[str] = []
        self._labels: dict[str, str] = {}
        self.last_id: str | None = None
        """The id of the latest whole event that had one, from which a broken stream is resumed."""
        self.retry: float | None = None
        """The seconds that the server wants a client to wait before it resumes."""

    def finish(self, warn: Callable[[str], None]) -> Iterator[Json]:
        if self._data or self._text(b"".join(self._begun)).startswith("data"):
            warn("The stream ended in the middle of an event, which is left out.")
        return iter(())

    def _take(self, lines: list[bytes]) -> Iterator[Json]:
        for line in lines:
            if line and (text := self._text(line)):
                field, _, value = text.partition(":")
                if field == "data":
                    self._data.append(value.removeprefix(" "))
                elif field in ("event", "id"):
                    self._labels[field] = value.removeprefix(" ")
                elif field == "retry" and (wait := value.strip()).isdecimal():
                    self.retry = float(wait) / 1000
                continue
            self.last_id = self._labels.get("id") or self.last_id
            if self._data:
                data = self._value("\n".join(self._data))
                yield {**self._labels, "data": data} if self._labels else data
            self._data, self._labels = [], {}


SPLITTERS: dict[str, type[Lines]] = {
    "text/event-stream": Events,
    **{
        f"application/{name}": Lines
        for name in ("x-ndjson", "ndjson", "jsonl", "x-jsonl", "jsonlines", "x-jsonlines", "json-seq", "stream+json")
    },
}


class Stream(Struct):
    """Reads one call's response if the response is a stream, and reports each frame as progress."""

    _call: Call
    _limits: StreamLimits
    _clock: Clock

    def received(self, size: int) -> None:
        """Counts the bytes of the response so far against the budget of the call's request."""
        self._call.received(size)

    def splitter(self, reply: Reply) -> Lines | None:
        """Returns the splitter for a response, or None if the response must be read whole."""
        kind = SPLITTERS.get(reply.media_type)
        if kind and reply.status < 300 and reply.method != "HEAD":
            with suppress(LookupError, UnicodeError):
                # Lines are split as bytes.
                if "\n".encode(charset := codec_for(reply.charset or "utf-8")) == b"\n":
                    return kind(charset)
        return None

    async def gather(self, reader: BodyReader, splitter: Lines) -> list[Json]:
        """Reads frames until the stream ends or reaches the tool's `stream` limits, and returns them."""
        frames = await self._frames(reader, splitter)
        if splitter.is_garbled:
            self._call.warnings.append(GARBLED)
        self._call.warnings.extend(splitter.repeats)
        return frames

    async def _frames(self, reader: BodyReader, splitter: Lines) -> list[Json]:
        frames: list[Json] = []
        size, lines, ends, warn = 0, 0, self._clock.now() + self._limits.seconds, self._call.warnings.append
        raise_if_cancelled = cancellation_check()
        while True:
            chunk = await reader.read_chunk()
            raise_if_cancelled()
            data = bytes(chunk or b"")
            size, lines = size + len(data), lines + max(data.count(b"\n"), data.count(b"\r"))
            if size > limits.RESULT_BYTES:
                raise Oversize(limits.RESULT_BYTES)
            self.received(size)
            if lines > _MOST_LINES:
                message = f"The stream has more than {_MOST_LINES:,} lines. Ask the tool for less."
                raise CallError("too_large", message, executed="yes")
            for frame in splitter.finish(warn) if chunk is None else splitter.feed(data):
                frames.append(frame)
                self._call.progress(Progress(done=len(frames), frame=frame))
                if len(frames) == self._limits.frames or self._clock.now() >= ends:
                    cut = f"Reading stopped at the tool's `stream` limit. More frames may follow these {len(frames):,}."
                    self._call.caveats.append(Caveat("truncated", cut))
                    return frames
            if chunk is None:
                return frames
