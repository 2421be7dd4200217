"""The npm programs that tests run, from tests/node."""

import json
import subprocess
from functools import cache
from pathlib import Path

import pytest

from tests.support.programs import program

PACKAGES = Path(__file__).parents[1] / "node" / "node_modules" / "@modelcontextprotocol"
INSTALL_NODE = "micromamba install -c conda-forge nodejs=22"


@cache
def _major_version(node):
    return int(subprocess.check_output([node, "-p", "process.versions.node"], text=True).partition(".")[0])


def npm_program(package, *arguments):
    """The command line of "server-filesystem", "server-everything" or "conformance". Without it the test is skipped."""
    node = program("node", INSTALL_NODE)
    if _major_version(node) < 22:
        pytest.skip(f"needs Node 22 or later: {INSTALL_NODE}")
    manifest = PACKAGES / package / "package.json"
    if not manifest.exists():
        pytest.skip(f"needs {package}: npm ci --prefix tests/node")
    [script] = json.loads(manifest.read_text("utf-8"))["bin"].values()
    return [node, str(manifest.parent / script), *map(str, arguments)]
