"""The time that a plan adds to each step, over making the same calls one by one."""

import asyncio
import statistics
import tempfile
import time
from pathlib import Path

from agentreach import Reach

ROUNDS = 100
INPUT = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


async def measure(session, tool, count):
    """Median seconds for each step: of plain calls, and of a plan in which each step takes the last one's result."""
    values = [1, *({"$from": f"s{index}.n"} for index in range(count - 1))]
    steps = [{"id": f"s{index}", "tool": tool, "arguments": {"n": value}} for index, value in enumerate(values)]
    plain, planned = [], []
    for _ in range(ROUNDS):
        began = time.perf_counter()
        outcomes = [await session.call(tool, {"n": 1}) for _ in steps]
        between = time.perf_counter()
        outcomes.append(await session.run(steps))
        planned.append(time.perf_counter() - between)
        plain.append(between - began)
        if failed := [outcome for outcome in outcomes if not outcome.ok]:
            raise SystemExit(failed[0].text)
    return statistics.median(plain) / count, statistics.median(planned) / count


async def main(folder):
    tools = {effect: {"effect": effect, "input": INPUT, "mock": {"data": {"n": 1}}} for effect in ("read", "write")}
    async with Reach(store=str(folder / "reach.db"), routing={"model": "none"}, tools=tools) as reach:
        session = await reach.session()
        print("effect  steps  call ms  step ms  added ms  ratio")
        for tool, count in (("read", 3), ("read", 10), ("read", 50), ("write", 3), ("write", 10)):
            plain, planned = (1000 * seconds for seconds in await measure(session, tool, count))
            print(f"{tool:6}  {count:5}  {plain:7.3f}  {planned:7.3f}  {planned - plain:8.3f}  {planned / plain:5.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(main(Path(temporary)))
