"""The settings of a `soap` source."""

from pydantic import Field

from agentreach.core.adapter import AdapterSettings
from agentreach.core.codec import JsonObject
from agentreach.core.model import Model


class UsernameToken(Model):
    """A WS-Security user name and password."""

    username: str
    """The account's name."""
    password: str
    """The account's password."""
    digest: bool = False
    """Sends a digest of the password instead of its text."""


class SoapSettings(AdapterSettings):
    """The `soap` key of a source."""

    wsdl: str
    """The WSDL's file or URL."""
    url: str | None = None
    """Where requests go. Default: the address in the WSDL."""
    port: str | None = None
    """The one port of the WSDL to use. Default: for each port type, its first SOAP port."""
    headers: dict[str, str] = Field(default_factory=dict)
    """HTTP headers. An import from another origin gets neither these nor the credential."""
    soap_headers: JsonObject = Field(default_factory=dict)
    """Values for the header parts that operations declare, by name. The model never sees them."""
    credential: str | None = None
    """The name of an entry in `credentials`."""
    wsse: UsernameToken | None = None
    """A WS-Security user name token."""


def is_url(location: str) -> bool:
    """Tells whether a location is an HTTP URL, as opposed to a file."""
    return location.lower().startswith(("http://", "https://"))
