"""Scripts in a server that is really killed."""

import asyncio
import json

import aiohttp
from aiohttp import web

from tests.support.command import reach, reach_serve
from tests.support.serving import until, upstream
from tests.support.tools import takes

AGENT = {"Authorization": "Bearer agent"}
HELD = {"code": 'await asyncio.gather(*[call("send_mail", {"to": to}) for to in ("ann", "bob")])\n"sent"'}
CUT_SHORT = {"code": 'for tool in ("save", "export", "save"):\n    await call(tool)', "idempotency_key": "k"}


async def test_a_command_resumes_a_paused_script_and_a_repeat_says_what_ran_before_the_crash(tmp_path):
    sent, killed = [], asyncio.Event()

    async def back_end(request):
        sent.append(request.path)
        if request.path == "/export":
            await killed.wait()
        return web.json_response({})

    async with upstream(back_end) as url:
        tools = {name: {"http": {"method": "POST", "url": f"{url}/{name}"}} for name in ("save", "send_mail", "export")}
        tools["send_mail"] |= {"input": takes(to="string"), "confirm": True}
        agents = {"a": {"key": "agent", "grants": [{"tools": ["*"]}]}}
        config = {"routing": {"model": "none"}, "tools": tools, "agents": agents}
        (file := tmp_path / "reach.yaml").write_text(json.dumps(config))
        async with reach_serve(file) as server, aiohttp.ClientSession(server.url, headers=AGENT) as client:
            held = (await (await client.post("/v1/code", json=HELD)).json())["approval"]["id"]
            lost = asyncio.ensure_future(client.post("/v1/code", json=CUT_SHORT))
            await until(lambda: "/export" in sent)
            server.kill()
            await asyncio.gather(server.wait(), lost, return_exceptions=True)
        killed.set()
        listed = await asyncio.to_thread(reach, "approvals", "-c", file)
        approved = await asyncio.to_thread(reach, "approvals", "approve", held, "-c", file, "--json")
        async with reach_serve(file) as server, aiohttp.ClientSession(server.url, headers=AGENT) as client:
            repeat = await (await client.post("/v1/code", json=CUT_SHORT)).json()
    assert ('{"to":"ann"}' in listed.stdout, '{"to":"bob"}' in listed.stdout) == (True, True)
    assert (approved.returncode, json.loads(approved.stdout)["data"]) == (0, "sent")
    assert (repeat["error"]["code"], [step["executed"] for step in repeat["steps"]]) == (
        "outcome_unknown",
        ["yes", "unknown"],
    )
    assert "Ran: step1 save. May have run: step2 export." in repeat["text"]
    assert sent == ["/save", "/export", "/send_mail", "/send_mail"]
