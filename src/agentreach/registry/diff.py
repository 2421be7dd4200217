"""Definitions as a reviewer reads them."""

import difflib
import json
import re
from itertools import pairwise

from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError
from agentreach.core.secrets import REDACTED, Secrets
from agentreach.core.visible import visible

_PROSE = ("description", "examples", "input", "output")
_NAMED = re.compile(r"([\w-]+)(?:=|: )(.+)")


def scrubbed(definition: JsonObject, secrets: Secrets) -> JsonObject:
    """Keys that were written straight into a definition are known by where they stand."""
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
    return "\n".join(difflib.unified_diff([] if old is None else _lines(old), _lines(new), *labels, lineterm=""))


def _written_in(definition: JsonObject, secrets: Secrets) -> Secrets:
    _note("", {key: value for key, value in definition.items() if key not in _PROSE}, secrets)
    return secrets


def _note(name: str, value: Json, secrets: Secrets) -> None:
    if isinstance(value, dict):
        for key, inner in value.items():
            _note(key, inner, secrets)
    elif isinstance(value, list):
        # In a command line, a value is named by the option before it.
        for before, item in pairwise(["", *value]):
            _note(before if isinstance(before, str) and before.startswith("-") else "", item, secrets)
    elif isinstance(value, str) and name not in ("credential", "idempotency"):
        secrets.add_named(name, value)
        if named := _NAMED.fullmatch(value):
            secrets.add_named(*named.groups())


def _lines(definition: JsonObject) -> list[str]:
    text = json.dumps(definition, indent=2, sort_keys=True, ensure_ascii=False, default=str)
    return list(map(visible, text.split("\n")))
