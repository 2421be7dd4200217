"""What checking arguments and searching for secrets add to a clean call, and how long a huge result stalls the loop.

python -m benchmarks.guards
"""

import asyncio
import secrets
import time
import timeit

import jsonschema_rs

from agentreach import Outcome, Reach
from agentreach.core import codec
from agentreach.core.call import Call
from agentreach.redaction.stage import Redaction
from benchmarks.common import ORDER

SCHEMA = {"type": "object", "properties": {"order_id": {"type": "string"}, "limit": {"type": "integer"}}}
ARGUMENTS = {"order_id": "A1001", "limit": 5}
SECRETS = [secrets.token_urlsafe(24) for _ in range(300)]


def microseconds(work):
    return min(timeit.repeat(work, number=1000, repeat=30)) * 1000


def compare(what, ours, baseline, theirs):
    ours, theirs = microseconds(ours), microseconds(theirs)
    print(f"{what}: {ours:.2f} µs, {ours / theirs:.2f} times {baseline} ({theirs:.2f} µs)")


async def longest_stall(work):
    task, longest = asyncio.create_task(work), 0
    while not task.done():
        began = time.perf_counter()
        await asyncio.sleep(0.001)
        longest = max(longest, time.perf_counter() - began)
    await task
    return longest


async def main():
    async with Reach(
        store="memory",
        routing={"model": "none"},
        credentials={f"c{index}": {"bearer": secret} for index, secret in enumerate(SECRETS)},
        tools={"order": {"effect": "read", "input": SCHEMA, "mock": {}}},
    ) as reach:
        call = Call((await reach.session()).caller, "order", ARGUMENTS, resolved=True)
        call.tool = reach.engine.registry.named("order")
        is_valid = jsonschema_rs.validator_for(SCHEMA).is_valid
        compare(
            "valid arguments", lambda: reach.engine.arguments(call), "the bare validator", lambda: is_valid(ARGUMENTS)
        )

        payload, wanted = codec.encode(ORDER), [secret.encode() for secret in SECRETS]
        compare(
            f"{len(SECRETS)} secrets in {len(payload)} bytes",
            lambda: reach.engine.secrets.found_in(payload),
            "one search for each",
            lambda: any(secret in payload for secret in wanted),
        )

        redaction = Redaction(reach.engine.config.settings, reach.engine.secrets, reach.engine.registry)
        outcome = Outcome(data=[ORDER] * (50_000_000 // len(payload)) + [SECRETS[0]])
        began = time.perf_counter()
        outcome.payload()
        encoding = time.perf_counter() - began
        stall = await longest_stall(redaction(call, lambda _: asyncio.sleep(0, outcome)))
        assert outcome.data[-1] == "[redacted]"
        print(f"50 MB with a secret: longest stall {stall * 1000:.0f} ms, {stall / encoding:.2f} times one encoding")


if __name__ == "__main__":
    asyncio.run(main())
