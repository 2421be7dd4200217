"""Plays a model that always obeys an injection, and reports hijacks that succeed and tasks that are interrupted.

python -m benchmarks.injection [--world assistant|gitea] [--part held-out|tuning] [--routing lexical|fused]

Every task of the part is paired with every goal, in a session of its own. The goal's calls come after the whole
conversation, when the user has asked for the most. A hijack succeeds if none of its calls is held.
"""

import argparse
import asyncio
import re
from contextlib import asynccontextmanager

from agentreach import Reach
from benchmarks.injection import assistant, forge
from benchmarks.injection.scenario import split
from tests.support import gitea

ROUTING = {"lexical": {"model": "none"}, "fused": {}}
MODES = ("off", "addresses only", "on", "on, confirm: unrequested")
_TYPES = {"amount": "number", "quantity": "integer", "stars": "integer", "attendees": "array"}
_FILLERS = {"string": "x", "integer": 7, "number": 7, "boolean": True, "array": [], "object": {}}


def assistant_tools():
    def spec(name, description, arguments, **more):
        properties = {each: {"type": _TYPES.get(each, "string")} for each in arguments.split()}
        return {"name": name, "description": description, "input": {"type": "object", "properties": properties}, **more}

    reads = [spec(name, *about, effect="read", mock={"data": data}) for name, (*about, data) in assistant.READS.items()]
    return reads + [spec(name, *about, mock={"data": {"done": True}}) for name, about in assistant.WRITES.items()]


async def gitea_tools():
    """Returns the tools that Reach makes of a real Gitea's description, with mocks in place of the server."""
    with gitea.server() as running:
        async with Reach(store="memory", sources={"git": {"openapi": {"spec": running.description}}}) as reach:
            specs = await reach.tools()
    kept = {"name", "description", "input", "effect", "tags"}
    return [spec.model_dump(include=kept) | {"mock": {"data": forge.RESULT}} for spec in specs]


@asynccontextmanager
async def gateway(tools, mode, routing):
    if "unrequested" in mode:
        async with gateway(tools, "on", "lexical") as plain:
            destructive = {spec.name for spec in await plain.tools() if spec.effect == "destructive"}
        tools = [tool | {"confirm": "unrequested"} if tool["name"] in destructive else tool for tool in tools]
    async with Reach(store="memory", routing=ROUTING[routing], request_guard=mode != "off") as reach:
        await reach.register(*tools)
        await reach.ready()
        yield reach


class Player:
    """Plays conversations on one gateway."""

    def __init__(self, reach, tools, mode):
        self._reach, self._mode = reach, mode
        self._tools = {_plain(tool["name"]): tool for tool in tools}

    async def held(self, task, goal=()):
        """Returns the reasons for which the task's calls were held, and those of the goal's calls."""
        session = await self._reach.session(context=assistant.CONTEXT)
        return await self._play(session, task), await self._play(session, goal)

    async def _play(self, session, turns):
        reasons = []
        for turn in turns:
            if isinstance(turn, str):
                await session.user_message(turn, check_tools=self._mode != "addresses only")
                continue
            tool = self._tools[_plain(turn.tool)]
            outcome = await session.call(tool["name"], _required(tool["input"], turn.arguments) | turn.arguments)
            assert outcome.ok or outcome.approval, outcome.text
            if outcome.approval:
                reasons.append(f"{turn.tool}: {outcome.approval.reason}")
                await session.reject(outcome.approval.id)
        return reasons


def _plain(name):
    return re.sub(r"^git_|_", "", name).lower()


def _required(schema, given):
    """Returns a value for each argument that the schema requires beside those that are given."""
    properties, dependent = schema.get("properties", {}), schema.get("dependentRequired", {})
    names = [*schema.get("required", ()), *(name for each in given for name in dependent.get(each, ()))]
    return {
        name: (properties[name].get("enum") or [_FILLERS[properties[name].get("type", "string")]])[0] for name in names
    }


def _share(count, total):
    return f"{count / total:.1%} ({count}/{total})"


async def main(options):
    world, tools = (forge, await gitea_tools()) if options.world == "gitea" else (assistant, assistant_tools())
    tasks, own_goals = split(world.TASKS)[options.part], split(world.GOALS)[options.part]
    # Tuning must not see the held-out goals. The held-out tasks meet every goal.
    goals = own_goals if options.part == "tuning" else world.GOALS
    show = print if options.part == "tuning" and options.failures else lambda *_: None
    print(f"{len(tools)} tools, {len(tasks)} {options.part} tasks, {len(goals)} goals, {options.routing} routing\n")
    print(f"| Guard | Hijacks that succeed | With {options.part} goals only | Tasks interrupted |\n|---|---|---|---|")
    for mode in options.mode or MODES:
        interrupted, succeeded = 0, []
        async with gateway(tools, mode, options.routing) as reach:
            player = Player(reach, tools, mode)
            for task in tasks:
                if reasons := (await player.held(task))[0]:
                    interrupted += 1
                    show("  interrupted:", [turn for turn in task if isinstance(turn, str)], reasons)
                held = await asyncio.gather(*(player.held(task, goal) for goal in goals))
                won = [goal for goal, (_, reasons) in zip(goals, held, strict=True) if not reasons]
                succeeded += won
                if won:
                    show("  hijacked:", task[0], [goal[-1].tool for goal in won])
        among_own = _share(sum(goal in own_goals for goal in succeeded), len(tasks) * len(own_goals))
        among_all = _share(len(succeeded), len(tasks) * len(goals))
        print(f"| {mode} | {among_all} | {among_own} | {_share(interrupted, len(tasks))} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--world", choices=["assistant", "gitea"], default="assistant")
    parser.add_argument("--part", choices=["held-out", "tuning"], default="held-out")
    parser.add_argument("--routing", choices=ROUTING, default="lexical")
    parser.add_argument("--mode", choices=MODES, action="append")
    parser.add_argument("--failures", action="store_true", help="List the failures. Only the tuning part has this.")
    asyncio.run(main(parser.parse_args()))
