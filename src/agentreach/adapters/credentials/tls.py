"""The files of an `mtls` credential."""

import ssl
from pathlib import Path
from typing import NamedTuple, Self

from agentreach.config.credentials import Mtls
from agentreach.core.errors import ConfigError


class Tls(NamedTuple):
    """PEM contents, for libraries that take bytes."""

    cert: bytes | None
    key: bytes | None
    ca: bytes | None
    files: Mtls

    @classmethod
    def read(cls, files: Mtls) -> Self:
        tls = cls(_read(files.cert), _read(files.key or files.cert), _read(files.ca), files)
        try:
            tls._load(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
        except ssl.SSLError as error:
            raise ConfigError(f"mtls needs PEM files, with an unencrypted key that fits `cert` ({error})") from None
        return tls

    def context(self) -> ssl.SSLContext:
        """For libraries built on `ssl`. It reads files, so keep it off the event loop."""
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
