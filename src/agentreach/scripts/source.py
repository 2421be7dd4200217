"""Adapts a script to Monty, which lacks a few things that a model expects of Python. Each line keeps its number."""

import ast
import builtins
import re
import warnings

from agentreach.util.threads import run_in_thread

PRELUDE_LINES = 2

# Monty cannot define an exception class, so ToolError is another name for one that scripts have no other use for.
_PRELUDE = "import asyncio, json; ToolError = asyncio.InvalidStateError"
# Nor can its exceptions have attributes, so these functions take them from the text, which is `code: message`.
_ATTRIBUTES = {
    name: f"; _error_{name} = lambda e: str(e).partition(': ')[{part}] if isinstance(e, ToolError) else e.{name}"
    for name, part in (("code", 0), ("message", 2))
}
_USES_ATTRIBUTE = re.compile(r"\.(?:code|message)\b")
_LOOP_VARIABLES = re.compile(r"\bfor\b(?=(.{1,200}?)\bin\b)", re.DOTALL)
_BUILTINS = frozenset(name for name in dir(builtins) if name.islower() and not name.startswith("_"))
_FILENAME = "<script>"

warnings.filterwarnings("ignore", module=_FILENAME)


async def for_monty(code: str) -> str:
    """Returns the code to run: the script, after the lines that define ToolError and declare its loop variables.

    In a top-level comprehension such as `[id for id in ids]`, Monty 1.7 takes `id` to be the built-in function unless
    the module assigns to that name somewhere. An assignment that never runs is enough.
    """
    prelude = _PRELUDE
    if "except" in code and _USES_ATTRIBUTE.search(code):
        prelude += "".join(_ATTRIBUTES.values())
        code = await run_in_thread(_with_attributes_as_calls, code, heavy=True)
    names = _BUILTINS.intersection(re.findall(r"\w+", " ".join(_LOOP_VARIABLES.findall(code))))
    return f"{prelude}\nif False: {''.join(f'{name} = ' for name in sorted(names))}None\n{code}"


def _with_attributes_as_calls(code: str) -> str:
    """Writes `error.code` as `_error_code(error)`, and likewise `message`, for each name that an `except` binds."""
    try:
        nodes = [*ast.walk(ast.parse(code, _FILENAME))]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return code  # Monty reports the mistake.
    errors = {node.name for node in nodes if isinstance(node, ast.ExceptHandler)}
    uses = [
        (node.lineno - 1, node.col_offset, node.value.id, node.attr)
        for node in nodes
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load) and node.attr in _ATTRIBUTES
        if isinstance(node.value, ast.Name) and node.value.id in errors
    ]
    lines = code.encode().splitlines(keepends=True)
    for number, start, name, attribute in sorted(uses, reverse=True):
        line, written = lines[number], f"{name}.{attribute}".encode()
        # Python 3.11 misplaces the parts of some f-strings.
        if line.startswith(written, start):
            lines[number] = line[:start] + f"_error_{attribute}({name})".encode() + line[start + len(written) :]
    return b"".join(lines).decode()
