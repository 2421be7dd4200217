"""A source's state, log and restart over the admin API, and subscriptions over HTTP."""

import asyncio
import sys

from tests.server.mcp.support import event, legacy, open_session, send
from tests.support.node import npm_program


async def test_an_admin_sees_why_a_source_failed_and_restarts_it(serve, http):
    broken = {"mcp": {"command": [sys.executable, "-c", "exit('no database')"]}}
    _, url = await serve(sources={"up": broken}, operators={"root": {"key": "root-key", "roles": ["admin"]}})

    async def ask(method, path="", key="root-key"):
        headers = {"Authorization": f"Bearer {key}"}
        async with http.request(method, f"{url}/v1/admin/sources{path}", headers=headers) as response:
            return response.status, await response.json()

    [source] = (await ask("GET"))[1]["sources"]
    assert source["state"] == "failed"
    assert "status 1" in source["reason"]
    assert "no database" in (await ask("GET", "/up/logs"))[1]["log"]
    assert (await ask("GET", "/up/logs", key="bot-key"))[0] == 403
    assert (await ask("POST", "/up/restart"))[0] == 200
    assert (await ask("POST", "/down/restart"))[0] == 404


async def test_a_legacy_subscriber_gets_updates_on_its_stream_and_needs_a_grant_to_read(serve, http):
    everything = {"mcp": {"command": list(map(str, npm_program("server-everything", "stdio")))}}
    grants = {"bot": "*", "other": "all_echo"}
    agents = {name: {"key": f"{name}-key", "grants": [{"tools": [tools]}]} for name, tools in grants.items()}
    _, url = await serve(sources={"all": everything}, agents=agents)
    session = await open_session(http, url)
    uri = (await send(http, url, legacy("resources/list"), session))[1]["result"]["resources"][0]["uri"]
    subscribe = legacy("resources/subscribe", {"uri": uri})
    assert "error" in (await send(http, url, subscribe, key="other-key"))[1]
    assert (await send(http, url, subscribe, session))[1]["result"] == {}
    headers = {**session, "Authorization": "Bearer bot-key", "Accept": "text/event-stream"}
    async with asyncio.timeout(20), http.get(f"{url}/mcp", headers=headers) as stream:
        await send(http, url, legacy("tools/call", {"name": "all_toggle-subscriber-updates"}), session)
        while (message := await event(stream))["method"] != "notifications/resources/updated":
            pass
    assert message["params"] == {"uri": uri}
