"""Keeps the bytes of the text files that a script reads, so that passing one on does not change it.

A script gets a text file as a `str`, which has lost the file's charset and byte order mark. Given to a file argument
unchanged, that text is sent as the bytes that it was read from. Any other text is sent in UTF-8, with a warning if the
script has read a file that was saved in another way. `{"text": …, "charset": …}` is always sent in that charset.

A script keeps the bytes of its latest such files, up to 16 MiB of base64.
"""

from functools import partial

from agentreach.core import codec, limits
from agentreach.core.codec import JsonObject
from agentreach.core.tool import Tool
from agentreach.files.arguments import with_texts_replaced
from agentreach.plans.steps import Step
from agentreach.scripts.script import Script

_KEPT_BYTES = 16 * 1024 * 1024
_AS_READ = "A text that the script passed on unchanged was sent as the bytes that it was read from, not as plain UTF-8."
_AS_UTF8 = (
    "The script read a file that is not plain UTF-8, and a text that it wrote was sent as UTF-8. "
    'To choose, give {"text":…,"charset":…}.'
)


def keep_download(script: Script, step: Step) -> None:
    """Notes which bytes a step's text was read from. The script keeps nothing else of the step's file."""
    file, text = script.files.pop(step.id, None), script.results.get(step.id)
    if not (file and isinstance(text, str)):
        return
    script.has_recoded |= file.base64 is not None
    if len(text) > limits.REQUEST_BYTES:
        return
    key, kept = codec.digest(text), script.originals
    # When two files have one text and different bytes, there is no telling which of them is passed on.
    kept[key] = file.base64 if kept.pop(key, file.base64) == file.base64 else None
    excess = sum(len(content or "") for content in kept.values()) - _KEPT_BYTES
    for oldest, content in kept.items():
        if excess <= 0:
            break
        kept[oldest], excess = None, excess - len(content or "")


def with_original_bytes(script: Script, step: Step, tool: Tool | None) -> JsonObject:
    """Returns a step's arguments, with its original bytes in place of each downloaded text that is given as a file."""
    if not (script.has_recoded and tool):
        return step.arguments
    return with_texts_replaced(step.arguments, tool, partial(_original, script))


def _original(script: Script, text: str) -> str | None:
    content = script.originals.get(codec.digest(text))
    if (warning := _AS_READ if content else _AS_UTF8) not in script.warnings:
        script.warnings.append(warning)
    return content
