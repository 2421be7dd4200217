"""Debian's Firefox, driven by WebDriver BiDi. Playwright needs commands that only its own build of Firefox has."""

import itertools
import json
from contextlib import asynccontextmanager

import aiohttp

from tests.support.daemons import daemon
from tests.support.programs import program
from tests.support.serving import free_port, until

_WAIT_SECONDS = 60
_FIND = """(selector, text) => [...document.querySelectorAll(selector)]
    .find((each) => each.checkVisibility() && (!text || each.textContent === text))"""
_TAKES_CLICKS = f"""(selector, text) => {{
    const element = ({_FIND})(selector, text);
    element.scrollIntoView({{ block: "center" }});
    const {{ x, y, width, height }} = element.getBoundingClientRect();
    return element.contains(document.elementFromPoint(x + width / 2, y + height / 2));
}}"""


class Tab:
    """A browser tab. Clicks and keys are real input, and each method waits for the element that it needs."""

    def __init__(self, socket):
        self.context = None
        self.faults = []
        self._socket, self._ids = socket, itertools.count()

    async def send(self, method, **params):
        await self._socket.send_json({"id": (id := next(self._ids)), "method": method, "params": params})
        while (message := await self._socket.receive_json(timeout=_WAIT_SECONDS)).get("id") != id:
            if message["params"].get("level") == "error":
                self.faults.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    async def run(self, function, *texts):
        """Calls a JavaScript function in the page, and returns its result as BiDi describes a value."""
        answer = await self.send(
            "script.callFunction",
            functionDeclaration=function,
            arguments=[{"type": "string", "value": text} for text in texts],
            target={"context": self.context},
            awaitPromise=True,
        )
        assert answer["type"] == "success", answer
        return answer["result"]

    async def text(self):
        return (await self.run("() => document.body.innerText"))["value"]

    async def shows(self, text):
        async def is_shown():
            return text in await self.text()

        await self._until(is_shown)

    async def find(self, selector, text=""):
        async def found():
            return (await self.run(_FIND, selector, text)).get("sharedId")

        return await self._until(found)

    async def click(self, selector, text=""):
        origin = {"type": "element", "element": {"sharedId": await self.find(selector, text)}}

        async def takes_clicks():
            return (await self.run(_TAKES_CLICKS, selector, text))["value"]

        await self._until(takes_clicks)
        move = {"type": "pointerMove", "x": 0, "y": 0, "origin": origin}
        await self._perform("pointer", [move, *({"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp"))])

    async def enter(self, **values):
        for name, value in values.items():
            await self.click(f"[name={name}]")
            await self._perform("key", [{"type": kind, "value": key} for key in value for kind in ("keyDown", "keyUp")])

    async def _perform(self, device, actions):
        source = {"type": device, "id": device, "actions": actions}
        await self.send("input.performActions", context=self.context, actions=[source])
        # This resets the count of clicks, so that two quick clicks never make a double click.
        await self.send("input.releaseActions", context=self.context)

    async def _until(self, condition):
        try:
            return await until(condition, _WAIT_SECONDS)
        except TimeoutError:
            raise AssertionError(f"The page still shows: {await self.text()}") from None


@asynccontextmanager
async def firefox_tab(url, profile):
    """A tab at `url`, which may have any certificate. Leaving the block fails if a script raised."""
    # Firefox calls its maker's services as it starts. Only loopback bypasses a proxy, so those calls end at `url`.
    proxy = {"type": 1, "failover_direct": False, "allow_bypass": False}
    for scheme in ("http", "ssl"):
        proxy |= {scheme: "127.0.0.1", f"{scheme}_port": int(url.rpartition(":")[2])}
    profile.mkdir()
    lines = (f'user_pref("network.proxy.{name}", {json.dumps(value)});\n' for name, value in proxy.items())
    (profile / "user.js").write_text("".join(lines))
    path, port = program("firefox-esr", "apt-get install firefox-esr"), free_port()
    argv = [path, "--headless", "--no-remote", "--profile", profile, f"--remote-debugging-port={port}"]
    with daemon(argv, profile / "firefox.log", "WebDriver BiDi listening"):
        async with aiohttp.ClientSession() as client, client.ws_connect(f"ws://127.0.0.1:{port}/session") as socket:
            tab = Tab(socket)
            await tab.send("session.new", capabilities={"alwaysMatch": {"acceptInsecureCerts": True}})
            tab.context = (await tab.send("browsingContext.create", type="tab"))["context"]
            await tab.send("session.subscribe", events=["log.entryAdded"], contexts=[tab.context])
            await tab.send("browsingContext.navigate", context=tab.context, url=url, wait="complete")
            yield tab
    assert not tab.faults, tab.faults
