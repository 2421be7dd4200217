"""What to tell someone whose file is not YAML."""

import re

import yaml

from agentreach.core.errors import ConfigError

ODD_SPACES = "\u00a0\u3000"

_ADVICE = {
    "nesting depth": "Flatten it.",
    "flow": "Inside braces or brackets, put quotes around a value that holds ${…}, a comma or a colon.",
    "cannot start any token": "Indent with spaces, not tabs, and quote a value that starts with a symbol.",
    "tab character": "Indent with spaces, not tabs.",
    "mapping values are not allowed": "Check the indentation, and quote a value that holds a colon.",
    "escape character": "Write a Windows path in single quotes.",
    "alias": 'Quote a value that starts with *, as in "*".',
}
_PASTED = {
    r" *```": "a Markdown fence. Delete it",
    rf" *(- *)?[{ODD_SPACES}]|[ -]*+[\w$-]+:[{ODD_SPACES}]": "a no-break or full-width space. Type a plain one",
    r"[ -]*[a-zA-Z_]+：": "a full-width colon. Type : and a space",
}
"""What a web page or an input method leaves, which looks right and is not YAML."""


def pasted(content: bytes, name: str) -> ConfigError | None:
    """For a file that has failed: the likely cause, where it is one that the eye would miss."""
    for number, line in enumerate(content.decode("utf-8-sig", "replace").split("\n"), 1):
        for pattern, cause in _PASTED.items():
            if re.match(pattern, line):
                return ConfigError(f"{name}:{number}: this line has {cause}.")
    return None


def explained(error: yaml.YAMLError, content: bytes, name: str) -> ConfigError:
    if not isinstance(error, yaml.MarkedYAMLError):
        return ConfigError(f"{name}: not readable as YAML; save it as UTF-8 ({str(error).splitlines()[0]})")
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    problem = f"{error.problem} {error.context or ''}".strip()
    advice = next((text for words, text in _ADVICE.items() if words in problem), "")
    hint = f"\n{cause}" if (cause := pasted(content, name)) else ""
    return ConfigError(f"{name}:{line}: not valid YAML: {problem}. {advice}".strip() + hint)
