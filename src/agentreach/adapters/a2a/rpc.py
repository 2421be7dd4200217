"""JSON-RPC to one agent, with each failure classed by how far the request got."""

from dataclasses import dataclass
from typing import TypeVar

import msgspec

from agentreach.adapters.a2a.wire import Response
from agentreach.adapters.credentials.request import Request
from agentreach.adapters.http import Link
from agentreach.core import bulk, codec
from agentreach.core.call import Call
from agentreach.core.codec import JsonObject
from agentreach.core.errors import Declined, Interrupted

T = TypeVar("T")

HEADERS = {"a2a-version": "1.0", "accept": "application/json"}

# Every code that JSON-RPC and A2A define, but for an internal error and an agent's invalid answer.
_REFUSALS = {-32700, -32600, -32601, -32602, -32001, -32002, -32003, -32004, -32005, -32007, -32008, -32009}


@dataclass(frozen=True)
class Rpc:
    link: Link
    url: str
    tenant: str

    async def request(self, call: Call, method: str, params: JsonObject, kind: type[T]) -> T:
        params = {**params, "tenant": self.tenant} if self.tenant else params
        body = codec.encode({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        headers = {**HEADERS, "content-type": "application/json"}
        reply = await self.link.send(Request("POST", self.url, headers, body), call)
        reply.raise_for_status()
        try:
            response = msgspec.convert(bulk.decode(reply.body), Response)
            if (fault := response.error) is None:
                return msgspec.convert(response.result, kind)
        except (ValueError, RecursionError) as error:
            raise Interrupted(f"{self.link.origin} did not answer in A2A 1.0: {error}.") from None
        failure = Declined if fault.code in _REFUSALS else Interrupted
        raise failure(f"The agent answered with error {fault.code}: {reply.excerpt(fault.message)}")
