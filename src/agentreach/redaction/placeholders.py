"""The placeholder stage: refuses a write that would put `[redacted]` or `[masked]` in place of a hidden value.

Reach notes each result from which it hid something, and each result that really holds a placeholder's words. Of both it
keeps checksums of the text around the words. Once something has been hidden from a caller, that caller can write the
words only amid text in which a back end really had them.

The check applies to a session, or to a key used without one, for seven days after a value was hidden from it, or for
`results.lifetime` if that is longer. Such a caller can still write the words back where a back end really had them,
which Reach recognises by the text beside them. Any other caller can write them freely. A tool definition with
`[redacted]` in place of a key is refused too.

The check covers typed arguments, references, plan steps and base64, on any replica. A read that a mask applies to is
refused if one of its arguments is just `[masked]`.
"""

import base64
import re
from collections.abc import Awaitable, Iterator
from itertools import islice
from zlib import crc32

from agentreach.core import codec
from agentreach.core.call import Call, Proceed
from agentreach.core.caveats import Caveat
from agentreach.core.clock import DAY
from agentreach.core.errors import CallError
from agentreach.core.outcome import Outcome
from agentreach.core.screening import any_of
from agentreach.core.secrets import REDACTED
from agentreach.redaction.masks import MASKED
from agentreach.storage.sessions import PlaceholderTable
from agentreach.storage.store import Store

_PLACEHOLDERS = {REDACTED: "a secret", MASKED: "a masked value"}
_SHORTEST_MEMORY = 7 * DAY
_MOST_HIDDEN, _MOST_GENUINE = 64, 1000
"""How many places in one result are noted. A write with more places than a result can vouch for is refused."""
_SAMPLE_BYTES = 256 * 1024
"""How much of a result with hidden values is searched. Its caveats already say that something was hidden."""
_REACH = 48
"""How many bytes on each side of a placeholder identify its place."""

_STRING_START = re.compile(rb'(?s).*(?<!\\)"')
_STRING_REST = re.compile(rb'(?:[^"\\]|\\.)*')
_KEY = re.compile(rb'"[^"]*":\[?"\Z')
_WORD = re.compile(rb"[\w\x80-\xff]")
_BASE64 = re.compile(rb"[A-Za-z0-9+/]*")


def _spellings(placeholder: str) -> Iterator[tuple[bytes, int | None]]:
    """Yields the placeholder as it stands in text, and in base64 with its distance from a four-character boundary."""
    yield placeholder.encode(), None
    # UTF-16 and UTF-32 have zero bytes between the letters, in either byte order.
    for zeros in (0, 1, 3):
        for lead, skipped in enumerate((0, 2, 3)):
            content = bytes(lead) + ("\0" * zeros).join(placeholder).encode()
            yield base64.b64encode(content)[skipped : len(content) * 4 // 3], skipped


_SPELLINGS = {placeholder: [*_spellings(placeholder)] for placeholder in _PLACEHOLDERS}
_find_redacted, _find_masked = (any_of([text for text, _ in _SPELLINGS[each]]) for each in (REDACTED, MASKED))
_find_return = any_of([b"\\r"])


class Placeholders:
    """The stage that keeps Reach's own placeholders from reaching a back end by accident.

    It needs a write's final arguments and the call's caveats. It sets nothing, and refuses with `invalid_params`.

    Args:
        store: Holds what each caller was shown, so that the check also works on another replica or after a restart.
        result_lifetime: For how many seconds a stored result can be passed on by reference.
    """

    def __init__(self, store: Store, result_lifetime: float) -> None:
        self._table = PlaceholderTable(store, max(result_lifetime, _SHORTEST_MEMORY))

    def note(self, call: Call, outcome: Outcome) -> None:
        """Notes the placeholders in an outcome. The note is committed with the audit row, before the answer leaves."""
        # A plan's steps have been noted one by one, and its outcome mixes what is hidden with what is genuine.
        if outcome.steps or (outcome.error and not outcome.caveats):
            return
        shown = outcome.payload()
        if outcome.text or outcome.media:
            shown += codec.encode([codec.storable(outcome.text), outcome.media])
        hidden = _hidden_by(outcome.caveats) if outcome.caveats else ()
        if hidden:
            shown = shown[:_SAMPLE_BYTES]
        elif not _holds_placeholder(shown):
            return
        for placeholder in _PLACEHOLDERS:
            is_hidden = placeholder in hidden
            places = list(islice(_places(shown, placeholder), _MOST_HIDDEN if is_hidden else _MOST_GENUINE))
            # A tool that was given the words may only be repeating them, which does not show that they are genuine.
            if is_hidden or (places and not any(True for _ in _places(codec.encode(call.arguments), placeholder))):
                topic = _topic(placeholder, hidden=is_hidden)
                call.writes.append(self._table.add(call.caller.scope, topic, set().union(*places)))

    def __call__(self, call: Call, proceed: Proceed) -> Awaitable[Outcome]:
        """Checks a write's final arguments. An approved call passed this check before it was held."""
        if call.decision or not _holds_placeholder(_unwrapped(sent := codec.encode(call.arguments))):
            return proceed(call)
        return self._check(call, sent, proceed)

    async def _check(self, call: Call, sent: bytes, proceed: Proceed) -> Outcome:
        call.mark("placeholders")
        scope = call.caller.scope
        for placeholder in _PLACEHOLDERS:
            if not (places := list(islice(_places(sent, placeholder), _MOST_GENUINE + 1))):
                continue
            hidden = await self._table.get(scope, _topic(placeholder, hidden=True))
            # A reference may lead to an old result that was masked only just now.
            if hidden is None and placeholder not in _hidden_by(call.caveats):
                continue
            genuine = (await self._table.get(scope, _topic(placeholder, hidden=False)) or set()) - (hidden or set())
            if len(places) > _MOST_GENUINE or not all(place & genuine for place in places):
                raise _refusal(placeholder)
        return await proceed(call)


def refuse_masked_lookup(call: Call) -> None:
    """Raises `invalid_params` if a read has `[masked]` for an argument, since it would find the wrong rows or none."""
    for name in (name for name, value in call.arguments.items() if value == MASKED):
        raise CallError(
            "invalid_params",
            f"Not run: '{name}' is {MASKED}, which only stands for a value that the operator hides. Use another "
            'argument. If it leads to the next page, leave it out and add {"_pages":"all"}.',
        )


def _holds_placeholder(data: bytes) -> bool:
    """Searches for each placeholder apart, since together they have too many spellings for a fast screen."""
    return bool(_find_redacted(data) or _find_masked(data))


def _hidden_by(caveats: list[Caveat]) -> set[str]:
    """Returns the placeholders that, by these caveats, stand for hidden values."""
    said = " ".join(caveat.message for caveat in caveats if caveat.kind == "hidden")
    return {placeholder for placeholder in _PLACEHOLDERS if placeholder in said}


def _topic(placeholder: str, *, hidden: bool) -> str:
    return f"{'hidden' if hidden else 'genuine'} {placeholder}"


def _unwrapped(data: bytes) -> bytes:
    """Takes the line ends out of JSON text, since one may fall within a placeholder in wrapped base64."""
    return (data.replace(b"\\r", b"") if _find_return(data) else data).replace(b"\\n", b"")


def _places(data: bytes, placeholder: str) -> Iterator[set[int]]:
    """Yields the checksums of each place where the JSON text `data` holds the placeholder."""
    unwrapped = _unwrapped(data)
    for text, skipped in _SPELLINGS[placeholder]:
        searched = data if skipped is None else unwrapped
        for match in re.finditer(re.escape(text), searched) if text in searched else ():
            if skipped is None:
                yield _checksums(data, *match.span())
                continue
            around = _decoded_around(unwrapped, match.start() - skipped).replace(b"\0", b"")
            content = codec.encode(around.decode(errors="ignore"))
            found = re.finditer(re.escape(placeholder.encode()), content)
            # The placeholder nearest to the middle is the one that was matched. Each other has a match of its own.
            if near := min(found, key=lambda each: abs(each.start() - _REACH), default=None):
                yield _checksums(content, *near.span())


def _decoded_around(data: bytes, boundary: int) -> bytes:
    """Decodes the base64 on both sides of a four-character boundary."""
    reach = _REACH * 4 // 3
    before = _matched(_BASE64, data[max(boundary - reach, 0) : boundary][::-1])[::-1]
    text = before[len(before) % 4 :] + _matched(_BASE64, data[boundary : boundary + 2 * reach])
    return base64.b64decode((text[:-1] if len(text) % 4 == 1 else text) + b"==")


def _checksums(data: bytes, start: int, end: int) -> set[int]:
    """Returns checksums of the text on each side of a span, both within its line and beyond.

    Each stands alone, so a place is still recognised after an edit on one side. Text without a word identifies nothing,
    and a placeholder that is a whole value is known by its key instead.
    """
    window = data[max(start - _REACH, 0) : start]
    before, after = window[len(_matched(_STRING_START, window)) :], _matched(_STRING_REST, data[end : end + _REACH])
    sides = [before, after, before.rpartition(b"\\n")[2], after.partition(b"\\n")[0]]
    if not (before or after) and (key := _KEY.search(window)):
        sides.append(key[0])
    return {crc32(side, kind) for kind, side in enumerate(sides) if _WORD.search(side)}


def _matched(pattern: re.Pattern[bytes], data: bytes) -> bytes:
    return match[0] if (match := pattern.match(data)) else b""


def _refusal(placeholder: str) -> CallError:
    return CallError(
        "invalid_params",
        f"Nothing was written: the arguments hold {placeholder}, which Reach showed you in place of "
        f"{_PLACEHOLDERS[placeholder]}. Writing it would destroy the real value. Leave that part out: send only the "
        "fields that change, or use a tool that edits only the lines that change. If neither is possible, ask the "
        "user to make the change.",
    )
