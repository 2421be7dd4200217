"""The server settings in a PostgreSQL URL, applied to each transaction instead of to the session.

A pooler refuses or ignores settings that are sent when connecting, and it lends one session to many clients. A setting
that is local to a transaction holds behind any pooler, and ends before another client gets the session.
"""

import re
from urllib.parse import SplitResult, parse_qsl, urlencode

# The driver reads these itself, or they identify the client, which poolers keep track of.
_FOR_CONNECTING = re.compile(
    r"host|port|dbname|database|user|password|passfile|service|ssl.*|target_session_attrs|krbsrvname|gsslib"
    r"|channel_binding|connect_timeout|application_name|client_encoding"
)
# Hosted databases route by the other words of `options`, such as `endpoint=…` and `--cluster=…`.
_OPTION = re.compile(r"(?<!\S)(?:-c\s*|--(?!cluster=))([\w.-]+)=((?:\\.|\S)*)")
_TRANSACTION_MODE = re.compile(r"(?:default_)?(transaction_(?:isolation|read_only|deferrable))")


def split_settings(address: SplitResult) -> tuple[SplitResult, dict[str, str]]:
    """Returns the address without its server settings, and those settings, including the `-c` ones in `options`."""
    given = dict(parse_qsl(address.query))
    options = given.pop("options", "")
    settings = {name.replace("-", "_"): re.sub(r"\\(.)", r"\1", value) for name, value in _OPTION.findall(options)}
    settings |= given
    kept = {name: settings.pop(name) for name in list(settings) if _FOR_CONNECTING.fullmatch(name)}
    if routing := _OPTION.sub("", options).strip():
        kept["options"] = routing
    return address._replace(query=urlencode(kept)), settings


def begin_script(settings: dict[str, str], *, write: bool) -> str:
    """Returns the SQL that opens a transaction with these settings. No setting can make a read's writable."""
    modes, others = [], []
    for name, value in settings.items():
        if mode := _TRANSACTION_MODE.fullmatch(name.lower()):
            # The transaction has begun, so a default would come too late. Modes must be set before any query.
            modes.append(f"SET LOCAL {mode[1]} = {_literal(value)}")
        else:
            # SET would take a list such as `shop,public` for one name.
            others.append(f"SELECT pg_catalog.set_config({_literal(name)}, {_literal(value)}, true)")
    if not write:
        modes.append("SET TRANSACTION READ ONLY")
    return ";".join(["BEGIN", *modes, *others])


def _literal(text: str) -> str:
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"
