"""The secret values that this process holds, so that none of them leaves it."""

import json
import re
from urllib.parse import quote, quote_plus, unquote, urlsplit

REDACTED = "[redacted]"

_SECRET_NAME = re.compile(r"key|token|secret|passw|pwd|credential|auth|cookie|signature", re.IGNORECASE)
# Anything shorter would match ordinary text, and corrupt results.
_SHORTEST = 4


class Secrets:
    def __init__(self) -> None:
        self.values: tuple[str, ...] = ()
        """Every spelling of every secret, longest first."""

    def add(self, value: str) -> None:
        """Hide `value` from now on, also where a back end echoes it URL-encoded or JSON-escaped."""
        if len(value) >= _SHORTEST and value not in self.values:
            spellings = {value, quote(value, safe=""), quote_plus(value), json.dumps(value)[1:-1]}
            self.values = tuple(sorted(spellings.union(self.values), key=len, reverse=True))

    def add_named(self, name: str, value: str) -> None:
        """Hide a header or variable whose name says that it is secret, and the password of any URL."""
        if "://" in value:
            self.add_url(value)
        elif _SECRET_NAME.search(name):
            self.add(re.sub(r"^(?:Bearer|Basic|Token) +", "", value, flags=re.IGNORECASE))

    def add_url(self, url: str) -> None:
        if password := urlsplit(url.replace("[", "").replace("]", "")).password:
            self.add(password)
            self.add(unquote(password))

    def scrub(self, text: str) -> str:
        for value in self.values:
            text = text.replace(value, REDACTED)
        return text
