"""A command line in which the model's text is only ever data: never the program, a script or an option."""

import re
from collections.abc import Sequence
from pathlib import PurePath

from agentreach.adapters.command.template import Template
from agentreach.adapters.values import as_text, declared
from agentreach.core.call import Call
from agentreach.core.codec import Json
from agentreach.core.errors import CallError, ConfigError
from agentreach.core.spec import ToolSpec

# Each runs as code its first operand, which follows its options: a script's text, or the name of its file.
_INTERPRETER = re.compile(r"(?:a|ba|c|da|fi|k|mk|tc|z)?sh|(?:python|perl|ruby|node|php|[gm]?awk)[\d.]*")
_SCRIPT_OPTION = re.compile(r"-[a-zA-Z]*c|--(?:command|eval)")
# Each joins its arguments into a line for a shell.
_JOINER = re.compile(r"eval|watch|ssh|cmd|powershell|pwsh")
_LAUNCHER = re.compile(r"env|sudo|doas|nice|nohup|setsid|timeout|time|xargs|busybox|docker|podman|kubectl|uv|flock")


class Argv:
    def __init__(self, items: Sequence[str | list[str]], stdin: str | None, spec: ToolSpec) -> None:
        self._schemas = names = declared(spec)
        self._groups = [
            [Template(word, names) for word in ([item] if isinstance(item, str) else item)] for item in items
        ]
        self._stdin = Template(stdin or "", names)
        _check_that_values_are_data([word for group in self._groups for word in group], self._stdin)

    def fill(self, call: Call) -> tuple[list[str], bytes]:
        """The arguments and the standard input."""
        argv: list[str] = []
        options_ended = False
        for group in self._groups:
            values = [word.fill(call) for word in group]
            if None in values or [] in values:
                continue
            for word, value in zip(group, values, strict=True):
                for item in value if isinstance(value, list) else [value]:
                    argv.append(self._checked(word, item, call, options_ended) if word.names else item)
                options_ended |= word.literals == ["--"]
        stdin = self._stdin.fill(call)
        return argv, b"" if stdin is None else as_text(stdin).encode()

    def _checked(self, word: Template, value: Json, call: Call, options_ended: bool) -> str:
        text, name = as_text(value), word.names[0]
        if "\0" in text:
            raise CallError("invalid_params", f"'{name}' holds a NUL character, which no command line can carry.")
        # In --depth={n} the operator has named the option. In {n} and -{n}, the value would.
        names_option = text.startswith("-") and not word.literals[0].strip("-")
        if names_option and not options_ended and not all(self._listed(name, call) for name in word.names):
            raise CallError(
                "invalid_params",
                f"'{name}' would be read as an option, since it makes an argument that starts with '-'. "
                "Write a path as ./-name. For other values, the operator can put -- before it in `argv`.",
            )
        return text

    def _listed(self, name: str, call: Call) -> bool:
        """Whether the operator wrote the value."""
        schema = self._schemas[name]
        return name not in call.arguments or "enum" in schema or "enum" in schema.get("items", {})


def _check_that_values_are_data(words: list[Template], stdin: Template) -> None:
    if not words or words[0].names:
        raise ConfigError("`argv` must start with the program, which cannot come from an argument")
    programs = [PurePath(word.literals[0]).name.removesuffix(".exe") for word in words]
    for index, program in enumerate(programs if _LAUNCHER.fullmatch(programs[0]) else programs[:1]):
        rest = words[index + 1 :]
        if _INTERPRETER.fullmatch(program):
            code = _code(rest, stdin)
        else:
            code = rest if _JOINER.fullmatch(program) else []
        for name in (name for word in code for name in word.names):
            raise ConfigError(
                f"{program} would run '{{{name}}}' as code. Pass it as an argument of its own, "
                f"""as in [sh, -c, 'du -s -- "$1"', sh, "{{{name}}}"]"""
            )


def _code(words: list[Template], stdin: Template) -> list[Template]:
    """The words, of those after an interpreter, that it could run."""
    scripts = (index + 1 for index, word in enumerate(words) if _SCRIPT_OPTION.fullmatch(word.literals[0]))
    operands = (index for index, word in enumerate(words) if not word.literals[0].startswith("-"))
    first = next(operands, None)
    if first is None:
        return [*words, stdin]
    # The first operand may be an option's value, as in `bash -o pipefail -c SCRIPT`.
    script = next(scripts, first) if words[first - 1].literals[0][-1:] in ("o", "O", "W", "X") else first
    return words[: max(first, script) + 1]
