"""Whom a request comes from."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, Self

from agentreach.core.caller import Caller

KeyKind = Literal["agent", "host", "operator", "provider"]

SUBJECT = "jwt→"
"""Begins the id of a JWT's session, which no key may name."""


@dataclass(frozen=True, slots=True)
class Principal:
    kind: KeyKind | Literal["token"]
    name: str
    caller: Caller | None = None
    """Whom its calls are made as. An admin calls as the owner, and other operators make no calls."""
    roles: Collection[str] = ()
    key_hash: str | None = None

    @classmethod
    def operator(cls, name: str, roles: Collection[str], key_hash: str | None = None) -> Self:
        return cls("operator", name, Caller() if "admin" in roles else None, roles, key_hash)
