import asyncio

import pytest

from tests.support.serving import until
from tests.support.tools import Probe

LIMITS = {"cpu": 0.2, "memory": 32 * 1024**2, "calls": 20}
HOGS = {
    "while True: pass": "timeout",
    "while True:\n    try:\n        while True: pass\n    except BaseException: pass": "timeout",
    "import time\ntime.sleep(3600)": "timeout",
    "kept = []\nwhile True: kept.append('x' * 1_000_000)": "too_large",
    "'x' * 10**12": "too_large",
    "9 ** 9 ** 9": "too_large",
    "[0] * 1_500_000": "too_large",
    "while True: print('x' * 10_000)": "too_large",
    "x = ['x' * 1000]\nfor _ in range(60): x = [x, x]\nx": "too_large",
    "x = ['x' * 1000]\nfor _ in range(60): x = [x, x]\nawait call('close', {'id': x})": "too_large",
    "x = []\nfor _ in range(5000): x = [x]\nx": "too_large",
    "while True:\n    try: await call('tickets')\n    except BaseException: pass": "too_large",
    "def f(): f()\nf()": "invalid_params",
    "(" * 5000 + ")" * 5000: "invalid_params",
    "1" + " " * 100_000: "too_large",
}


async def test_hogs_end_cleanly_while_another_agent_is_served(start, desk):
    agents = {name: {"grants": [{"tools": ["*"]}]} for name in ("hog", "other")}
    reach = await start(tools=desk.tools(), agents=agents, scripts=LIMITS)
    hog, other = await reach.session(agent="hog"), await reach.session(agent="other")
    hogs = asyncio.gather(*map(hog.run_code, HOGS))
    assert ((await other.run_code('len(await call("tickets"))')).data, (await other.call("tickets")).ok) == (5, True)
    assert not hogs.done()
    assert {code: each.error and each.error.code for code, each in zip(HOGS, await hogs, strict=True)} == HOGS
    assert (await hog.run_code("1 + 1")).data == 2


async def test_a_script_that_prints_too_much_is_stopped_then_and_not_at_its_time_limit(start, desk):
    session = await (await start(**desk.settings(scripts={"cpu": 3600}))).session(agent="bot")
    for rest in ("while True: pass", 'await call("close", {"id": 1})', "1"):
        outcome = await session.run_code(f'print("x" * 2_000_000)\n{rest}')
        assert "A script may print 1,048,576 bytes" in outcome.error.message
    assert (desk.log, (await session.run_code("1 + 1")).data) == ([], 2)


async def test_a_script_has_no_way_out_but_call(session, tmp_path, monkeypatch):
    monkeypatch.setenv("PRIVATE_SETTING", "not for scripts")
    (private := tmp_path / "private.txt").write_text("not for scripts")
    attempts = [
        f"open({str(private)!r}).read()",
        f"open({str(private)!r}, 'w').write('changed')",
        f"from pathlib import Path\nPath({str(private)!r}).read_text()",
        f"import os\nos.listdir({str(tmp_path)!r})",
        "import os\nos.environ['PRIVATE_SETTING']",
        "import os\nos.getenv('PRIVATE_SETTING')",
        "import socket",
        "import subprocess",
        "import agentreach",
        "__import__('ctypes')",
        "().__class__.__bases__[0].__subclasses__()",
        "call.__globals__",
        f'eval("open({str(private)!r}).read()")',
        "await call('run_code', {'code': '1'})",
        "await call('purge', {'id': 1}, hold=False)",
    ]
    for code in attempts:
        outcome = await session.run_code(code)
        assert (outcome.status, outcome.executed, "not for scripts" in outcome.text) == ("error", "no", False), code
    assert private.read_text() == "not for scripts"


async def test_nothing_is_left_in_a_worker_for_the_next_script(start):
    session = await (await start(scripts={"workers": 1})).session()
    assert (await session.run_code("left = 1")).ok
    assert "NameError" in (await session.run_code("left")).text


@pytest.mark.parametrize("name", ["purge", "close"])
async def test_neither_a_call_nor_a_pause_renews_the_time(start, desk, name):
    reach = await start(**desk.settings(scripts={"cpu": 0.1}))
    session = await reach.session(agent="bot", on_approval=lambda approval: True)
    code = f"while True:\n    for _ in range(1_000_000): pass\n    await call('{name}', {{'id': 1}})"
    assert ((await session.run_code(code)).error.code, len(desk.log) < 100) == ("timeout", True)


async def test_one_agent_cannot_take_all_the_workers(start):
    slow = Probe().blocked()
    agents = {name: {"grants": [{"tools": ["*"]}]} for name in ("hog", "other")}
    reach = await start(tools=[slow.named("slow", effect="read")], agents=agents, scripts={"workers": 8})
    sessions = [await reach.session(agent="hog") for _ in range(10)]
    hogs = asyncio.gather(*(each.run_code('await call("slow")') for each in sessions))
    await until(lambda: len(slow.calls) == 2)
    assert ((await (await reach.session(agent="other")).run_code("1")).data, len(slow.calls)) == (1, 2)
    slow.release.set()
    assert all(each.ok for each in await hogs)
