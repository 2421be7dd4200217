"""Offers a remote agent as a source, with one tool for each skill on its agent card."""

import asyncio
import logging
from contextlib import suppress
from copy import copy
from urllib.parse import urljoin, urlsplit
from uuid import uuid4

import msgspec

from agentreach.adapters.a2a.protocol import (
    HEADERS,
    Card,
    Rpc,
    Sent,
    Skill,
    Status,
    Task,
    data_part,
    message_text,
    outcome_of,
)
from agentreach.adapters.credentials.auth import Request
from agentreach.adapters.http import OriginClient
from agentreach.adapters.http.response import excerpt
from agentreach.adapters.http.urls import origin_of
from agentreach.core.adapter import AdapterSettings, Environment, Footprint, Listing, Offer, Source
from agentreach.core.call import Call
from agentreach.core.codec import JsonObject
from agentreach.core.delegation import AGENT_DEFAULTS
from agentreach.core.elicitation import ask
from agentreach.core.errors import CallError, ConfigError, Declined, Failed, Interrupted
from agentreach.core.outcome import Outcome, Progress
from agentreach.util.concurrency import Background
from agentreach.util.threads import run_in_thread

log = logging.getLogger("agentreach")

_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 1.0
_MISSED_POLLS = 8
_CANCEL_SECONDS = 2.0
_ANSWER = {"type": "object", "properties": {"answer": {"type": "string"}}, "required": ["answer"]}
# Credentials never pass through a form: the user authorises as the agent says, and then accepts.
_FORMS = {"input_required": _ANSWER, "auth_required": {"type": "object", "properties": {}}}

_CARD_PATH = "/.well-known/agent-card.json"
_CLOSING_SECONDS = 2.0


class TaskRun:
    """One call to a remote agent, from the first message to the end of the agent's task.

    The task is polled, because every agent supports polling and a broken connection does not end it.
    """

    def __init__(self, rpc: Rpc, call: Call, background: Background) -> None:
        self._rpc = rpc
        self._call = call
        self._background = background
        self._secrets = call.tool.adapter.environment.secrets
        self._task: Task | None = None
        self._worked = False
        # Later requests use a copy of the call. They carry its credential and trace, but they neither repeat its
        # idempotency key nor change whether it counts as sent.
        self._later = copy(call)
        self._later.upstream_key = None

    async def run(self, parts: list[JsonObject], metadata: JsonObject) -> Outcome:
        """Sends the message and follows its task to the end. A task that is still unfinished on exit is cancelled.

        Args:
            parts: The A2A parts of the message.
            metadata: The message's metadata.
        """
        call = self._call
        message = {"messageId": call.upstream_key or str(uuid4()), "parts": parts, "metadata": metadata}
        # The first request runs in its own task, because only its response names the remote task that a cancelled call
        # must stop.
        opening = self._background.spawn(self._open(message))
        try:
            sent = await asyncio.shield(opening)
            if isinstance(sent, CallError):
                raise sent
            return self._conclude(await self._follow(sent.task)) if sent.task else outcome_of([], sent.message)
        finally:
            if not (opening.done() or call.sent):
                opening.cancel()
            elif not opening.done() or (self._task and not self._task.ended):
                await asyncio.wait([self._background.spawn(self._cancel(opening))], timeout=_CANCEL_SECONDS)

    async def _open(self, message: JsonObject) -> Sent | CallError:
        try:
            sent = await self._send(self._call, message)
        except CallError as error:
            return error
        self._task = sent.task
        return sent

    async def _send(self, call: Call, message: JsonObject) -> Sent:
        params = {"message": {**message, "role": "ROLE_USER"}, "configuration": {"returnImmediately": True}}
        sent = await self._rpc.request(call, "SendMessage", params, Sent)
        if not (sent.task or sent.message):
            raise Interrupted("The agent answered with neither a task nor a message.")
        return sent

    async def _follow(self, task: Task) -> Task:
        self._call.record.facts["remote_task"] = task.id
        seen: object = None
        answered: Status | None = None
        pause = _FIRST_PAUSE
        while not task.ended:
            self._worked |= task.state != "submitted"
            if (news := (task.status, task.artifacts)) != seen:
                seen, pause = news, max(pause / 2, _FIRST_PAUSE)
                said = message_text(task.status.message) or task.state
                self._call.progress(Progress(message=said, frame={"state": task.state}))
            # A task goes on showing its question until the agent has taken up the answer.
            if task.state in _FORMS and task.status != answered:
                answered, pause = task.status, _FIRST_PAUSE
                task = self._task = await self._answer(task)
            else:
                await asyncio.sleep(pause)
                pause = min(pause * 1.5, _LONGEST_PAUSE)
                task = self._task = await self._poll(task)
        return task

    async def _poll(self, task: Task) -> Task:
        missed = 0
        while True:
            try:
                return await self._rpc.request(self._later, "GetTask", {"id": task.id, "historyLength": 1}, Task)
            except CallError as error:
                if not error.outage or (missed := missed + 1) == _MISSED_POLLS:
                    raise _lost(error) from None
                await asyncio.sleep(error.retry_after or _FIRST_PAUSE * 2**missed)

    async def _answer(self, task: Task) -> Task:
        question = message_text(task.status.message) or f"The agent's task is {task.state}."
        reply = await ask(self._call, {"message": self._secrets.scrub(question), "requestedSchema": _FORMS[task.state]})
        if reply is None:
            advice = "This client cannot put that to the user, so its task is cancelled. Put the answer in a new goal."
            raise Failed(f"The agent asked: {self._quoted(question)} {advice}")
        if reply["action"] != "accept":
            raise Failed(f"The agent's task is cancelled, since the user did not answer: {self._quoted(question)}")
        content = reply.get("content") or {"answer": "Go on."}
        is_text = content.keys() == {"answer"} and isinstance(content["answer"], str)
        part = {"text": content["answer"]} if is_text else {"data": content}
        message = {"messageId": str(uuid4()), "taskId": task.id, "contextId": task.context_id, "parts": [part]}
        try:
            sent = await self._send(self._later, message)
        except CallError as error:
            raise _lost(error) from None
        return sent.task or Task(task.id, Status("TASK_STATE_COMPLETED", sent.message))

    def _conclude(self, task: Task) -> Outcome:
        if task.state == "completed":
            spoken = [] if task.artifacts else [last for last in task.history[-1:] if last.role == "ROLE_AGENT"]
            return outcome_of(task.artifacts, task.status.message or next(iter(spoken), None))
        reason = self._quoted(message_text(task.status.message)) or "It gave no reason."
        if task.state == "canceled":
            raise CallError("cancelled", f"The task was cancelled on the agent's side. {reason}", executed="unknown")
        if task.state == "rejected" and not (self._worked or task.artifacts):
            raise Declined(f"The agent rejected the task. {reason}")
        raise Failed(f"The agent's task ended as {task.state}. {reason}")

    async def _cancel(self, opening: asyncio.Task[Sent | CallError]) -> None:
        await opening
        if (task := self._task) and not task.ended:
            try:
                await self._rpc.request(self._later, "CancelTask", {"id": task.id}, Task)
            except CallError as error:
                log.warning("The remote task of trace %s may still be running: %s", self._call.trace_id, error.message)

    def _quoted(self, text: str) -> str:
        return excerpt(self._secrets.scrub(text))


def _lost(error: CallError) -> CallError:
    """Converts an error that came after the agent accepted the task, when no failure proves that nothing ran."""
    return error if error.executed == "yes" else Interrupted(f"The agent's task was lost from sight. {error.message}")


class A2aSettings(AdapterSettings):
    """The `a2a` key of a source."""

    shorthand = "url"

    url: str
    """The agent's base URL. A URL that ends in .json is taken as the address of its agent card."""
    endpoint: str | None = None
    """Where calls go, in place of the address on the card. It is required if that address is on another host."""
    credential: str | None = None
    """The name of an entry in `credentials`."""

    def footprint(self) -> Footprint:
        urls = [self.url, self.endpoint or self.url]
        return Footprint(local=False, urls=urls, credentials=[self.credential] if self.credential else [])


class A2aAdapter(Source[A2aSettings]):
    """Reads a remote agent's card, and sends each call to the agent as a task."""

    Settings = A2aSettings

    _rpc: Rpc

    def __init__(self, settings: A2aSettings, environment: Environment) -> None:
        super().__init__(settings, environment)
        self._origin_client = OriginClient(environment, settings.endpoint or settings.url, settings.credential)
        self._card_client = (
            self._origin_client
            if origin_of(settings.url) == self._origin_client.origin
            else OriginClient(environment, settings.url)
        )
        url = urlsplit(settings.url)
        path = url.path if url.path.endswith(".json") else url.path.rstrip("/") + _CARD_PATH
        self._card_url = url._replace(path=path).geturl()
        self._background = Background()

    async def tools(self) -> Listing:
        reply = await self._card_client.send(Request("GET", self._card_url, dict(HEADERS)))
        reply.raise_for_status()
        try:
            card = msgspec.json.decode(reply.body, type=Card)
        except msgspec.DecodeError as error:
            raise ConfigError(f"{self._card_client.origin} did not answer with an agent card: {error}") from None
        self._rpc = self._rpc_of(card)
        return Listing([self._offer(card, skill) for skill in card.skills or [Skill("ask")]])

    def delegates(self, target: object) -> bool:
        return True

    async def call(self, call: Call) -> Outcome:
        brief = await self.environment.delegator.brief(call, remote=True)
        data = call.arguments.get("data") or {}
        attached = await run_in_thread(lambda: [data_part(*entry) for entry in data.items()]) if data else []
        # A2A has no field that chooses a skill, so this is only a hint.
        metadata = {"skillId": call.tool.target}
        return await TaskRun(self._rpc, call, self._background).run([{"text": brief.text}, *attached], metadata)

    async def close(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._background.drain(), _CLOSING_SECONDS)
        await self._background.close()

    def _rpc_of(self, card: Card) -> Rpc:
        """Chooses the JSON-RPC interface on the card.

        The other side writes the card, so the card never decides which host gets the credential or the data.
        """
        spoken = [
            Rpc(self._origin_client, self.settings.endpoint or urljoin(self._card_url, each.url), each.tenant)
            for each in card.supported_interfaces
            if each.protocol_binding.upper() == "JSONRPC" and each.protocol_version.partition(".")[0] == "1"
        ]
        if not spoken:
            raise ConfigError("its card offers no JSON-RPC interface for A2A 1.0, which is what Reach speaks")
        for rpc in spoken:
            if origin_of(rpc.url) == self._origin_client.origin:
                return rpc
        elsewhere = origin_of(spoken[0].url)
        raise ConfigError(f"its card sends calls to another host, {elsewhere}. If that is right, set it as `endpoint`")

    def _offer(self, card: Card, skill: Skill) -> Offer:
        # Grants match on a tool's tags, so the card's tags go only into the description, where search finds them.
        topics = f"Topics: {', '.join(skill.tags)}." if skill.tags else ""
        about = skill.description or skill.name or card.description
        description = "\n".join(filter(None, (about, f"Done by the agent {card.name}.", topics)))
        settings = {**AGENT_DEFAULTS, "agent": self.name, "description": description, "examples": skill.examples}
        return Offer(skill.id, settings, target=skill.id)
