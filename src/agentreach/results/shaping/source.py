"""Telling source code and diffs, which an agent may write back, from other text."""

import re
from collections.abc import Iterable

from agentreach.core.codec import Json
from agentreach.results.formats import LOG_LINE

_SAMPLE = 20_000
_SOURCE_FILE = re.compile(
    r"(?:\.(?:[cm]?[jt]sx?|pyi?|[ch](?:pp)?|cc|cs|go|rs|java|kts?|scala|swift|rb|php|pl|lua|r|dart|exs?|erl|hs|ml|clj"
    r"|zig|sh|bash|ps1|sql|s?css|vue|svelte|tf|proto|toml|ya?ml|ini|diff|patch)|\b(?:Makefile|Dockerfile))$"
)
_DIFF = re.compile(r"^(?:diff --git |@@ -\d[\d,]* \+\d[\d,]* @@)", re.MULTILINE)
_STATEMENT = re.compile(
    r"^[ \t]*+(?:\d++[\t:|→][ \t]*+)?"
    r"(?:(?:def|class|import|from|return|func|fn|pub|let|const|var|package|use|public|private|if|elif|else|for|while"
    r"|try|except|end|fi|done|export|SELECT|FROM|WHERE|INSERT|CREATE)\b(?![^\n]{0,400} \w++ \w++ \w++ \w++[ .,])"
    r"|#include|#define|//|/\*|[\w.\[\]]++ [-+:]?= \S|[\w.]++\([^\n]*\)\r?$|(?!\{\")[^\n]*[;{}]\r?$)",
    re.MULTILINE,
)
_FENCE = re.compile(r"^ *```", re.MULTILINE)


def is_source(text: str, arguments: Iterable[Json] = ()) -> bool:
    """Whether this is code or a diff, by the name of a file among the call's arguments or by its lines."""
    if any(isinstance(value, str) and "://" not in value and _SOURCE_FILE.search(value[-40:]) for value in arguments):
        return True
    head = text[:_SAMPLE]
    if head.startswith("#!") or _DIFF.search(head):
        return True
    middle = len(text) // 2
    sample = head + text[middle : middle + _SAMPLE]
    lines = sum(1 for line in sample.split("\n") if line.strip())
    documents = _FENCE.search(sample) or head.lstrip()[:1] in "<[{"
    is_log = LOG_LINE.match(head) or len(LOG_LINE.findall(sample)) > lines / 4
    return not (documents or is_log) and lines > 3 and len(_STATEMENT.findall(sample)) > lines / 4
