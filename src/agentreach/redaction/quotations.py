"""Back ends' texts that an error message quotes in a shortened form.

Shortening joins lines and drops markup, after which a mask can no longer tell which value belongs to which field. So
an adapter shortens a text through `quote`, which keeps the original for the redaction stage while masks apply.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import NamedTuple


class Quotation(NamedTuple):
    """A text as it came, and the function that shortened it for a message."""

    original: str
    shorten: Callable[[str], str]


quotations: ContextVar[list[Quotation] | None] = ContextVar("quotations", default=None)
"""Collects the quotations of the call that is running, if any mask applies to that call."""


def quote(original: str, shorten: Callable[[str], str]) -> str:
    """Gives `shorten(original)`, for use in an error message."""
    if (collected := quotations.get()) is not None:
        collected.append(Quotation(original, shorten))
    return shorten(original)
