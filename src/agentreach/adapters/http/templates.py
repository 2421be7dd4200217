"""Templates for a tool's URL, headers, query and body, which are compiled once.

`{name}` stands for an argument, and `{{name}}` is the literal text `{name}`.

- `{name}` takes an argument of `input`, and alone keeps its type. `{{name}}` is the text `{name}`.
- An entry whose arguments were not given is left out.
- Spare arguments join a `body` that is an object, and go to the query beside any other. They never replace a fixed
  entry.
- A path value is one escaped segment; `""`, `.` and `..` are refused. An argument cannot be part of the host.
- A value that matches a `pattern` with a slash, such as `shelves/[^/]+`, keeps its slashes.
- A placeholder whose argument is left out takes that argument's `default`.
- The `Content-Type` header chooses the body's format: JSON, `application/x-www-form-urlencoded` or
  `multipart/form-data`, in which an object with `filename`, and `text` or `base64`, is a file.
- A `body` that is text is sent as written, with each value escaped for JSON, XML or a form.
"""

import re
from collections.abc import Callable

from agentreach.adapters.values import as_text
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError

PLACEHOLDER = re.compile(r"\{\{([^\W\d][\w.-]*)\}\}|\{([^\W\d][\w.-]*)\}")
ABSENT = object()
"""What a template that is one placeholder gives when its argument was not passed."""

Fill = Callable[[JsonObject], Json]


class Text:
    """A template of text, which is called with a tool's arguments.

    Args:
        template: The text with its placeholders.
        escape: Takes an argument's name and value, and returns the text to insert.
    """

    def __init__(self, template: str, escape: Callable[[str, Json], str] = lambda _, value: as_text(value)) -> None:
        self._escape = escape
        pieces = PLACEHOLDER.split(template)
        self._steps: list[tuple[str, str]] = []
        text = pieces[0]
        for literal, name, after in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
            if name:
                self._steps.append((text, name))
            text = after if name else f"{text}{{{literal}}}{after}"
        self._end = text
        self.names = {name for _, name in self._steps}

    def __call__(self, arguments: JsonObject) -> str:
        text = ""
        for before, name in self._steps:
            if (value := arguments.get(name)) is None:
                raise CallError("invalid_params", f"The request needs '{name}'. Call again with it.")
            text += before + self._escape(name, value)
        return text + self._end


class Value:
    """A template of a JSON value, whose `fill` takes a tool's arguments.

    A string that is only a placeholder keeps its argument's type. An entry whose arguments were all left out is left
    out too.
    """

    def __init__(self, template: Json) -> None:
        self.names: set[str] = set()
        self.fill = self._compile(template)

    def _compile(self, template: Json) -> Fill:
        if isinstance(template, dict):
            entries = [(key, self._compile(item)) for key, item in template.items()]
            return lambda arguments: {key: item for key, fill in entries if (item := fill(arguments)) is not ABSENT}
        if isinstance(template, list):
            fills = [self._compile(item) for item in template]
            return lambda arguments: [item for fill in fills if (item := fill(arguments)) is not ABSENT]
        if not isinstance(template, str):
            return lambda _: template
        text = Text(template)
        self.names |= text.names
        if (name := template[1:-1]) in text.names:
            return lambda arguments: arguments.get(name, ABSENT)
        return lambda arguments: ABSENT if text.names and text.names.isdisjoint(arguments) else text(arguments)
