"""The `reach` command, as a user runs it."""

import asyncio
import re
import subprocess
import sys
from contextlib import asynccontextmanager

REACH = [sys.executable, "-m", "agentreach"]


def reach(*arguments, **options):
    return subprocess.run(
        [*REACH, *map(str, arguments)], capture_output=True, encoding="utf-8", **{"input": "", **options}
    )


@asynccontextmanager
async def reach_serve(config, *arguments, port=0):
    """Yields the server's process, with its `url`. Its log goes to a file beside the config."""
    log = config.with_suffix(".log")
    with log.open("ab") as output:
        start = output.tell()
        process = await asyncio.create_subprocess_exec(
            *REACH, "serve", "-c", config, "--port", str(port), *arguments, stderr=output
        )
    try:
        async with asyncio.timeout(60):
            while not (found := re.search(rb"serving at (\S+)", log.read_bytes()[start:])):
                assert process.returncode is None, log.read_text()
                await asyncio.sleep(0.02)
        process.url = found[1].decode()
        yield process
    finally:
        if process.returncode is None:
            process.terminate()
        await process.wait()
