"""The concurrency stage: each back end has its own queue, so a slow one starves no other."""

from asyncio import Semaphore
from collections.abc import Hashable
from weakref import WeakValueDictionary

from agentreach.core.adapter import CONCURRENCY
from agentreach.core.call import Call, Proceed
from agentreach.core.outcome import Outcome
from agentreach.core.tool import Tool


class Concurrency:
    def __init__(self) -> None:
        self._queues: WeakValueDictionary[Hashable, Semaphore] = WeakValueDictionary()

    async def __call__(self, call: Call, proceed: Proceed) -> Outcome:
        slots = call.tool.derived(self._slots)
        await slots.acquire()
        try:
            return await proceed(call)
        finally:
            slots.release()

    def _slots(self, tool: Tool) -> Semaphore:
        own = tool.spec.concurrency
        key = (tool.name, own) if own else tool.adapter.backend or tool.adapter
        return self._queues.setdefault(key, Semaphore(own or CONCURRENCY))
