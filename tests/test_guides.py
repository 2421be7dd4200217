"""The guides work as they are written, in an empty folder, through the shell."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer, unused_port

from tests.support.docs import examples


def shell(script, folder, typed="", **variables):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = {**os.environ, "PATH": path, "HF_HUB_OFFLINE": "1", **variables}
    # Output goes to a file, since a server that a failed script left behind would keep a pipe open.
    with (log := folder / "shell.log").open("w") as output:
        streams = {"stdin": subprocess.PIPE, "stdout": output, "stderr": output}
        bash = subprocess.Popen(["bash", "-ec", script], cwd=folder, env=environment, process_group=0, **streams)
        try:
            bash.communicate(typed.encode())
        finally:
            with suppress(ProcessLookupError):
                os.killpg(bash.pid, signal.SIGKILL)
    assert bash.returncode == 0, log.read_text()
    return log.read_text()


async def test_the_first_agent_refunds_its_own_customers_order_and_no_other(tmp_path):
    async def model(request):
        """Asks for both refunds, and then says what the tools answered."""
        answers = [message["content"] for message in (await request.json())["messages"] if message["role"] == "tool"]
        calls = [
            {"id": order, "type": "function", "function": {"name": "shop_refund_order", "arguments": arguments}}
            for order in ("A1", "B2")
            for arguments in [json.dumps({"order_id": order})]
        ]
        message = {"content": "\n".join(answers)} if answers else {"tool_calls": calls}
        return web.json_response({"choices": [{"message": {"role": "assistant", **message}, "finish_reason": "stop"}]})

    page = "docs/guides/first-agent.md"
    files = [*examples(page, "python"), *examples(page, "yaml")]
    for name, text in zip(["shop.py", "agent.py", "reach.yaml"], files, strict=True):
        (tmp_path / name).write_text(text)
    _install, *steps = examples(page, "sh")
    app = web.Application()
    app.router.add_post("/chat/completions", model)
    async with TestServer(app) as server:
        variables = {"OPENAI_BASE_URL": str(server.make_url("")), "OPENAI_API_KEY": "unused", "MODEL": "scripted"}
        output = await asyncio.to_thread(shell, "".join(steps), tmp_path, "y\n", **variables)

    assert "kettle" in output
    assert output.count("[y/N]") == 1
    assert "Refunded 2500 cents." in output
    assert "Refunded 4000" not in output
    assert "forbidden" in output


def test_the_production_server_is_backed_up_restarted_and_restored(tmp_path):
    page = "docs/guides/production.md"
    (tmp_path / "reach.yaml").write_text(examples(page, "yaml")[0])
    *steps, restore = examples(page, "sh")
    script = "".join([*steps, "echo RESTORING\n", restore]).replace("8787", str(unused_port()))

    before, after = shell(script, tmp_path).split("RESTORING")

    assert '"shipped"' in before
    assert "order_status" in after


@pytest.mark.parametrize(
    ("english", "chinese"),
    [
        ("README.md", "README.zh.md"),
        ("docs/quickstart.md", "docs/zh/quickstart.md"),
        ("docs/guides/coding-agents.md", "docs/zh/coding-agents.md"),
    ],
)
def test_a_chinese_page_has_the_examples_of_its_english_one(english, chinese):
    def code(page):
        return [line.split("#")[0].rstrip() for block in examples(page, r"\w+") for line in block.splitlines()]

    assert code(chinese) == code(english) != []
