"""Plans and tasks in a server that is really killed."""

import asyncio
import json

import aiohttp
from aiohttp import web

from tests.support.command import reach, reach_serve
from tests.support.serving import until, upstream

AGENT = {"Authorization": "Bearer agent"}
STEPS = [
    {"id": "r", "tool": "report"},
    {"id": "m", "tool": "send_mail", "arguments": {"file": {"$from": "r.path"}}},
    {"id": "a", "tool": "archive", "after": ["m"]},
]


async def test_a_command_resumes_the_plan_of_a_killed_server_whose_task_ends_in_doubt(tmp_path):
    sent, killed = [], asyncio.Event()

    async def back_end(request):
        sent.append(request.path)
        if request.path == "/export":
            await killed.wait()
        return web.json_response({"path": "r.html"})

    async with upstream(back_end) as url:
        names = ("report", "send_mail", "archive", "export")
        tools = {name: {"http": {"method": "POST", "url": f"{url}/{name}"}} for name in names}
        tools["send_mail"]["input"] = {"type": "object", "properties": {"file": {"type": "string"}}}
        tools["export"]["task"] = {"wait": 0}
        agents = {"a": {"key": "agent", "grants": [{"tools": ["*"]}]}}
        (file := tmp_path / "reach.yaml").write_text(
            json.dumps({"routing": {"model": "none"}, "tools": tools, "agents": agents})
        )
        async with reach_serve(file) as server, aiohttp.ClientSession(server.url, headers=AGENT) as client:
            held = (await (await client.post("/v1/run", json={"steps": STEPS})).json())["approval"]["id"]
            task = (await (await client.post("/v1/call", json={"tool": "export"})).json())["task"]["id"]
            await until(lambda: "/export" in sent)
            server.kill()
            await server.wait()
        killed.set()
        command = await asyncio.to_thread(reach, "approvals", "approve", held, "-c", file, "--json")
        assert command.returncode == 0, command.stderr
        async with reach_serve(file) as server, aiohttp.ClientSession(server.url, headers=AGENT) as client:
            plan, lost = [await (await client.get(f"/v1/tasks/{id}")).json() for id in (held, task)]
    assert list(plan["data"]) == list(json.loads(command.stdout)["data"]) == ["r", "m", "a"]
    assert lost["error"]["code"] == "outcome_unknown"
    assert sent == ["/report", "/export", "/send_mail", "/archive"]
