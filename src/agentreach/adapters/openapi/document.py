"""Loads an API description and the files that it refers to, and resolves its references."""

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

_MOST_FILES = 5000
_LONGEST_CHAIN = 50


def read(content: bytes, name: str) -> Json:
    """Parses a file of JSON or YAML, which may be gzipped. `name` is used in error messages."""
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


class Unsupported(Exception):
    """One operation cannot be imported. The message says why."""


class Documents:
    """A description and every file that it refers to.

    After `load`, every `$ref` is absolute, except that references into the root file keep their bare `#…`.
    """

    def __init__(self, url: str) -> None:
        self._url = url
        self._files: dict[str, Json] = {}
        self._failures: dict[str, str] = {}
        self._anchors: dict[str, Json] = {}

    @property
    def root(self) -> JsonObject:
        """The description's main file."""
        root: JsonObject = self._files[""]
        return root

    async def load(self, name: str, fetch: Callable[[str], Awaitable[bytes]]) -> None:
        """Loads the root file and every file that it refers to.

        Apart from the root, a file that fails to load affects only the operations that need it.

        Args:
            name: The root's name, for error messages.
            fetch: Returns the content at a URL.
        """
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
        """Returns the value that a reference points to. Raises Unsupported if there is no such value."""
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
        """Returns the object that `value` is or refers to. Keys beside a `$ref` override the target's keys."""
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
        """Parses and stores a file, and returns the URLs of the files that it refers to."""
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
