"""Writes through a Reach that keeps being killed, to a back end that misbehaves, from callers that hang up.

Some writes are made by a script, each after a first write of its own. The tests run short versions.
For the long ones: python -m tests.support.faults 10000 [replicas]
"""

import asyncio
import json
import random
import sys
from collections import Counter, defaultdict
from contextlib import AsyncExitStack, suppress
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
from aiohttp import web

from tests.support.backing import Postgres, Redis
from tests.support.command import reach_serve
from tests.support.postgres import SECRET_KEY
from tests.support.serving import free_port, upstream

TIMEOUT = 1.0
SCRIPTS = 0.15
FAULTS = {
    "none": 80,
    "declines": 3,
    "resets": 3,
    "stalls": 1,
    "fails": 3,
    "commits, resets": 4,
    "commits, stalls": 1,
    "commits, fails": 5,
}


class Ledger:
    """The back end. It applies every request that it commits, unless that carries an idempotency key it has seen."""

    def __init__(self, seed):
        self.effects = Counter()
        self.leaving = {}
        """Timeouts of the callers that are to hang up while their write is being served."""
        self._keys = set()
        self._random = random.Random(seed)

    async def __call__(self, request):
        n, key = (await request.json())["n"], request.headers.get("Idempotency-Key")
        (fault,) = self._random.choices(list(FAULTS), list(FAULTS.values()))
        if (fault == "none" or fault.startswith("commits")) and (key is None or key not in self._keys):
            self._keys.add(key)
            self.effects[n] += 1
        if caller := self.leaving.pop(n, None):
            caller.reschedule(0)
            await asyncio.sleep(TIMEOUT / 2)
        await asyncio.sleep(TIMEOUT * 1.5 if fault.endswith("stalls") else self._random.random() * 0.02)
        if fault.endswith("resets") and request.transport:
            request.transport.abort()
        status = 500 if fault.endswith("fails") else 400 if fault == "declines" else 200
        return web.json_response({"n": n}, status=status)


def config(ledger_url, **sections):
    def tool(idempotency):
        return {
            "effect": "write",
            "idempotency": idempotency,
            "timeout": TIMEOUT,
            "retry": {"backoff": 0.01},
            "breaker": {"failure_rate": 1, "calls": 1000, "timeouts": 1000},
            "input": {"type": "object", "properties": {"n": {"type": "integer"}}},
            "http": {"method": "POST", "url": ledger_url},
        }

    return {
        "routing": {"model": "none"},
        "operator_key": "operator",
        "tools": {"plain": tool("none"), "keyed": tool("key")},
        "agents": {"a": {"key": "agent", "grants": [{"tools": ["*"]}]}},
        **sections,
    }


def script(tool, n):
    """Makes write n after another write, which the ledger knows as ~n."""
    return {"code": f"for n in ({~n}, {n}):\n    await call('{tool}', {{'n': n}})"}


class Callers:
    """Each write is repeated until it gets an answer, and sometimes after a failure too, as a model would."""

    def __init__(self, urls, ledger, writes, seed):
        self.answers = defaultdict(list)
        self.started = 0
        self.allowed = 0
        """How many may start so far, so that some are left for every kill."""
        self.hangups = 0
        self.scripts = 0
        self._urls, self._ledger, self._writes, self._seed = urls, ledger, writes, seed

    async def run(self, count=24):
        connector = aiohttp.TCPConnector(force_close=True)
        async with aiohttp.ClientSession(connector=connector, headers={"Authorization": "Bearer agent"}) as client:
            await asyncio.gather(*(self._caller(client) for _ in range(count)))

    async def _caller(self, client):
        while (n := self.started) < self._writes:
            if n >= self.allowed:
                await asyncio.sleep(0.005)
                continue
            self.started += 1
            await self._write(client, n, random.Random(f"{self._seed}/{n}"))

    async def _write(self, client, n, chance):
        body = {"tool": chance.choice(["plain", "keyed"]), "arguments": {"n": n}}
        path = "/v1/call"
        if chance.random() < SCRIPTS:
            body, path = script(body["tool"], n), "/v1/code"
            self.scripts += 1
        headers = {"Idempotency-Key": f"write-{n}"} if chance.random() < 0.5 else {}
        # With a key, a caller hangs up at any moment. Without one it does so before the answer is sent: after that,
        # nothing can tell its repeat from a new call.
        leaves = chance.random() < 0.1
        for _ in range(3000):
            try:
                async with asyncio.timeout(chance.random() * 0.03 if leaves and headers else None) as patience:
                    if leaves and not headers:
                        self._ledger.leaving[n] = patience
                    async with client.post(chance.choice(self._urls) + path, json=body, headers=headers) as response:
                        outcome = await response.json()
            except (aiohttp.ClientError, TimeoutError) as error:
                self.hangups += isinstance(error, TimeoutError)
                outcome = None
            leaves = False
            self._ledger.leaving.pop(n, None)
            if outcome is None:
                await asyncio.sleep(0.05)
                continue
            self.answers[n].append(outcome)
            if (outcome["error"] or {}).get("code") == "internal":
                await asyncio.sleep(0.2)
            # A script that ran in part says so, and a model that sent it again would be asking for that part again.
            if outcome["steps"] and outcome["steps"][0]["executed"] == "yes":
                return
            if outcome["status"] != "error" or chance.random() < 0.5:
                return
        raise AssertionError(f"write {n} never got an answer")


async def whole_audit(url):
    records, cursor = [], {}
    async with aiohttp.ClientSession(url, headers={"Authorization": "Bearer operator"}) as client:
        while True:
            page = await (await client.get("/v1/admin/audit", params={"limit": 1000, **cursor})).json()
            records += page["records"]
            if not page["next"]:
                return records
            cursor = {"cursor": page["next"]}


def violations(effects, answers, records):
    """Every broken promise, by the writes that show it."""
    recorded = {
        record["arguments"].get("n") for record in records if record["attempts"] or record["code"] == "outcome_unknown"
    }
    traces = {record["trace_id"] for record in records}

    def denies(outcome):
        return outcome["error"] and outcome["error"]["executed"] == "no" and outcome["error"]["code"] != "internal"

    def misreported(n, outcome):
        """Whether a script's steps say that a write ran which did not, or leave out one that did."""
        said = dict(zip((~n, n), (step["executed"] for step in outcome["steps"]), strict=False))
        return any(said.get(each, "no") == ("no" if effects[each] else "yes") for each in (~n, n))

    found = {
        "script's steps are wrong": [
            n
            for n, (*_, last) in answers.items()
            if last.get("steps") and not last["approval"] and misreported(n, last)
        ],
        "duplicate effect": [n for n, count in effects.items() if count > 1],
        "ok without an effect": [n for n in answers if answers[n][-1]["status"] == "ok" and not effects[n]],
        "executed: no with an effect": [
            n for n in answers if all(map(denies, answers[n])) and effects[n] + effects[~n]
        ],
        "effect without an audit row": [n for n, count in effects.items() if count and n not in recorded],
        "answer without an audit row": [
            n
            for n in answers
            if any(
                each["trace_id"] not in traces for each in answers[n] if (each["error"] or {}).get("code") != "internal"
            )
        ],
        "left running": [record["trace_id"] for record in records if record["status"] == "running"],
    }
    return {name: cases for name, cases in found.items() if cases}


class Replica:
    def __init__(self, file):
        self._file, self._port, self._running = file, free_port(), AsyncExitStack()
        self.url = f"http://127.0.0.1:{self._port}"
        self.stop = self._running.aclose

    async def start(self):
        self._process = await self._running.enter_async_context(reach_serve(self._file, port=self._port))

    async def crash(self):
        self._process.kill()
        await self._process.wait()
        await self.stop()
        await self.start()


async def run(folder, writes, kills, seed=1, replicas=False):
    """One process on SQLite, or two replicas which are killed in turn with PostgreSQL and Redis."""
    ledger = Ledger(seed)
    async with upstream(ledger) as ledger_url, AsyncExitStack() as stack:
        backing = [stack.enter_context(kind.running()) for kind in (Postgres, Redis) if replicas]
        sections = dict(zip(("store", "redis"), (server.url for server in backing), strict=False))
        sections |= {"secret_key": SECRET_KEY} if backing else {}
        files = [folder / f"reach{number}.yaml" for number in range(1 + replicas)]
        for file in files:
            file.write_text(json.dumps(config(ledger_url, **sections)))
        servers = [Replica(file) for file in files]
        for server in servers:
            stack.push_async_callback(server.stop)
        await asyncio.gather(*(server.start() for server in servers))
        callers = Callers([server.url for server in servers], ledger, writes, seed)
        calling = asyncio.create_task(callers.run())
        for kill, victim in enumerate(islice(cycle([*servers, *backing]), kills), 1):
            callers.allowed = writes * kill / kills
            while callers.started < writes * (kill - 0.7) / kills and not calling.done():
                await asyncio.sleep(0.005)
            await victim.crash()
        await calling
        await asyncio.gather(*(server.stop() for server in servers))
        await servers[0].start()
        records = await whole_audit(servers[0].url)
    ends = Counter(
        (outcomes[-1]["error"] or {}).get("code") or outcomes[-1]["status"] for outcomes in callers.answers.values()
    )
    summary = {
        "effects": ledger.effects.total(),
        "hang-ups": callers.hangups,
        "kills": kills,
        "scripts": callers.scripts,
        **ends,
    }
    return violations(ledger.effects, callers.answers, records), summary


if __name__ == "__main__":
    with TemporaryDirectory() as name, suppress(KeyboardInterrupt):
        broken, summary = asyncio.run(
            run(Path(name), writes=int(sys.argv[1]), kills=20, replicas="replicas" in sys.argv)
        )
        print(summary)
        sys.exit(f"broken: {broken}" if broken else 0)
