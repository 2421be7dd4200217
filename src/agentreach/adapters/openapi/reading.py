"""From a description's bytes to plain values."""

import gzip
import io
import zlib
from contextlib import suppress

from agentreach.config.yaml import parse
from agentreach.core import codec, limits
from agentreach.core.codec import Json
from agentreach.core.errors import ConfigError


def read(content: bytes, name: str) -> Json:
    if content.startswith(b"\x1f\x8b"):
        try:
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(limits.RESULT_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise ConfigError(f"{name} is not a whole gzip file: {error}") from None
    if len(content) > limits.RESULT_BYTES:
        raise ConfigError(f"{name} is larger than the limit of {limits.RESULT_BYTES:,} bytes")
    with suppress(ValueError, ArithmeticError, RecursionError):
        return codec.decode(content.removeprefix(b"\xef\xbb\xbf"))
    return parse(content, name, strict=False)[0]
