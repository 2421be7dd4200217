"""Builds a command line in which the model's text is only ever data, and never the program, a script or an option.

`{name}` in a setting stands for an argument. Only a name that the tool's `input` declares is a placeholder, so the
braces of awk, jq or JSON need no escaping. `{{name}}` writes such a name literally.

A number, boolean or object becomes one word of JSON. A list that is alone in its word becomes one word for each item.

A value that would make a word start with `-` is refused with `invalid_params`. It is allowed after a `--` in `argv`,
inside an option that you named (`--depth={n}`), and where the schema's `enum` lists it. The `--` must come after the
program that gets the value: in `[sudo, --, rm, "{path}"]` it is sudo's. With `find`, none counts.

Numbers, booleans and `enum` values are allowed where free text would be run. A program is recognised in any case, with
any path, and with or without `.exe`. Each call is checked again as it will run, since an absent argument or a list
moves the words after it.
"""

import re
from collections.abc import Collection, Sequence

from agentreach.adapters.command.scripts import STDIN, code_among, ends_of_options
from agentreach.adapters.common import check_key_is_sent
from agentreach.adapters.values import argument, as_text, declared
from agentreach.core.call import Call
from agentreach.core.codec import Json
from agentreach.core.errors import CallError, ConfigError
from agentreach.core.spec import ToolSpec


class Template:
    """One word of a command line, or its standard input, which may hold placeholders.

    Args:
        text: The word as the operator wrote it.
        declared: The names that count as placeholders.
    """

    def __init__(self, text: str, declared: Collection[str]) -> None:
        self.text = text
        self.literals = [""]
        """The text before, between and after the placeholders."""
        self.names: list[str] = []
        for piece in re.split(r"(\{\{[\w.-]+\}\}|\{[\w.-]+\})", text):
            if piece[:1] + piece[-1:] == "{}" and piece[1:-1] in declared:
                self.names.append(piece[1:-1])
                self.literals.append("")
            else:
                escaped = piece[:2] + piece[-2:] == "{{}}" and piece[2:-2] in declared
                self.literals[-1] += piece[1:-1] if escaped else piece

    def fill(self, call: Call) -> Json:
        """Returns the word with a call's arguments filled in, or None if any of those arguments is absent.

        A word that is only a placeholder keeps its argument's type.
        """
        values = [argument(call, name) for name in self.names]
        if self.literals == ["", ""]:
            return values[0]
        if None in values:
            return None
        return self.literals[0] + "".join(map(str.__add__, map(as_text, values), self.literals[1:]))


class Argv:
    """A command line with placeholders, checked so that no argument of free text is run as code.

    Args:
        items: The `argv` setting. An inner list is a group of words that are kept or left out together.
        stdin: The template of the standard input.
        spec: The tool's settings, which declare its arguments.

    Raises:
        ConfigError: An argument would be the program or a script.
    """

    def __init__(self, items: Sequence[str | list[str]], stdin: str | None, spec: ToolSpec) -> None:
        self._schemas = names = declared(spec)
        self._groups = [
            [Template(word, names) for word in ([item] if isinstance(item, str) else item)] for item in items
        ]
        self._stdin = Template(stdin or "", names)
        words = [word for group in self._groups for word in group]
        if not words or words[0].names:
            raise ConfigError("`argv` must start with the program, which cannot come from an argument")
        check_key_is_sent(spec, [name for word in (*words, self._stdin) for name in word.names])
        texts = [word.text for word in words]
        self._ends = [words[place] for place in ends_of_options(texts)]
        if name := self._run_as_code(list(zip(words, texts, strict=True)), self._schemas):
            raise ConfigError(
                f"this would run '{{{name}}}' as code. List its values in an `enum`, or pass it to a script "
                f"""as an argument of its own, as in [sh, -c, 'du -s -- "$1"', sh, "{{{name}}}"]"""
            )

    def fill(self, call: Call) -> tuple[list[str], bytes]:
        """Returns the command line and the standard input for a call."""
        argv: list[str] = []
        line: list[tuple[Template, str]] = []
        options_ended = dropped = False
        for group in self._groups:
            values = [word.fill(call) for word in group]
            if None in values or [] in values:
                dropped = len(group) == 1
                continue
            for word, value in zip(group, values, strict=True):
                for item in value if isinstance(value, list) else [value]:
                    argv.append(text := self._checked(word, item, call, options_ended) if word.names else item)
                    # Past the --, a value such as -c must not be read as some interpreter's option.
                    line.append((word, text.lstrip("-") if options_ended and word.names else text))
                # An option whose value was left out would take the -- as its value.
                options_ended |= word in self._ends and not (dropped and argv[-2].startswith("-"))
                dropped = False
        # The line is checked again, because a word that is left out, or a list, moves the words that follow it.
        if name := self._run_as_code(line, call.arguments):
            raise CallError(
                "invalid_params",
                f"'{name}' would take the place of a program or script. Give every argument, each as one value.",
            )
        stdin = self._stdin.fill(call)
        return argv, b"" if stdin is None else as_text(stdin).encode()

    def _run_as_code(self, line: list[tuple[Template, str]], given: Collection[str]) -> str | None:
        """Returns the first of the given arguments that can be any text and that stands where code is expected."""
        found = code_among([text for _, text in line])
        code = (self._stdin if word is STDIN else line[word.place][0] for word in found)
        return next((name for word in code for name in word.names if name in given and self._is_free(name)), None)

    def _is_free(self, name: str) -> bool:
        schema = self._schemas[name]
        return schema.get("type") not in ("integer", "number", "boolean") and "enum" not in schema

    def _checked(self, word: Template, value: Json, call: Call, options_ended: bool) -> str:
        text, name = as_text(value), word.names[0]
        if "\0" in text:
            raise CallError("invalid_params", f"'{name}' holds a NUL character, which no command line can carry.")
        # In --depth={n} the operator has named the option. In {n} and -{n}, the value would.
        names_option = text.startswith("-") and not word.literals[0].strip("-")
        if names_option and not options_ended and not all(self._is_operators_value(name, call) for name in word.names):
            raise CallError(
                "invalid_params",
                f"'{name}' would be read as an option, since it makes an argument that starts with '-'. "
                "Write a path as ./-name. For other values, the operator can put -- before it in `argv`.",
            )
        return text

    def _is_operators_value(self, name: str, call: Call) -> bool:
        """Tells whether the operator wrote the argument's value, as its default or in an `enum`."""
        schema = self._schemas[name]
        return name not in call.arguments or "enum" in schema or "enum" in schema.get("items", {})
