"""YAML 1.2 on libyaml: `NO`, `on`, `12:30`, `0123` and dates stay text, and keys are always text, as in JSON."""

import re
from typing import Any

import yaml

from agentreach.core.codec import exact_number
from agentreach.core.errors import ConfigError

_TAG = "tag:yaml.org,2002:"
_SCALARS = (
    ("null", r"~|null|Null|NULL|", ["~", "n", "N", ""]),
    ("bool", r"true|True|TRUE|false|False|FALSE", "tTfF"),
    ("int", r"[-+]?(?:0|[1-9][0-9]*)", "-+0123456789"),
    ("float", r"[-+]?(?:\.[0-9]+|(?:0|[1-9][0-9]*)(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?", "-+.0123456789"),
    ("merge", r"<<", "<"),
)
_ADVICE = {
    "flow": "Inside braces or brackets, put quotes around a value that holds ${…}, a comma or a colon.",
    "cannot start any token": "Indent with spaces, not tabs, and quote a value that starts with a symbol.",
    "tab character": "Indent with spaces, not tabs.",
    "mapping values are not allowed": "Check the indentation, and quote a value that holds a colon.",
    "escape character": "Write a Windows path in single quotes.",
    "alias": 'Quote a value that starts with *, as in "*".',
}
_ODD_SPACE = "[\u00a0\u3000]"
_PASTED = {
    r"^ *```": "a Markdown fence. Delete it",
    rf"^ *(- *)?{_ODD_SPACE}|^[ -]*[\w$-]+:{_ODD_SPACE}": "a no-break or full-width space. Type a plain one",
    r"^[ -]*[a-zA-Z_]+：": "a full-width colon. Type : and a space",
}
"""What a web page or an input method leaves, which looks right and is not YAML."""


class Loader(yaml.CSafeLoader):
    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012 (PyYAML's own way to start afresh)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != _TAG + "merge":
                key.tag = _TAG + "str"
        return super().construct_mapping(node, deep)


for _name, _pattern, _first in _SCALARS:
    Loader.add_implicit_resolver(_TAG + _name, re.compile(rf"(?:{_pattern})\Z"), list(_first))
Loader.add_constructor(_TAG + "float", lambda _, node: exact_number(node.value))


def _check_keys(node: yaml.Node, name: str, seen: set[int]) -> None:
    if id(node) in seen or isinstance(node, yaml.ScalarNode):
        return
    seen.add(id(node))
    lines: dict[str, int] = {}
    for child in node.value:
        if isinstance(node, yaml.MappingNode):
            key, child = child
            line = key.start_mark.line + 1
            if not getattr(key, "style", True) and re.match(_ODD_SPACE, key.value):
                raise ConfigError(
                    f"{name}:{line}: this line is indented with no-break or full-width spaces. Use plain ones."
                )
            if str(key.value) in lines:
                raise ConfigError(f"{name}:{line}: '{key.value}' is already given on line {lines[key.value]}")
            lines[str(key.value)] = line
        _check_keys(child, name, seen)


def pasted(content: bytes, name: str) -> ConfigError | None:
    """For a file that has failed: the likely cause, where it is one that the eye would miss."""
    for number, line in enumerate(content.decode("utf-8-sig", "replace").split("\n"), 1):
        for pattern, cause in _PASTED.items():
            if re.search(pattern, line):
                return ConfigError(f"{name}:{number}: this line has {cause}.")
    return None


def parse(content: bytes, name: str, *, unique_keys: bool = True) -> tuple[Any, yaml.Node | None]:
    """The document's value, and its nodes, which know their lines."""
    loader = Loader(content)
    try:
        node = loader.get_single_node()
        if node and unique_keys:
            _check_keys(node, name, set())
        return (loader.construct_document(node) if node else None), node
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        message = f"{name}:{line}: not valid YAML: {error.problem} {error.context or ''}".strip()
        advice = next((text for words, text in _ADVICE.items() if words in message), "")
        hint = f"\n{cause}" if (cause := pasted(content, name)) else ""
        raise ConfigError(f"{message}. {advice}".strip() + hint) from None
    except yaml.YAMLError as error:
        raise ConfigError(f"{name}: not readable as YAML; save it as UTF-8 ({str(error).splitlines()[0]})") from None
    finally:
        loader.dispose()
