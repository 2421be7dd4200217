"""The A2A 1.0 protocol: its JSON types, its JSON-RPC requests, and the conversion of its parts to plain values.

Only the fields that Reach reads are declared. The official SDK's types would round integers above 2^53.
"""

from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, TypeVar

import msgspec
from msgspec import UNSET, Struct

from agentreach.adapters.http import OriginClient
from agentreach.adapters.transport.request import Request
from agentreach.adapters.values import report_repeated_keys
from agentreach.core import codec
from agentreach.core.call import Call
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import Declined, Interrupted
from agentreach.core.outcome import Outcome
from agentreach.util import large_json
from agentreach.util.repeated_keys import lost_in_parsing
from agentreach.util.threads import run_in_thread

T = TypeVar("T")

HEADERS = {"a2a-version": "1.0", "accept": "application/json"}

# These codes mean that nothing ran. They are all the codes of JSON-RPC and A2A, except an internal error and an agent's
# invalid response.
_REFUSALS = {-32700, -32600, -32601, -32602, -32001, -32002, -32003, -32004, -32005, -32007, -32008, -32009}

_JSON = "application/json"


class Wire(Struct, rename="camel"):
    """The base of the protocol's types, whose fields are named in camelCase on the wire."""


class AgentInterface(Wire):
    """An address at which an agent can be reached, and the protocol that it speaks there."""

    url: str
    protocol_binding: str = ""
    protocol_version: str = ""
    tenant: str = ""


class Skill(Wire):
    """Something that an agent can do. Each skill becomes a tool."""

    id: str
    name: str = ""
    description: str = ""
    tags: list[str] = []
    examples: list[str] = []


class Card(Wire):
    """An agent's description of itself."""

    name: str
    description: str = ""
    supported_interfaces: list[AgentInterface] = []
    skills: list[Skill] = []


class Part(Wire):
    """A piece of content: text, JSON data, base64 bytes or a URL."""

    text: str | None = None
    data: Any = UNSET
    raw: str | None = None
    url: str | None = None
    filename: str = ""
    media_type: str = ""


class Message(Wire):
    """One turn of the conversation between a user and an agent."""

    message_id: str = ""
    role: str = ""
    parts: list[Part] = []


class Artifact(Wire):
    """An output of a task."""

    name: str = ""
    parts: list[Part] = []


class Status(Wire):
    """A task's state, with the agent's latest message about it."""

    state: str = ""
    message: Message | None = None
    timestamp: str = ""


class Task(Wire):
    """A unit of work that an agent has started."""

    id: str
    status: Status
    context_id: str = ""
    artifacts: list[Artifact] = []
    history: list[Message] = []

    @property
    def state(self) -> str:
        """The state in lower case and without its prefix, such as `input_required`."""
        return self.status.state.removeprefix("TASK_STATE_").lower()

    @property
    def ended(self) -> bool:
        """Whether the task is in a final state."""
        return self.state in ("completed", "failed", "canceled", "rejected")


class Sent(Wire):
    """The result of `SendMessage`. An agent either starts a task or answers at once with a message."""

    task: Task | None = None
    message: Message | None = None


class Fault(Wire):
    """A JSON-RPC error."""

    code: int
    message: str = ""


class Response(Wire):
    """A JSON-RPC response."""

    result: Any = None
    error: Fault | None = None


@dataclass(frozen=True)
class Rpc:
    """A JSON-RPC client for one agent."""

    client: OriginClient
    url: str
    tenant: str

    async def request(self, call: Call, method: str, params: JsonObject, kind: type[T]) -> T:
        """Sends a request for a call, and returns the result converted to the type `kind`.

        Raises:
            Declined: The agent refused the request, so nothing ran.
            Interrupted: The agent failed or gave an unreadable response, so the request may have run.
        """
        params = {**params, "tenant": self.tenant} if self.tenant else params
        body = codec.encode({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        headers = {**HEADERS, "content-type": "application/json"}
        reply = await self.client.send(Request("POST", self.url, headers, body), call)
        reply.raise_for_status()
        try:
            if len(reply.body) < large_json.SMALL:
                parsed = codec.decode(reply.body)
            else:
                parsed = await run_in_thread(large_json.decode, reply.body, heavy=True)
            response = msgspec.convert(parsed, Response)
            if (fault := response.error) is None:
                await report_repeated_keys(call, reply.body, parsed)
                return msgspec.convert(response.result, kind)
        except (ValueError, RecursionError) as error:
            raise Interrupted(f"{self.client.origin} did not answer in A2A 1.0: {error}.") from None
        failure = Declined if fault.code in _REFUSALS else Interrupted
        raise failure(f"The agent answered with error {fault.code}: {reply.excerpt(fault.message)}")


def data_part(name: str, value: Json) -> JsonObject:
    """Returns the part that carries a named value.

    Agents hold a data part's numbers as doubles, so a value that they would round is sent as JSON text.
    """
    content = {"data": value} if _fits_doubles(value) else {"text": codec.as_json(value)}
    return {**content, "mediaType": _JSON, "filename": name}


def message_text(message: Message | None) -> str:
    """Returns a message as text, for a question, a reason or a progress report. Data parts are written as JSON."""
    values = [_value(part, Outcome()) for part in message.parts] if message else []
    return "\n".join(map(codec.as_text, values))


def outcome_of(artifacts: list[Artifact], message: Message | None) -> Outcome:
    """Builds the outcome of a finished task.

    A single artifact is the result itself. Several artifacts become an object if their names are distinct, and a list
    otherwise. With no artifact, the message is the result.
    """
    outcome = Outcome()
    if not artifacts:
        outcome.data = _content(message.parts, outcome, "\n") if message else None
        return outcome
    values = [_content(artifact.parts, outcome, "") for artifact in artifacts]
    named = {artifact.name: value for artifact, value in zip(artifacts, values, strict=True) if artifact.name}
    outcome.data = values[0] if len(values) == 1 else named if len(named) == len(values) else values
    outcome.text = message_text(message)
    return outcome


def _content(parts: list[Part], outcome: Outcome, between: str) -> Json:
    """Returns the value of some parts. Text parts are joined, since a streamed artifact has a part for each chunk."""
    if len(parts) > 1 and all(part.text is not None and part.media_type != _JSON for part in parts):
        return between.join(part.text or "" for part in parts)
    values = [_value(part, outcome) for part in parts]
    return values[0] if len(values) == 1 else values


def _value(part: Part, outcome: Outcome) -> Json:
    """Returns a part's value, and adds its media and warnings to `outcome`."""
    if part.text is not None:
        with suppress(ValueError, RecursionError):
            if part.media_type == _JSON:
                parsed = large_json.decode(part.text)
                outcome.warnings += lost_in_parsing(part.text.encode(), parsed)
                return parsed
        return part.text
    if part.data is not UNSET:
        return part.data
    family = part.media_type.partition("/")[0]
    about = {"filename": part.filename, "media_type": part.media_type, "url": part.url, "base64": part.raw}
    if part.raw and family in ("image", "audio"):
        outcome.media.append({"type": family, "data": about.pop("base64"), "mimeType": part.media_type})
    return {key: value for key, value in about.items() if value}


def _fits_doubles(value: Json) -> bool:
    if isinstance(value, dict | list):
        return all(map(_fits_doubles, value.values() if isinstance(value, dict) else value))
    return not (isinstance(value, Decimal) or (isinstance(value, int) and abs(value) > 2**53))
