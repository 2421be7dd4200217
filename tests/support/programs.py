"""System programs that tests need."""

import os
import shutil
from pathlib import Path

import pytest


def program(name, install):
    """The program's path. Without it the test is skipped, with the line that installs it."""
    folders = [os.environ["PATH"], "/usr/sbin", *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
    return shutil.which(name, path=os.pathsep.join(folders)) or pytest.skip(f"needs {name}: {install}")
