"""The settings for running with no back end, and the placeholders that then stand for unset variables."""

import re
import secrets
from collections.abc import Callable
from typing import Any, Literal

from pydantic.json_schema import SkipJsonSchema

from agentreach.core.codec import JsonObject
from agentreach.core.model import LocalPath, Location, Model
from agentreach.core.spec import ToolSettings

Mock = JsonObject | str | SkipJsonSchema[Callable[..., Any]]
"""The settings of the `mock` adapter, which that adapter checks."""


class MockOverride(Model):
    """A mock that answers in place of a tool's back end."""

    mock: Mock
    """`{data: …}`, or a function of the arguments, given as itself or as `file.py:function`."""


class SourceOverride(ToolSettings):
    """The settings that replace those which a source gives one of its tools."""

    mock: Mock | None = None
    """Answers in place of the source: `{data: …}`, or a function of the arguments as `file.py:function`."""


class RecordingSettings(Model):
    """A file of back ends' answers, with secrets and masked values hidden."""

    path: LocalPath
    """The file that holds the answers."""
    mode: Literal["record", "replay"]
    """`record` calls the back ends and saves their answers. `replay` serves those answers, and calls no back end."""


# A placeholder may become an access key, so nobody must be able to guess it.
_UNGUESSABLE = secrets.token_hex(8)
_ADDRESS_KEY = re.compile(r"(url|issuer|endpoint|opensearch|elasticsearch|webhook|openapi|wsdl|graphql|a2a)$")
_SCHEMES = {"sql": "postgresql", "store": "postgresql", "redis": "redis", "websocket": "wss"}


def placeholder(name: str, where: Location, before: str, after: str) -> str:
    """Returns a value for an unset variable that has the form which its setting expects, and leads nowhere.

    Args:
        name: The variable's name.
        where: The location of the setting.
        before: The setting's text before the variable.
        after: The setting's text after the variable.
    """
    word, key = f"unset-{re.sub('[^a-z0-9]+', '-', name.lower())[:30]}-{_UNGUESSABLE}", str(where[-1])
    if key == "port" or (name.upper().endswith("PORT") and before.endswith(":")):
        return "1"
    if "://" in before or "}" in before:
        return word
    kind = str(where[-2]) if key in ("url", "dsn") and len(where) > 1 else key
    if kind in _SCHEMES:
        return f"{_SCHEMES[kind]}://{word}.invalid"
    if _ADDRESS_KEY.search(key) or after.startswith("/") or name.upper().endswith(("URL", "URI")):
        return f"https://{word}.invalid"
    return word
