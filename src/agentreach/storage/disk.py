"""Keeps enough of the disk free for SQLite to delete, since in WAL mode a delete must first be written to the log.

When the disk is full, or another program locks the file for more than 5 s, calls are refused with `internal` (503 over
REST), `/readyz` answers 503, and the log names the cause. Calls already under way say whether they ran. Their audit
rows wait in memory for the store, as do those of the first 1,000 refused calls, up to 16 MB. Later refusals are in the
log only. Reach resumes by itself once it can write.

A SQLite store leaves the disk's last 4 MB free, and keeps 2 MB more in `reach.db.reserve`, so that it can delete what
has expired on a full disk. The file then shrinks. A store made before 0.2.0 reuses its free space without shrinking,
until it is restored from a backup. Limits says how much each agent can store.
"""

import shutil
import sys
from contextlib import suppress
from pathlib import Path

_HEADROOM = 4 * 1024 * 1024
_RESERVE = 2 * 1024 * 1024


class Disk:
    """The disk beneath a SQLite file.

    The file may not grow into the last few megabytes. Other programs may, so a reserve file holds room to give back.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._reserve = Path(f"{path}.reserve")

    def reserve(self) -> None:
        """Fills the reserve file, as far as there is room."""
        with suppress(OSError), self._reserve.open("ab") as file:
            file.write(bytes(max(_RESERVE - file.tell(), 0)))

    def fits(self, size: int) -> bool:
        """Returns whether the disk has room for the file to grow to this many bytes."""
        return size - self._path.stat().st_size <= shutil.disk_usage(self._path.parent).free

    def largest_size(self) -> int:
        """Returns the bytes that the file may grow to for now, and makes or releases the reserve to suit."""
        free = shutil.disk_usage(self._path.parent).free
        if free < _RESERVE:
            self._reserve.unlink(missing_ok=True)
        elif free > _HEADROOM + 2 * _RESERVE:
            self.reserve()
        # A new page is written twice: to the log, and then to the file.
        size = self._path.stat().st_size + max(free - _HEADROOM, 0) // 2
        if sys.platform != "win32":
            import resource

            if (limit := resource.getrlimit(resource.RLIMIT_FSIZE)[0]) != resource.RLIM_INFINITY:
                return min(size, limit - limit // 16)
        return size
