"""Keeps secrets out of log records, whichever library writes them and whichever handler reads them."""

import logging
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any
from weakref import WeakSet

from agentreach.core.rewriting import rewritten
from agentreach.core.secrets import Secrets

STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime"}

_watched: WeakSet[Secrets] = WeakSet()


def hide_in_logs(secrets: Secrets) -> None:
    """For as long as `secrets` lives."""
    _watched.add(secrets)
    _wrap_make_record()


@cache
def _wrap_make_record() -> None:
    # A filter would have to be on every logger or handler, and a record factory runs before `extra` is added.
    make = logging.Logger.makeRecord

    def make_clean(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make(*args, **kwargs)
        # In the rest of the program's logs, a secret that is an ordinary word is most likely just that word.
        ours = (record.name or "").startswith("agentreach")
        for secrets in list(_watched):
            # A malformed record is for its handler to report, and must not raise in the code that logs it.
            with suppress(Exception):
                _clean(record, secrets.scrub if ours else secrets.redact)
        return record

    logging.Logger.makeRecord = make_clean  # type: ignore[method-assign]


def _clean(record: logging.LogRecord, hide: Callable[[str], str]) -> None:
    fields = vars(record)
    for name in fields.keys() - STANDARD_FIELDS:
        fields[name] = rewritten(fields[name], lambda value, _: _hidden(value, hide))
    if record.exc_info and record.exc_info[1]:
        trace = "".join(traceback.format_exception(record.exc_info[1])).rstrip()
        if (hidden := hide(trace)) != trace:
            record.exc_info, record.exc_text = None, hidden
    elif record.exc_text:
        record.exc_text = hide(record.exc_text)
    # Some formatters unpack the arguments, so those stay apart where that is enough.
    if isinstance(record.args, tuple):
        record.args = tuple(hide(value) if type(value) is str else value for value in record.args)
    message = record.getMessage()
    if (hidden := hide(message)) != message:
        record.msg, record.args = hidden, ()


def _hidden(value: object, hide: Callable[[str], str]) -> object:
    """An object, such as an exception or a URL, is replaced by its text only if that holds a secret."""
    if isinstance(value, dict | list | tuple):
        return value
    return value if (hidden := hide(text := str(value))) == text else hidden
