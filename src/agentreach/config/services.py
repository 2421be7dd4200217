"""The `services` section: what the HTTP tools of one service have in common."""

from typing import Any

from pydantic import Field

from agentreach.config.credentials import HeaderName
from agentreach.core.model import Model


class Envelope(Model):
    """A wrapper such as `{"code": 0, "data": …}` around every answer. Each field may be a dotted path."""

    code: str = "code"
    ok: Any = 0
    """The code that means success, or a list of them."""
    data: str = "data"
    """Where the result is. An answer without this field is delivered whole."""
    message: str | None = None
    """Where an error's text is. Default: the whole answer is quoted."""


class Service(Model):
    base_url: str | None = None
    credential: str | None = None
    headers: dict[HeaderName, str] = Field(default_factory=dict)
    envelope: Envelope | None = None
