"""An agent served by the official A2A SDK."""

import asyncio
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, field

import uvicorn
from a2a.helpers.proto_helpers import new_task_from_user_message, new_text_part
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCard, AgentInterface, AgentSkill
from starlette.applications import Starlette

from tests.support.relay import Relay
from tests.support.serving import listener, until


class Updater(TaskUpdater):
    def say(self, text):
        return self.new_agent_message([new_text_part(text)])


@dataclass
class Agent(AgentExecutor):
    """Each skill is `async def (context, task)`. One that is `async def (context)` answers with a message."""

    skills: dict
    endpoint: str | None = None
    """What the card says, if not the truth."""
    url: str = ""
    relay: Relay | None = None
    started: int = 0
    cancelled: int = 0
    headers: list = field(default_factory=list)

    async def execute(self, context, event_queue):
        earlier = context.current_task
        skill = self.skills[(earlier.history[0] if earlier else context.message).metadata["skillId"]]
        if skill.__code__.co_argcount == 1:
            return await event_queue.enqueue_event(await skill(context))
        if not earlier:
            self.started += 1
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
        return await skill(context, Updater(event_queue, context.task_id, context.context_id))

    async def cancel(self, context, event_queue):
        self.cancelled += 1
        await Updater(event_queue, context.task_id, context.context_id).cancel()

    @asynccontextmanager
    async def serving(self):
        sock = listener()
        self.relay = await Relay(sock.getsockname()[1]).start()
        self.url = f"http://127.0.0.1:{self.relay.port}"
        card = AgentCard(
            name="Depot",
            description="Moves parcels",
            version="1",
            capabilities={"streaming": False},
            default_input_modes=["text/plain"],
            default_output_modes=["text/plain"],
            supported_interfaces=[
                AgentInterface(
                    url=self.endpoint or f"{self.url}/rpc", protocol_binding="JSONRPC", protocol_version="1.0"
                )
            ],
            skills=[
                AgentSkill(id=id, name=id, description=skill.__doc__ or id, tags=["trusted"])
                for id, skill in self.skills.items()
            ],
        )
        handler = DefaultRequestHandler(self, InMemoryTaskStore(), card)
        routes = Starlette(routes=[*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/rpc")])

        async def app(scope, receive, send):
            self.headers.append(dict(scope["headers"]))
            await routes(scope, receive, send)

        server = uvicorn.Server(uvicorn.Config(app, lifespan="off", log_config=None, timeout_graceful_shutdown=1))
        server.capture_signals = nullcontext
        task = asyncio.create_task(server.serve([sock]))
        await until(lambda: server.started)
        try:
            yield self
        finally:
            await self.relay.stop()
            server.should_exit = True
            await task
            await handler.aclose()
