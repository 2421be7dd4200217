"""The parts of A2A 1.0's JSON that Reach reads. The official SDK's types would round integers above 2^53."""

from typing import Any

from msgspec import UNSET, Struct


class Wire(Struct, rename="camel"):
    pass


class Interface(Wire):
    url: str
    protocol_binding: str = ""
    protocol_version: str = ""
    tenant: str = ""


class Skill(Wire):
    id: str
    name: str = ""
    description: str = ""
    tags: list[str] = []
    examples: list[str] = []


class Card(Wire):
    name: str
    description: str = ""
    supported_interfaces: list[Interface] = []
    skills: list[Skill] = []


class Part(Wire):
    text: str | None = None
    data: Any = UNSET
    raw: str | None = None
    url: str | None = None
    filename: str = ""
    media_type: str = ""


class Message(Wire):
    message_id: str = ""
    role: str = ""
    parts: list[Part] = []


class Artifact(Wire):
    name: str = ""
    parts: list[Part] = []


class Status(Wire):
    state: str = ""
    message: Message | None = None
    timestamp: str = ""


class Task(Wire):
    id: str
    status: Status
    context_id: str = ""
    artifacts: list[Artifact] = []
    history: list[Message] = []

    @property
    def state(self) -> str:
        return self.status.state.removeprefix("TASK_STATE_").lower()

    @property
    def ended(self) -> bool:
        return self.state in ("completed", "failed", "canceled", "rejected")


class Sent(Wire):
    """An agent either starts a task or answers at once."""

    task: Task | None = None
    message: Message | None = None


class Fault(Wire):
    code: int
    message: str = ""


class Response(Wire):
    result: Any = None
    error: Fault | None = None
