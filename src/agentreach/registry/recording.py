"""The file in which `recording` keeps back ends' answers and sources' tool lists, and the search for a call in it."""

import asyncio
import hashlib
from collections import Counter
from difflib import SequenceMatcher
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from agentreach.config.testing import RecordingSettings
from agentreach.core import codec
from agentreach.core.adapter import Offer
from agentreach.core.call import Call
from agentreach.core.caveats import Caveat
from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError, ConfigError, Declined
from agentreach.core.file import File
from agentreach.core.outcome import Error, Outcome
from agentreach.util.threads import run_in_thread

_LONGEST_SHOWN = 500


class RecordedResponse(Struct, omit_defaults=True):
    """The parts of an HTTP response that lead to further pages."""

    url: str
    document: Any = None
    paging_headers: dict[str, str] = {}

    def headers(self) -> dict[str, str]:
        return self.paging_headers

    def header(self, name: str) -> str | None:
        return self.paging_headers.get(name.lower())

    def has_any_header(self, names: frozenset[str]) -> bool:
        return not names.isdisjoint(self.paging_headers)


class _Outage(CallError):
    """A recorded failure of a back end, which is retried as the original was."""

    outage = True


class Answer(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """What a back end answered to one attempt."""

    data: Any = None
    text: str = ""
    media: list[JsonObject] = []
    file: File | None = None
    caveats: list[Caveat] = []
    error: Error | None = None
    outage: bool = False
    response: RecordedResponse | None = None

    def replay(self) -> Outcome:
        """Returns a copy of the answer as an adapter would, or raises its error."""
        own = msgspec.convert(codec.decode(codec.encode(self)), Answer)
        if error := own.error:
            kind = _Outage if own.outage else CallError
            raise kind(error.code, error.message, executed=error.executed, retry_after=error.retry_after)
        outcome = Outcome(data=own.data, text=own.text, media=own.media, file=own.file, caveats=own.caveats)
        outcome.response = own.response
        return outcome


class RecordedCall(Struct, omit_defaults=True, forbid_unknown_fields=True, kw_only=True):
    """One call, with the answers that it got each time that it was made."""

    tool: str
    arguments: JsonObject
    digest: str | None = None
    """Identifies the call if the arguments do not: some are masked, or its session has a user or a context."""
    answers: list[Answer]

    def key(self) -> tuple[str, str]:
        """Returns what tells this call from every other."""
        return self.tool, self.digest or codec.digest(self.arguments)


class RecordedSource(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """The tools that a source listed, and what its adapter said of them."""

    tools: list[Offer]
    timeout: float | None = None
    links_pages: bool = False
    delegating: list[str] = []
    """The targets of the tools that call other tools."""


class _Contents(Struct, forbid_unknown_fields=True):
    version: Literal[1]
    sources: dict[str, RecordedSource] = {}
    calls: list[RecordedCall] = []


def circumstances(call: Call) -> JsonObject:
    """Returns what may change a back end's answer besides the arguments: who asks, and for which page."""
    caller = call.caller
    # A replayed link comes from the recording, in which its secrets are hidden.
    link = call.tool.adapter.environment.secrets.redact(call.page_link)
    known = {"user": caller.user, "tenant": caller.tenant, "context": dict(caller.context), "page": link}
    return {name: value for name, value in known.items() if value}


async def private_digest(call: Call) -> str:
    """Returns a digest of the call's real arguments and circumstances. It is slow to compute, to hinder guessing."""
    return await run_in_thread(_stretched, call.tool.name, codec.digest([call.arguments, circumstances(call)]))


@lru_cache(1024)
def _stretched(tool: str, digest: str) -> str:
    return hashlib.scrypt(digest.encode(), salt=tool.encode(), n=2**14, r=8, p=1, dklen=16).hex()


class Recording:
    """Reads a recording, finds the answers to calls in it, and adds to it.

    Raises:
        ConfigError: The file is not a recording, or it is to be replayed and is missing.
    """

    def __init__(self, settings: RecordingSettings) -> None:
        self.path = settings.path
        self.is_replaying = settings.mode == "replay"
        contents = _read(self.path) if self.is_replaying or self.path.exists() else _Contents(1)
        self.sources = contents.sources
        self._calls = {each.key(): each for each in contents.calls}
        self._times_seen: Counter[tuple[str, str]] = Counter()
        self._saving = asyncio.Lock()

    async def answer(self, call: Call) -> Outcome:
        """Returns a call's next recorded answer. The last answer is repeated once they have all been served."""
        key = call.tool.name, codec.digest(call.arguments)
        if circumstances(call) or key not in self._calls:
            key = call.tool.name, await private_digest(call)
        if key not in self._calls or not (answers := self._calls[key].answers):
            nearest = await run_in_thread(self._nearest, call)
            raise Declined(
                f"This call is not in the recording {self.path.name}. {nearest} Record it, or mock the tool."
            )
        self._times_seen[key] += 1
        return answers[min(self._times_seen[key], len(answers)) - 1].replay()

    async def add_call(self, recorded: RecordedCall) -> None:
        """Saves a call's answer. The answers that an earlier run recorded for the same call are replaced."""
        if self._times_seen[key := recorded.key()]:
            recorded.answers = [*self._calls[key].answers, *recorded.answers]
        self._times_seen[key] += 1
        self._calls[key] = recorded
        await self._save()

    async def add_source(self, name: str, source: RecordedSource) -> None:
        """Saves a source's tool list."""
        self.sources[name] = source
        await self._save()

    def _nearest(self, call: Call) -> str:
        calls = [each for each in self._calls.values() if each.tool == call.tool.name] or list(self._calls.values())
        if not calls:
            return "It has no calls."
        wanted = _shown(call.tool.name, call.arguments)
        best = max(calls, key=lambda each: SequenceMatcher(None, wanted, _shown(each.tool, each.arguments)).ratio())
        unseen = ", whose masked values, user, tenant and context must match too" * bool(
            best.digest or circumstances(call)
        )
        return f"The nearest is {_shown(best.tool, best.arguments)}{unseen}."

    async def _save(self) -> None:
        async with self._saving:
            # The order is fixed, so that recording again changes only the lines whose answers changed.
            calls = [self._calls[key] for key in sorted(self._calls)]
            await run_in_thread(_write, self.path, _Contents(1, dict(sorted(self.sources.items())), calls))


def _shown(tool: str, arguments: JsonObject) -> str:
    return f"{tool} {codec.as_json(dict(sorted(arguments.items())))[:_LONGEST_SHOWN]}"


def _read(path: Path) -> _Contents:
    try:
        return msgspec.convert(codec.decode_unambiguous(path.read_text("utf-8-sig")), _Contents)
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}. `mode: record` writes a recording.") from None
    except (ValueError, codec.DecodeError, RecursionError) as error:
        raise ConfigError(f"{path} is not a recording: {error}") from None


def _write(path: Path, contents: _Contents) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.partial")
    partial.write_bytes(msgspec.json.format(codec.encode(contents)) + b"\n")
    partial.replace(path)
