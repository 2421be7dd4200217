"""Keeps a table file from being read without its header, by which a field mask finds its column.

This concerns a call that names a CSV or TSV file and skips its start, with an argument such as `tail`, `offset` or
`start_line`. Under a field mask for the model, the call is refused. Under one for the record alone, it runs, and the
audit keeps it without its result.
"""

import re

from agentreach.core.call import Call
from agentreach.core.codec import Json
from agentreach.core.errors import CallError
from agentreach.core.nesting import provenance_of
from agentreach.core.provenance import Provenance
from agentreach.core.spec import field_key
from agentreach.redaction.selection import Maskers
from agentreach.redaction.withheld import texts_in

_TABLE_FILE = re.compile(r"\.[ct]sv$", re.IGNORECASE)
_COUNTS = frozenset(
    {"tail", "last", "lastlines", "skip", "skiplines", "skiprows", "offset", "lineoffset", "startindex"}
)
_LINE_NUMBERS = frozenset({"startline", "linestart", "fromline", "firstline", "startrow", "linerange"})
"""An edit names its lines in the same way, so these count only in a read."""


def check_header_is_read(call: Call, maskers: Maskers) -> None:
    """Refuses, or withholds from the record, a call that would return a table's rows without their header."""
    arguments = call.arguments
    skipping = next((name for name, value in arguments.items() if _skips_start(call, field_key(name), value)), None)
    if not (skipping and any(isinstance(each, str) and _TABLE_FILE.search(each[-4:]) for each in arguments.values())):
        return
    if maskers.model and maskers.model.has_fields:
        raise CallError(
            "forbidden",
            f"Not run: the operator masks some fields, and with '{skipping}' the table would come without the header "
            f"that names them. Leave out '{skipping}', and then page or filter the result with read_result.",
        )
    if maskers.record and maskers.record.has_fields:
        provenance_of(call).absorb(Provenance(withheld=True, public=texts_in(arguments)), grants=False)


def _skips_start(call: Call, name: str, value: Json) -> bool:
    first = value[0] if isinstance(value, list) and value else value
    if name == "viewrange" or (name in _LINE_NUMBERS and call.tool.effect == "read"):
        return first not in (None, 0, 1, "0", "1", "")
    return name in _COUNTS and first not in (None, 0, "0", "")
