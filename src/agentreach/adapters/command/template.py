"""`{name}` in a setting stands for an argument.

Only a name that the tool's `input` declares is a placeholder, so the braces of awk, jq or JSON need no escaping.
`{{name}}` writes such a name literally.
"""

import re
from collections.abc import Collection

from agentreach.adapters.values import argument, as_text
from agentreach.core.call import Call
from agentreach.core.codec import Json


class Template:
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
        """A lone placeholder keeps its argument's type. None if any of the arguments is absent."""
        values = [argument(call, name) for name in self.names]
        if self.literals == ["", ""]:
            return values[0]
        if None in values:
            return None
        return self.literals[0] + "".join(map(str.__add__, map(as_text, values), self.literals[1:]))
