"""The `soap` key of a source."""

from pydantic import Field

from agentreach.core.adapter import AdapterSettings
from agentreach.core.codec import JsonObject
from agentreach.core.model import Model


class UsernameToken(Model):
    username: str
    password: str
    digest: bool = False
    """Sends a digest of the password instead of its text."""


class SoapSettings(AdapterSettings):
    wsdl: str
    """A file or a URL."""
    url: str | None = None
    """Where requests go. Default: the address in the WSDL."""
    port: str | None = None
    """The one port of the WSDL to use. Default: for each port type, its first SOAP port."""
    headers: dict[str, str] = Field(default_factory=dict)
    """HTTP headers."""
    soap_headers: JsonObject = Field(default_factory=dict)
    """Values for the header parts that operations declare, by name."""
    credential: str | None = None
    wsse: UsernameToken | None = None
    """A WS-Security user name token."""


def is_url(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))
