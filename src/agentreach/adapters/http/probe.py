"""One request of a health probe."""

from agentreach.adapters.credentials.request import Request
from agentreach.adapters.http.client import client_for
from agentreach.core.adapter import Environment
from agentreach.core.lifecycle import Probe


async def status_of(probe: Probe, environment: Environment) -> int:
    """It carries no credential and follows no redirect."""
    reply = await client_for(environment, probe.url).send(Request("GET", probe.url), probe.timeout)
    return reply.status
