"""Holds a source's new and changed tools for review, and shows definitions to the reviewer without their secrets.

A model therefore reads only the definitions that were in the source's first listing, or that an operator accepted.

The first list of tools that an MCP server or a remote description gives is accepted. A later change to a tool's
description, schemas or danger hints is held, and agents keep seeing the accepted one. A tool that the source adds later
is held too, and no agent can see or call it, whatever its grants. Both apply to what changed while Reach was down. The
order of keys is no change. `reach changes` shows each diff, with invisible characters spelt out, and
`reach changes accept ID` or `reject ID` decides. An id names one exact change. Operations that first appear when you
change an OpenAPI source's filters or `references` are accepted like a first list.

Where a held change makes a tool more dangerous, its calls need approval until the review. Local files need no review.
`reach init --from` sets `follow_changes: true` on the sources that it imports.
"""

import difflib
import json
import re
from dataclasses import replace
from itertools import pairwise

from agentreach.core import codec
from agentreach.core.adapter import INSTRUCTIONS, Listing, Offer
from agentreach.core.call import Statement
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError
from agentreach.core.secrets import REDACTED, Secrets
from agentreach.storage.registry import UNACCEPTED, UpstreamTable
from agentreach.text.visible import visible
from agentreach.util.threads import run_in_thread

_LISTED = ""
"""The name of a placeholder row, which records that a source was seen although its first listing had no tools."""


async def reviewed(table: UpstreamTable, source: str, listing: Listing, *, fresh: bool) -> dict[str, Offer | None]:
    """Compares a source's offers with the accepted definitions.

    A source's first listing is accepted whole.

    Args:
        table: The accepted and held definitions.
        source: The source's name.
        offers: The tools that the source lists.
        fresh: Whether the listing was just fetched. Only a fresh listing is recorded, because an old listing would
            propose to undo what has been accepted since.

    Returns:
        For each offer that differs, by name, its accepted form, or None if the tool is new.
    """
    tools = {offer.name: offer for offer in listing.offers if offer.passthrough in (None, INSTRUCTIONS)}
    digests = await run_in_thread(lambda: {name: digest_of(offer) for name, offer in tools.items()})
    known = await table.digests(source)
    selection = codec.digest(listing.selection)
    if fresh and (
        statements := await run_in_thread(_changes_to_store, table, source, tools, digests, known, selection)
    ):
        await table.write(statements)
        known = await table.digests(source)
    held: dict[str, Offer | None] = {}
    for name, digest in digests.items() if known else ():
        if name not in known or known[name][0] == UNACCEPTED:
            held[name] = None
        elif known[name][0] != digest:
            held[name] = _as_accepted(tools[name], await table.accepted(source, name))
    return held


def _as_accepted(offer: Offer, settings: JsonObject) -> Offer:
    """Returns the offer with its accepted settings. It needs approval if the change may have made it riskier."""
    hint = settings.pop("hint")
    # Unless the tool is called by its name alone, the new description shapes the request, and may make a GET a DELETE.
    reshaped = offer.target != offer.name and offer.effect not in (hint, "read")
    # A server that now calls its tool more dangerous is believed at once, since the call reaches the tool as it is now.
    riskier = offer.effect != hint and (offer.effect == "destructive" or hint == "read")
    if reshaped or riskier:
        settings |= {"confirm": True, "retry": 0}
    return replace(offer, effect=hint, settings=settings)


def digest_of(offer: Offer) -> str:
    """Returns a digest of the parts of an offer that are reviewed."""
    return codec.digest(_read(offer))


def _changes_to_store(
    table: UpstreamTable,
    source: str,
    tools: dict[str, Offer],
    digests: dict[str, str],
    known: dict[str, tuple[str, str | None]],
    selection: str,
) -> list[Statement]:
    """Returns the statements that record how a listing differs from what the store knows."""
    statements = [table.gone(source, name) for name in sorted(known.keys() - digests) if known[name][0] == UNACCEPTED]
    is_reselected = _LISTED in known and known[_LISTED][0] != selection
    if is_reselected:
        statements.append(table.replace_digest(source, _LISTED, selection))
    elif _LISTED not in known:
        statements.append(table.first_seen(source, _LISTED, selection, None))
    for name, digest in sorted(digests.items()):
        if name not in known and (is_reselected or not known):
            statements.append(table.first_seen(source, name, digest, _read(tools[name])))
        elif name not in known:
            statements.append(table.first_seen(source, name, UNACCEPTED, None))
            statements.append(table.hold(source, name, digest, _read(tools[name])))
        elif digest not in known[name]:
            statements.append(table.hold(source, name, digest, _read(tools[name])))
        elif digest == known[name][0] and known[name][1]:
            statements.append(table.undone(source, name))
    return statements


def _read(offer: Offer) -> JsonObject:
    return {**offer.settings, "hint": offer.effect}


_PROSE = ("description", "examples", "input", "output")
_NAMED = re.compile(r"([\w-]+)(?:=|: )(.+)")


def scrubbed(definition: JsonObject, secrets: Secrets) -> JsonObject:
    """Returns a definition with its secrets redacted.

    A key that was written straight into the definition is recognised by the name of its field, header or option.
    """
    clean: JsonObject = _written_in(definition, Secrets(secrets.not_secret)).redact(secrets.redact(definition))
    return clean


def refuse_scrubbed(definition: JsonObject) -> None:
    """Refuses a definition that has the placeholder where a secret belongs, as one that `scrubbed` gave out does."""
    if _written_in({key: value for key, value in definition.items() if key != "mock"}, Secrets()).found_in(
        REDACTED.encode()
    ):
        message = f"Nothing was changed: the definition holds {REDACTED} in place of a secret. Put the secret back in."
        raise CallError("invalid_params", message)


def diff(old: JsonObject | None, new: JsonObject, labels: tuple[str, str]) -> str:
    """Returns a unified diff of two definitions, with invisible characters made visible."""
    return "\n".join(difflib.unified_diff([] if old is None else _lines(old), _lines(new), *labels, lineterm=""))


def _written_in(definition: JsonObject, secrets: Secrets) -> Secrets:
    """Adds the secrets that are written in a definition to `secrets`, and returns `secrets`."""
    _collect_secrets("", {key: value for key, value in definition.items() if key not in _PROSE}, secrets)
    return secrets


def _collect_secrets(name: str, value: Json, secrets: Secrets) -> None:
    if isinstance(value, dict):
        for key, inner in value.items():
            _collect_secrets(key, inner, secrets)
    elif isinstance(value, list):
        # In a command line, a value is named by the option before it.
        for before, item in pairwise(["", *value]):
            _collect_secrets(before if isinstance(before, str) and before.startswith("-") else "", item, secrets)
    elif isinstance(value, str) and name not in ("credential", "list_credential", "idempotency"):
        secrets.add_named(name, value)
        if named := _NAMED.fullmatch(value):
            secrets.add_named(*named.groups())


def _lines(definition: JsonObject) -> list[str]:
    text = json.dumps(definition, indent=2, sort_keys=True, ensure_ascii=False, default=str)
    return list(map(visible, text.split("\n")))
