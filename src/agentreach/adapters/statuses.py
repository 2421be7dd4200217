"""What an HTTP status says of the request."""

import re
from contextlib import suppress
from email.utils import parsedate_to_datetime
from time import time

from agentreach.core.errors import Busy, CallError, Declined, Interrupted


def failure_of(status: int, message: str, retry_after: str | None) -> CallError:
    if status >= 500:
        return Interrupted(message, retry_after=_seconds(retry_after))
    return Busy(message, retry_after=_seconds(retry_after)) if status in (408, 429) else Declined(message)


def _seconds(value: str | None) -> float | None:
    """Of Retry-After, from a count of them or from an HTTP date."""
    value = (value or "").strip()
    if re.fullmatch(r"\d{1,9}(\.\d+)?", value):
        return float(value)
    with suppress(ValueError, OverflowError):
        return max(0, parsedate_to_datetime(value).timestamp() - time())
    return None
