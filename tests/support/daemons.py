"""Server programs that a test run starts for itself."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.support.programs import program

# Databases refuse to run as root.
UNPRIVILEGED = {"user": "nobody", "extra_groups": []} if os.geteuid() == 0 else {}


@contextmanager
def scratch_folder():
    """One that the unprivileged user can use, unlike pytest's own."""
    with tempfile.TemporaryDirectory(prefix="reach-test-") as folder:
        if UNPRIVILEGED:
            shutil.chown(folder, UNPRIVILEGED["user"])
        yield Path(folder)


def prepare(argv, folder):
    done = subprocess.run(argv, cwd=folder, capture_output=True, text=True, **UNPRIVILEGED)
    assert done.returncode == 0, done.stdout + done.stderr


@contextmanager
def daemon(argv, log, ready, stop=signal.SIGTERM, **options):
    """Runs a server for the length of the block, which starts once its log says `ready`."""
    with (
        log.open("wb") as output,
        subprocess.Popen(argv, cwd=log.parent, stdout=output, stderr=output, **options) as server,
    ):
        try:
            give_up = time.monotonic() + 120
            while ready not in (said := log.read_text(errors="replace")):
                assert server.poll() is None, said
                assert time.monotonic() < give_up, said
                time.sleep(0.02)
            yield
        finally:
            server.send_signal(stop)


def is_running(pid):
    """A zombie is not."""
    state = subprocess.run(
        [program("ps", "apt-get install procps"), "-o", "stat=", "-p", str(pid)], capture_output=True, text=True
    ).stdout
    return state.strip()[:1] not in ("", "Z")
