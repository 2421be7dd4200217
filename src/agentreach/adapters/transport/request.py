"""An outgoing request, and the client certificate that it is sent with."""

import re
import ssl
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import quote, unquote_plus

from msgspec import Struct

from agentreach.config.credentials import Mtls
from agentreach.core.errors import ConfigError


class Request(Struct):
    """An outgoing request, which a credential may change."""

    method: str
    url: str
    """The whole URL, including its query."""
    headers: dict[str, str] = {}
    """The headers, whose names are in lower case."""
    body: bytes = b""

    def __repr__(self) -> str:
        """Leaves out everything that may hold a credential."""
        return f"Request({self.method})"

    def copy(self) -> "Request":
        """Returns a copy whose headers can be changed independently."""
        return Request(self.method, self.url, self.headers.copy(), self.body)

    def set_query(self, name: str, value: str) -> None:
        """Sets a query parameter, replacing any parameter of that name.

        Args:
            name: The parameter's name, not yet percent-encoded.
            value: The parameter's value, not yet percent-encoded.
        """
        self.drop_query(lambda key, _: key == name)
        self.url += f"{'&' if '?' in self.url else '?'}{quote(name, safe='')}={quote(value, safe='')}"

    def drop_query(self, unwanted: Callable[[str, str], bool]) -> None:
        """Removes query parameters. The other parameters keep their exact spelling, which may be signed.

        Args:
            unwanted: Takes a parameter's decoded name and value, and returns True to remove the parameter.
        """
        path, _, query = self.url.partition("?")
        kept = [
            pair for pair in query.split("&") if pair and not unwanted(*map(unquote_plus, pair.partition("=")[::2]))
        ]
        self.url = f"{path}?{'&'.join(kept)}" if kept else path


class Tls(NamedTuple):
    """The contents of an `mtls` credential's PEM files, for libraries that take bytes."""

    cert: bytes | None
    key: bytes | None
    ca: bytes | None
    files: Mtls

    @classmethod
    def read(cls, files: Mtls) -> Self:
        """Reads and checks the files. Raises ConfigError if a file is unreadable or the key does not fit."""
        tls = cls(_read(files.cert), _read(files.key or files.cert), _read(files.ca), files)
        try:
            tls._load(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
        except ssl.SSLError as error:
            raise ConfigError(f"mtls needs PEM files, with an unencrypted key that fits `cert` ({error})") from None
        return tls

    def context(self) -> ssl.SSLContext:
        """Returns a context for libraries that are built on `ssl`. This reads files, so call it off the event loop."""
        return self._load(ssl.create_default_context())

    def _load(self, context: ssl.SSLContext) -> ssl.SSLContext:
        if self.files.ca:
            context.load_verify_locations(self.files.ca)
        if self.files.cert:
            # Without a password, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(self.files.cert, self.files.key, password="")
        return context


def _read(file: Path | None) -> bytes | None:
    try:
        return file.read_bytes() if file else None
    except OSError as error:
        raise ConfigError(f"cannot read {file}: {error.strerror}") from None


def described(method: str, url: str) -> str:
    """Returns a request's method and URL for people to read, without the user and query, which may hold secrets."""
    return f"{method} {re.sub(r'(?<=//)[^/]*@', '', url.partition('?')[0], count=1)}"
