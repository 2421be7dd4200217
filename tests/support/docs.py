"""The examples in the manual, for tests to run."""

import ast
import inspect
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def examples(page, language, heading=None):
    """The code blocks of a page such as "docs/routing.md": all of them, or those from `heading` on."""
    text = (ROOT / page).read_text("utf-8")
    if heading:
        text = text[re.search(rf"^#+ {re.escape(heading)}$", text, re.MULTILINE).end() :]
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


async def run_example(code, **names):
    """Runs code that may `await` at its top level, and gives its variables."""
    result = eval(compile(code, "<example>", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
    if inspect.iscoroutine(result):
        await result
    return names
