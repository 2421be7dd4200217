"""Caveats: facts that change what a result means, and that everything derived from the result repeats.

A read, a page, a saved selection, a cached answer, a replay and a task's outcome repeat a result's caveats as they are,
and a query adds its own. A call with a `$from` argument, and that call's result, repeat them after `Input 'orders_1':`.
A plan, and each step that refers to another, repeats them after `Step 'a':`. A Python tool or agent that calls or reads
through a session repeats them after `From list_orders:`, but another agent is not given the back end's own words.

A held call shows them in `approval.warnings`, the console, `reach approvals`, MCP's question and the webhook, and again
once it has run. The audit has the messages in `warnings`, and their kinds in `caveats`.

`session.get` returns a bare value. Inside a tool its caveats go to that tool's answer, and elsewhere to the
`agentreach` log. A value that a program copies by hand loses its caveats, so prefer `$from` and `session.read`.

Every caveat is shown in `text`, even when that overruns a very small budget; only one past 100 tokens may be shortened
there. An outcome lists at most 20 caveats of a kind, and then one that says that there are more.
"""

from collections import Counter
from collections.abc import Iterable
from itertools import chain
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

CaveatKind = Literal["truncated", "page", "fallback", "replayed", "hidden", "query", "backend"]
"""Why a result does not mean what it seems to.

- `truncated`: the result was cut at a limit.
- `page`: the result is one page of several.
- `fallback`: the result came from another tool, or is a fixed message.
- `replayed`: the result belongs to an earlier call, and nothing ran this time.
- `hidden`: secrets or masked values were taken out.
- `query`: a query skipped or reinterpreted rows.
- `backend`: anything else that a back end or its adapter said about the data.
"""

_WITHOUT_QUOTES: dict[CaveatKind, str] = {
    "page": "This is one page, and more follow.",
    "fallback": "This came from a fallback, because the tool failed.",
    "backend": "The back end gave a warning about the result, which an operator can read in the audit.",
}
_MOST_OF_A_KIND = 20
_LONGEST_MESSAGE = 4000


class Caveat(Struct, frozen=True, omit_defaults=True):
    """A fact that changes what a result means.

    Attributes:
        kind: The category of the fact, for programs.
        message: The fact as a sentence, for models and people.
        source: The input or step that the fact is about, which `message` then begins by naming. It is None when the
            fact is about the result that carries the caveat.
    """

    kind: CaveatKind
    message: str
    source: str | None = None


def inherited(caveats: Iterable[Caveat], source: str) -> list[Caveat]:
    """Rewords the caveats of some data for a result that was made from that data.

    Each message then names its source, so that "nothing ran" about an input is not taken to be about the new call. A
    caveat that already names a source keeps it, so messages do not grow along a chain of calls.

    Args:
        caveats: The caveats of the data.
        source: What to call the data, such as `Step 'orders'`.
    """
    return [each if each.source else Caveat(each.kind, f"{source}: {each.message}", source) for each in caveats]


def unquoted(caveats: Iterable[Caveat]) -> list[Caveat]:
    """Rewords caveats for an agent that may have no grant to read the result, by leaving out the back end's words."""
    return [Caveat(each.kind, _WITHOUT_QUOTES[each.kind]) if each.kind in _WITHOUT_QUOTES else each for each in caveats]


def merged(*groups: Iterable[Caveat]) -> list[Caveat]:
    """Joins groups of caveats in order, without repeats, into a list of bounded size.

    When a kind has too many caveats, one more caveat says that some are not listed. The first to be left out are those
    that only say of another source what a listed caveat says already.
    """
    caveats = list(dict.fromkeys(map(_shortened, chain(*groups))))
    if len(caveats) <= _MOST_OF_A_KIND:
        return caveats
    crowded = [kind for kind, count in Counter(caveat.kind for caveat in caveats).items() if count > _MOST_OF_A_KIND]
    for kind in crowded:
        notice = Caveat(kind, f"There are more caveats of the kind '{kind}' than can be listed.")
        alike = [caveat for caveat in caveats if caveat.kind == kind and caveat != notice]
        first = {caveat.message.removeprefix(f"{caveat.source}: "): caveat for caveat in reversed(alike)}
        distinct = set(first.values())
        listed = sorted(alike, key=lambda caveat: caveat not in distinct)[:_MOST_OF_A_KIND]
        caveats = [*(caveat for caveat in caveats if caveat.kind != kind or caveat in listed), notice]
    return caveats


def messages(caveats: Iterable[Caveat]) -> list[str]:
    """Gives the sentence of each caveat."""
    return [caveat.message for caveat in caveats]


def _shortened(caveat: Caveat) -> Caveat:
    if len(caveat.message) <= _LONGEST_MESSAGE:
        return caveat
    return replace(caveat, message=f"{caveat.message[: _LONGEST_MESSAGE - 1]}…")
