"""A description and the files that it refers to.

From a description's bytes to plain values.
"""

import gzip
import io
import zlib
from collections.abc import Awaitable, Callable
from contextlib import suppress
from urllib.parse import urljoin

from agentreach.config.yaml import parse, pasted
from agentreach.core import codec, limits
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError, ConfigError
from agentreach.core.json_schema import descend, pointer_steps
from agentreach.util.threads import run_in_thread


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


_MOST_FILES = 5000
_LONGEST_CHAIN = 50


class Unsupported(Exception):
    """Why one operation cannot be imported."""


class Documents:
    """After `load`, every `$ref` is absolute, except that those within the root keep their bare `#…`."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._files: dict[str, Json] = {}
        self._failures: dict[str, str] = {}
        self._anchors: dict[str, Json] = {}

    @property
    def root(self) -> JsonObject:
        root: JsonObject = self._files[""]
        return root

    async def load(self, name: str, fetch: Callable[[str], Awaitable[bytes]]) -> None:
        """A file that fails spoils only the operations that need it, unless it is the root."""
        wanted = await run_in_thread(self._add, "", content := await fetch(self._url), name)
        if not isinstance(self.root, dict) or not self.root.keys() & {"openapi", "swagger"}:
            raise await run_in_thread(_not_a_description, content, name)
        while (wanted := wanted - self._files.keys() - self._failures.keys()) and len(self._files) < _MOST_FILES:
            url = wanted.pop()
            try:
                wanted |= await run_in_thread(self._add, url, await fetch(url), url)
            except (ConfigError, CallError) as error:
                if isinstance(error, CallError) and error.outage:
                    raise
                self._failures[url] = str(error)

    def target(self, reference: str) -> Json:
        url, _, pointer = reference.partition("#")
        if url in self._failures:
            raise Unsupported(self._failures[url])
        try:
            if pointer and not pointer.startswith("/"):
                return self._anchors[reference]
            return descend(self._files[url], pointer_steps(pointer))
        except (LookupError, ValueError, TypeError):
            raise Unsupported(f"the reference {reference} leads nowhere") from None

    def resolve(self, value: Json) -> JsonObject:
        """The object that `value` is or refers to. What stands beside a `$ref` wins."""
        for _ in range(_LONGEST_CHAIN):
            if not isinstance(value, dict):
                return {}
            if not isinstance(reference := value.get("$ref"), str):
                return value
            found = self.target(reference)
            beside = {key: item for key, item in value.items() if key != "$ref"}
            value = {**found, **beside} if beside and isinstance(found, dict) else found
        raise Unsupported(f"the reference {reference} leads back to itself")

    def _add(self, url: str, content: bytes, name: str) -> set[str]:
        """Gives the files that this one refers to."""
        self._files[url] = read(content, name)
        wanted: set[str] = set()
        waiting = [[self._files[url]]]
        seen: set[int] = set()
        while waiting:
            for value in waiting.pop():
                if isinstance(value, dict | list) and id(value) not in seen:
                    seen.add(id(value))
                    if isinstance(value, dict):
                        self._note(value, url, wanted)
                    waiting.append(list(value.values()) if isinstance(value, dict) else value)
        return wanted

    def _note(self, value: JsonObject, url: str, wanted: set[str]) -> None:
        if isinstance(anchor := value.get("$anchor"), str):
            self._anchors[f"{url}#{anchor}"] = value
        if isinstance(reference := value.get("$ref"), str):
            file, _, pointer = reference.partition("#")
            try:
                file = urljoin(url or self._url, file) if file else url
            except ValueError:
                return
            file = "" if file == self._url else file
            value["$ref"] = f"{file}#{pointer}"
            wanted.add(file)


def _not_a_description(content: bytes, name: str) -> ConfigError:
    commented = content.lstrip().startswith((b"//", b"/*"))
    cause = "JSON takes no comments" if commented else "it has no `openapi` or `swagger` key"
    return pasted(content, name) or ConfigError(f"{name} is not an OpenAPI description: {cause}")
