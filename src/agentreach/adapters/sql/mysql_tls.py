"""Reads the TLS options of a MySQL URL. The modes have the names and meanings of MySQL's own `--ssl-mode`."""

import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from agentreach.core.errors import ConfigError
from agentreach.core.model import suggest

OPTIONS = ("ssl", "ssl_mode", "ssl_ca", "ssl_cert", "ssl_key")

_MODES = ("DISABLED", "REQUIRED", "VERIFY_CA", "VERIFY_IDENTITY")
_OFF = ("false", "0", "no", "off", "disable", "disabled")
_ADVICE = (
    "The certificate and its host name are verified. The URL can name a private CA in `ssl_ca`, add "
    "`ssl_mode=VERIFY_CA` for the certificate that MySQL makes itself, or set `ssl=false`."
)


@dataclass(frozen=True)
class Tls:
    """How a connection to MySQL is secured."""

    mode: str
    ca: Path | None
    cert: Path | None
    key: Path | None

    @classmethod
    def parse(cls, options: dict[str, str], base: Path, *, remote: bool) -> Self:
        """Reads a URL's options, and raises ConfigError if they contradict each other.

        Args:
            options: The URL's options.
            base: The folder that the paths of certificates are relative to.
            remote: Whether the server is on another machine, where verified TLS is the default.
        """
        files = [base / options[name] if name in options else None for name in ("ssl_ca", "ssl_cert", "ssl_key")]
        switch = options.get("ssl", "").lower()
        wanted = switch not in _OFF if switch else remote or any(files)
        mode = options.get("ssl_mode", "VERIFY_IDENTITY" if wanted else "DISABLED").upper().replace("-", "_")
        if mode not in _MODES:
            raise ConfigError(f"the URL has an unknown `ssl_mode`. {suggest(mode, _MODES)}")
        if (switch and wanted == (mode == "DISABLED")) or (mode == "DISABLED" and any(files)):
            raise ConfigError("the URL turns TLS both on and off. Remove one of its `ssl` options.")
        if mode == "VERIFY_CA" and not files[0]:
            raise ConfigError("`ssl_mode=VERIFY_CA` needs `ssl_ca`, such as the ca.pem in MySQL's data folder.")
        return cls("VERIFY_CA" if mode == "REQUIRED" and files[0] else mode, *files)

    @property
    def advice(self) -> str:
        """What to add to the message if the connection fails."""
        return _ADVICE if self.mode == "VERIFY_IDENTITY" else ""

    def context(self) -> ssl.SSLContext | None:
        """Returns the context for a connection, or None for no TLS. This reads files."""
        if self.mode == "DISABLED":
            return None
        # Python's default context is strict about extensions that MySQL's own certificates lack.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = self.mode == "VERIFY_IDENTITY"
        if self.mode == "REQUIRED":
            context.verify_mode = ssl.CERT_NONE
        elif self.ca:
            context.load_verify_locations(self.ca)
        else:
            context.load_default_certs()
        if self.cert:
            context.load_cert_chain(self.cert, self.key, password="")
        return context
