"""The official conformance suite, against Reach in front of `upstream.py` and `task_tools.py`."""

import asyncio
import re
from pathlib import Path

from agentreach.server import App
from tests.server.mcp.support import MODERN, UPSTREAM
from tests.support.node import npm_program


async def test_the_conformance_suite_passes_but_for_its_baseline(serve, revision, monkeypatch, tmp_path):
    baseline = Path(__file__).with_name(f"conformance-{revision}.yaml")
    suite = npm_program("conformance", "server", "--requirements", revision, "--expected-failures", baseline)
    application = App.__call__

    async def with_key(self, scope, receive, send):
        """The suite has no way to send one."""
        headers = [*scope.get("headers", ()), (b"authorization", b"Bearer bot-key")]
        await application(self, {**scope, "headers": headers}, receive, send)

    monkeypatch.setattr(App, "__call__", with_key)
    # As reads, its tools can be called alike many times over without being held as repeated writes.
    # The suite adds a tool and expects to be told at once, so nobody is there to review it.
    fixture = {**UPSTREAM, "prefix": "", "overrides": {"*": {"effect": "read"}}, "follow_changes": True}
    tasks = {"python": str(Path(__file__).with_name("task_tools.py")), "prefix": ""}
    _, url = await serve(sources={"fixture": fixture, "tasks": tasks})
    run = await asyncio.create_subprocess_exec(
        *suite, "--url", f"{url}/mcp", cwd=tmp_path, stdout=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.STDOUT
    )
    try:
        report, _ = await run.communicate()
    finally:
        if run.returncode is None:
            run.kill()
    print(report.decode())
    assert run.returncode == 0
    if revision == MODERN:
        # The suite runs an extension's scenarios without letting them fail the run.
        failures = dict(re.findall(r"(tasks-[\w-]+): \d+ passed, (\d+) failed", report.decode()))
        assert list(failures.values()) == ["0"] * 10, failures
