"""The type of a setting that holds a URL which Reach itself sends requests to."""

from contextlib import suppress
from typing import Annotated

from pydantic import AfterValidator, StringConstraints

from agentreach.core.model import mistake


def _reachable(url: str) -> str:
    """Validates a URL with the parser of the HTTP client that will request it."""
    from pyreqwest.http import Url

    with suppress(ValueError):
        if url.lower().startswith(("http://", "https://")) and Url(url).port != 0:
            return url
    raise mistake("expected a URL that starts with http:// or https:// and has a valid host and port")


HttpUrl = Annotated[str, StringConstraints(strip_whitespace=True), AfterValidator(_reachable)]
