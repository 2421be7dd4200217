"""Which words of a command line a well-known interpreter would run as code."""

import re
from pathlib import PurePath

from agentreach.adapters.command.template import Template

# Each interpreter's options that take a value which is not code.
_INTERPRETERS = {
    r"(a|ba|c|da|fi|k|mk|tc|z)?sh": r"[-+][a-zA-Z]*[oO]|--rcfile|--init-file",
    r"python[\d.]*": r"-[WX]",
    r"[gm]?awk": r"-[vF]",
    r"perl|ruby|node|php": r"-[Id]|--require|--import",
}
# These join their arguments into a line for a shell.
_JOINERS = {"eval", "watch", "ssh", "su", "cmd", "powershell", "pwsh"}
_LAUNCHERS = re.compile(r"env|sudo|doas|nice|nohup|setsid|timeout|time|xargs|busybox|docker|podman|kubectl|uv|flock")


def code_among(words: list[Template], stdin: Template) -> list[Template]:
    programs = [PurePath(word.literals[0]).name.removesuffix(".exe") for word in words]
    for after, program in enumerate(programs if _LAUNCHERS.fullmatch(programs[0]) else programs[:1], 1):
        if program in _JOINERS:
            return words[after:]
        for name, valued in _INTERPRETERS.items():
            if re.fullmatch(name, program):
                return _up_to_the_script(words[after:], valued, stdin)
    return []


def _up_to_the_script(words: list[Template], valued: str, stdin: Template) -> list[Template]:
    """The script, as text or a file's name, is the first word that is no option. Without one it is read from stdin."""
    code, texts = [], ["", *(word.literals[0] for word in words), ""]
    for word, before, text, following in zip(words, texts, texts[1:], texts[2:], strict=False):
        if re.fullmatch(valued, before) or re.fullmatch(valued, text):
            continue
        code.append(word)
        if text in ("-", "-s"):
            break
        if not text.startswith(("-", "+")) and not before == following == "-e":
            return code
    return [*code, stdin]
