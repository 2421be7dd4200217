"""A program that runs one query of a model's on a SQLite file, and then ends.

SQLite can limit memory only for a whole process, and cannot be interrupted inside a function. So such a query runs
here, where it can be limited and killed, instead of in the gateway. The request and the answer are pickled on standard
input and output. The program imports nothing of Reach's, so that it starts quickly.
"""

import pickle
import sqlite3
import sys
import time

MEMORY_BYTES = 256 * 2**20
_STEPS_BETWEEN_CHECKS = 20_000
_NAME_FILES = ("temp_store_directory", "data_store_directory")


def _authorize(action: int, name: str | None, *_: str | None) -> int:
    refused = action == sqlite3.SQLITE_PRAGMA and (name or "").lower() in _NAME_FILES
    return sqlite3.SQLITE_DENY if refused else sqlite3.SQLITE_OK


def _run(uri: str, text: str, seconds: float, most_rows: int, most_bytes: int) -> tuple[str, object]:
    """Returns "rows" with the column names and the rows, "error" with a message, or "oversize"."""
    deadline = time.monotonic() + seconds
    handle = sqlite3.connect(uri, timeout=seconds, isolation_level=None, uri=True)
    # Text comes back undecoded, since it may not be UTF-8. Its type tells it from a blob.
    handle.text_factory = bytearray
    handle.executescript(f"PRAGMA hard_heap_limit = {MEMORY_BYTES}; PRAGMA query_only = ON")
    handle.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
    handle.set_authorizer(_authorize)
    handle.set_progress_handler(lambda: time.monotonic() > deadline, _STEPS_BETWEEN_CHECKS)
    cursor, rows, size = handle.execute(text), [], 0
    for row in cursor:
        rows.append(row)
        if len(rows) > most_rows:
            # This row only shows that there are more.
            rows[-1] = ()
            break
        size += sum(len(cell) if isinstance(cell, bytes | bytearray) else 1 for cell in row)
        if size > most_bytes:
            return "oversize", None
    return "rows", ([column[0] for column in cursor.description or ()], rows)


if __name__ == "__main__":
    try:
        answer = _run(*pickle.load(sys.stdin.buffer))
    except (sqlite3.Error, UnicodeError) as error:
        answer = "error", str(error)
    except MemoryError:
        answer = "error", f"it needs more than {MEMORY_BYTES // 2**20} MB of memory"
    pickle.dump(answer, sys.stdout.buffer)
