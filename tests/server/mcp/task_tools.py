"""The tools that the conformance suite's task scenarios look for, as a `python` source."""

import asyncio

from agentreach import CallError, Work, tool

AT_ONCE = {"wait": 0}
CONFIRM = {"type": "boolean"}


@tool(effect="read")
async def greet(name: str):
    """Greets."""
    return f"Hello, {name}!"


@tool(effect="read", task={"wait": 0.2}, timeout=120)
async def slow_compute(seconds: float, label: str = ""):
    """Sleeps."""
    await asyncio.sleep(seconds)
    return f"Done: {label}"


@tool(effect="read", task={**AT_ONCE, "required": True})
async def failing_job():
    """Fails as a tool does."""
    raise ValueError("no such report")


@tool(effect="read", task=AT_ONCE)
async def protocol_error_job():
    """Fails as Reach would."""
    raise CallError("internal", "Something broke.")


@tool(effect="read", task=AT_ONCE)
async def confirm_delete(filename: str, work: Work):
    """Asks once."""
    return await work.ask(f"Delete {filename}?", confirm=CONFIRM)


@tool(effect="read", task=AT_ONCE)
async def multi_input(work: Work):
    """Asks two questions at once."""
    return await asyncio.gather(work.ask("Name?", name={"type": "string"}), work.ask("Sure?", confirm=CONFIRM))


@tool(effect="read", task={"wait": 0.5, "required": True})
async def test_tool_with_task(work: Work):
    """Asks before it becomes a task."""
    answer = await work.ask("Name?", name={"type": "string"})
    await asyncio.sleep(1.5)
    return f"Hello, {answer['name']}!"
