"""Keeps secrets and masked values out of every log record in the process."""

import logging
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import Any
from weakref import WeakSet

from agentreach.core.codec import rewritten
from agentreach.core.secrets import Secrets
from agentreach.redaction.masks import MASKED

STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime"}

_watched: WeakSet[Secrets] = WeakSet()
_mask_checks: list[Callable[[], bool]] = []

log_masks: ContextVar[tuple[Callable[[str], str], ...]] = ContextVar("log_masks", default=())
"""The masks of the calls that are running, which also cover whatever is logged during those calls."""


def hide_in_logs(secrets: Secrets) -> None:
    """Keeps the secrets out of every log record in the process, for as long as `secrets` lives."""
    _watched.add(secrets)
    _wrap_make_record()


@contextmanager
def mask_tracebacks(has_masks: Callable[[], bool]) -> Iterator[None]:
    """Leaves the exceptions' messages out of the tracebacks that Reach logs, whenever `has_masks` returns True.

    An exception can quote a value without its field's name, or only a part of a value, so no mask is sure to find it.
    """
    _mask_checks.append(has_masks)
    try:
        yield
    finally:
        _mask_checks.remove(has_masks)


@cache
def _wrap_make_record() -> None:
    # A filter would have to be on every logger or handler, and a record factory runs before `extra` is added.
    make = logging.Logger.makeRecord

    def make_clean(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make(*args, **kwargs)
        # In the rest of the program's logs, a secret that is an ordinary word is most likely just that word.
        ours = (record.name or "").startswith("agentreach")
        if ours and record.exc_info and (error := record.exc_info[1]) and any(check() for check in _mask_checks):
            _withhold_messages(record, error)
        for hide in (*(secrets.scrub if ours else secrets.redact for secrets in list(_watched)), *log_masks.get()):
            # A malformed record is for its handler to report, and must not raise in the code that logs it.
            with suppress(Exception):
                _clean(record, hide)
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


def _withhold_messages(record: logging.LogRecord, error: BaseException) -> None:
    """Leaves only the frames and the types of a record's exceptions."""
    record.exc_info, record.exc_text = None, "".join(_frames_and_types(error, set())).rstrip()
    if isinstance(record.args, tuple):
        record.args = tuple(type(error).__name__ if value is error else value for value in record.args)


def _frames_and_types(error: BaseException, seen: set[int]) -> Iterator[str]:
    """Yields the lines of a traceback, beginning with the exceptions that led to `error` or are grouped in it."""
    seen.add(id(error))
    cause = error.__cause__ if error.__suppress_context__ else error.__context__
    for earlier in (cause, *(error.exceptions if isinstance(error, BaseExceptionGroup) else ())):
        if earlier is not None and id(earlier) not in seen:
            yield from _frames_and_types(earlier, seen)
    yield "Traceback (most recent call last):\n"
    yield from traceback.format_tb(error.__traceback__)
    yield f"{type(error).__name__}: {MASKED}\n\n"
