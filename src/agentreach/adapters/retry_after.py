"""The Retry-After header."""

import re
from contextlib import suppress
from email.utils import parsedate_to_datetime
from time import time


def retry_after(value: str | None) -> float | None:
    """Seconds to wait, from a count of them or from an HTTP date."""
    value = (value or "").strip()
    if re.fullmatch(r"\d{1,9}(\.\d+)?", value):
        return float(value)
    with suppress(ValueError, OverflowError):
        return max(0, parsedate_to_datetime(value).timestamp() - time())
    return None
