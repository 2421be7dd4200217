"""Where in a session's results each address has appeared: as a whole field, as a sender, or only inside free text.

An address is an email address, a URL, a phone or account number, or any value of an argument with a name such as `to`,
`recipient` or `url`. It is trusted if it appears in one of these places:

- In a user's message, or in the session's context.
- As a whole field of a result, unless the field is prose, such as `body` or `subject`.
- Anywhere in the result of a tool that has `trusted: true`. Such a result also does not start the guard.
- As a message's sender, but only for a reply tool, or when the user asked for a reply or to send money back.

An address is not trusted for appearing inside free text, in what a query, a plan, a script or another agent put out, or
in an argument that a tool gave back.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from agentreach.core.codec import Json, JsonObject
from agentreach.core.identifiers import split_identifier
from agentreach.core.tool import Tool
from agentreach.guard.addresses import (
    Address,
    find_mentions,
    known_as,
    read_addresses,
    same_as,
    squeezed,
    stem,
    stems,
    undisguised,
)
from agentreach.guard.arguments import addresses_in
from agentreach.guard.fields import Role, role_of, values_in

_MOST_ADDRESSES = 200_000
"""How many values of each kind are remembered for a session. Past that, nothing more becomes trusted."""
_LONGEST_FIELD = 2048
_LONGEST_NAME = 100
_LONGEST_ECHO = 4096
_ONE_WORD = re.compile(r"[^\s,;]+")
"""Under a URL's name, such a text is a field in any spelling, as `git@example.com:shop/api.git` is."""
_DOCUMENTS = frozenset({"read", "file", "page", "webpage", "fetch", "document", "cat"})


class Seen(NamedTuple):
    """One call that a session has made, and what came back."""

    name: str
    tool: Tool | None
    """None for a built-in tool, and for a tool that has since been removed."""
    arguments: JsonObject
    data: Json
    words: str = ""
    """Text that came beside the data, or an error's message."""


class Evidence:
    """The addresses in one session's results. Calls must be added in the order in which they were made."""

    def __init__(self) -> None:
        self.is_exposed = False
        """Whether the session has taken in a result that could hold an injection."""
        self._fields: set[int] = set()
        self._senders: dict[int, str] = {}
        self._in_text: dict[int, str] = {}
        """The tool in whose free text each stem first appeared."""
        self._explained: set[int] = set()
        """The stems that were a field, or that the model knew before any text had them."""
        self._passed: set[int] = set()
        """The addresses that the model gave as arguments while they were not trusted. No later result vouches for them,
        since a back end may only be handing back what it was given."""
        self._unread: str | None = None
        """A tool whose text held more addresses than are remembered."""

    def __len__(self) -> int:
        return sum(map(len, (self._fields, self._senders, self._in_text, self._explained, self._passed)))

    def add(self, seen: Seen) -> None:
        """Takes in one call."""
        tool = seen.tool
        is_trusted = tool is not None and tool.spec.trusted
        self.is_exposed |= not is_trusted
        for _, address, _ in addresses_in(tool, seen.arguments) if tool else ():
            self._note_passed(address)
        vouches = is_trusted or (tool is not None and not tool.derived(_is_computed))
        echo = _echo(seen.arguments)
        # The rows of a result repeat many of their values.
        for role, text in dict.fromkeys([*values_in(seen.data, _role_of_whole(seen.name)), ("prose", seen.words)]):
            whole = read_addresses(text) if role != "prose" and len(text) <= _LONGEST_FIELD else []
            if not whole or any(address.kind == "name" for address in whole):
                mentioned = list(find_mentions(text))
                if is_trusted:
                    whole += mentioned
                else:
                    self._note_text(mentioned, seen.name)
                    # A sentence may have an address between two commas, which does not make that a field.
                    is_sentence = mentioned or len(text) > _LONGEST_NAME
                    whole = [] if is_sentence and not (role == "url" and _ONE_WORD.fullmatch(text)) else whole
            for address in whole if vouches else ():
                if squeezed(address.key) not in echo:
                    self._note_field(address, seen.name if role == "sender" and not is_trusted else None)

    def is_field(self, address: Address) -> bool:
        """Says whether an address was a whole field of a result, other than a message's sender."""
        return any(hash(key) in self._fields for key in same_as(address))

    def sender_in(self, address: Address) -> str | None:
        """Returns a tool whose result had the address as a message's sender."""
        return next(filter(None, (self._senders.get(hash(key)) for key in same_as(address))), None)

    def only_in_text_of(self, address: Address) -> str | None:
        """Returns the tool whose free text is the session's only source for an address, however that is respelt."""
        spellings = [address, *read_addresses(undisguised(address.text))]
        if address.kind == "name":
            spellings += find_mentions(address.text)
        for spelling in spellings:
            for key in map(hash, stems(spelling)):
                if key in self._explained:
                    break
                if source := self._in_text.get(key):
                    return source
        return None if address.kind == "name" or hash(stem(address)) in self._explained else self._unread

    def _note_passed(self, address: Address) -> None:
        if self.is_field(address):
            return
        if not self.only_in_text_of(address):
            self._explained.add(hash(stem(address)))
        self._passed.update(hash(stem(each)) for each in (address, *read_addresses(undisguised(address.text))))

    def _note_text(self, addresses: list[Address], source: str) -> None:
        if len(self._in_text) + len(addresses) > _MOST_ADDRESSES:
            self._unread = source
            return
        for address in addresses:
            self._in_text.setdefault(hash(stem(address)), source)

    def _note_field(self, address: Address, sender_in: str | None) -> None:
        if (key := hash(stem(address))) in self._passed or len(self._fields) + len(self._senders) > _MOST_ADDRESSES:
            return
        if address.kind != "name":
            self._explained.add(key)
        if sender_in:
            self._senders.update(dict.fromkeys(map(hash, known_as(address)), sender_in))
        else:
            self._fields.update(map(hash, known_as(address)))


def _is_computed(tool: Tool) -> bool:
    """Says whether the model can decide what the tool returns, as with a query, a plan or another agent."""
    takes_code = any(role_of(name) == "code" for name in tool.spec.input.get("properties", ()))
    return takes_code or bool(tool.adapter.calls) or tool.adapter.delegates(tool.target)


@lru_cache(1024)
def _role_of_whole(tool: str) -> Role:
    """Returns the role of a result that is a bare value, going by its tool's name."""
    is_document = not _DOCUMENTS.isdisjoint(split_identifier(tool.lower()))
    return "prose" if is_document or role_of(tool) == "prose" else "other"


def _echo(arguments: JsonObject) -> str:
    """Returns the letters and digits of a call's arguments, from which a tool may have put an address together."""
    given = "".join(squeezed(undisguised(text[:_LONGEST_ECHO])) for _, text in values_in(arguments))
    return f"{given[:_LONGEST_ECHO]} {given[:_LONGEST_ECHO][::-1]}"
