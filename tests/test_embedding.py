"""What an embedded Reach leaves alone in its host's process."""

import subprocess
import sys

HOST = """
import asyncio, gc, sys
from agentreach import Reach
from agentreach.util.interpreter import own_process

changes = set()
for module, name in [(sys, "setswitchinterval"), (gc, "disable"), (gc, "freeze"), (gc, "set_threshold")]:
    setattr(module, name, lambda *_, name=name: changes.add(name))

async def main():
    tools = {"rows": {"effect": "read", "mock": {"data": [{"n": n} for n in range(5000)]}}}
    async with Reach(store="memory", routing={"model": "none"}, tools=tools) as reach:
        for _ in range(2):
            assert (await (await reach.session()).call("rows")).handle
            print(sorted(changes))
            own_process()

asyncio.run(main())
"""


def test_the_interpreter_is_tuned_only_in_a_process_that_exists_to_serve():
    done = subprocess.run([sys.executable, "-c", HOST], capture_output=True, text=True)
    assert done.stdout.splitlines() == ["[]", "['disable', 'setswitchinterval']"], done.stderr
