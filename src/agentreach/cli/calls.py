"""The commands that list, find and call tools, read results and follow tasks."""

from typing import Any

import click

from agentreach.cli.common import FAILED, runs, wants_json
from agentreach.cli.completion import remember_tools, tool_argument
from agentreach.cli.output import print_json, print_outcome, print_table, printable
from agentreach.cli.sessions import json_object, opened, run_to_end, session_options

_budget = click.option("--budget", type=click.IntRange(1), help="Tokens of the result to show.")
_hint = click.option("--hint", help="A tool, category or tag to prefer.")


@click.command()
@session_options
@runs
async def tools(**who: Any) -> None:
    """List the tools."""
    async with opened(**who, mode="inspect") as session:
        listed = await session.catalog()
    if wants_json():
        return print_json({"tools": listed})
    remember_tools(tool.name for tool in listed)
    rows = ((tool.name, tool.effect, tool.description.partition("\n")[0]) for tool in listed)
    return print_table(("tool", "effect", "description"), rows, empty="No tools.")


@click.command()
@tool_argument
@session_options
@runs
async def describe(tool: str, **who: Any) -> None:
    """Show what a tool does, and the arguments that it takes."""
    from agentreach.core.model import suggest

    async with opened(**who, mode="inspect", tool=tool) as session:
        if (view := await session.describe(tool)) is None:
            names = [each.name for each in await session.catalog()]
            raise click.ClickException(printable(f"There is no tool named '{tool}'. {suggest(tool, names)}"))
    if wants_json():
        return print_json(view)
    click.echo(printable(f"{view.name} ({view.effect}): {view.description}\n"))
    schemas = {name: each if isinstance(each, dict) else {} for name, each in view.input.get("properties", {}).items()}
    rows = (
        (name, each.get("type"), "yes" if name in view.input.get("required", ()) else "", each.get("description"))
        for name, each in schemas.items()
    )
    return print_table(("argument", "type", "required", "description"), rows, empty="It names no arguments.")


@click.command()
@click.argument("text")
@click.option("--limit", type=click.IntRange(1), default=5, show_default=True, help="How many to show.")
@_hint
@session_options
@runs
async def find(text: str, limit: int, hint: str | None, **who: Any) -> int:
    """Find the tools that fit a request."""
    async with opened(**who, mode="inspect", needs="search") as session:
        found = await session.find(text, limit=limit, hint=hint)
    if wants_json():
        print_json(found)
    else:
        rows = ((each.name, f"{each.score:.2f}", each.summary) for each in found.candidates)
        print_table(("tool", "score", "summary"), rows, empty="No tool fits.")
    return 0 if found.candidates else FAILED


@click.command()
@tool_argument
@click.argument("arguments", metavar="[JSON]", required=False, callback=json_object)
@click.option("--intent", help="What you want to know, which shapes the view of a large result.")
@click.option("--idempotency-key", metavar="KEY", help="A repeat with the same key gets the first call's outcome.")
@click.option("--save-as", metavar="NAME", help="Keep the result as a variable of the session.")
@_budget
@session_options
@runs
async def call(tool: str, arguments: Any, agent: str | None, session: str | None, context: Any, **options: Any) -> int:
    """Call a tool. JSON is its arguments, or - to read them from standard input."""
    async with opened(agent, session, context, mode="run", tool=tool) as own:
        return await run_to_end(own, tool, lambda report: own.call(tool, arguments, on_progress=report, **options))


@click.command()
@click.argument("text")
@click.option("--preview", is_flag=True, help="Show what would be called, and call nothing.")
@_hint
@_budget
@session_options
@runs
async def ask(text: str, agent: str | None, session: str | None, context: Any, **options: Any) -> int:
    """Find the tool for a sentence, fill in its arguments, and call it."""
    async with opened(agent, session, context, mode="inspect" if options["preview"] else "run", needs="search") as own:
        return await run_to_end(own, "Asking", lambda _: own.ask(text, **options))


@click.command()
@click.argument("handle")
@click.argument("query", metavar="[JSON]", required=False, callback=json_object)
@session_options
@runs
async def read(handle: str, query: Any, **who: Any) -> int:
    """Read or query a stored result. JSON is the query, such as '{"offset": 20}'."""
    if taken := {"handle", "self"} & set(query or ()):
        raise click.BadParameter(f"'{taken.pop()}' is not an option of a query.", param_hint="JSON")
    async with opened(**who, mode="read", needs="store") as session:
        return print_outcome(await session.read(handle, **(query or {})))


@click.command()
@click.argument("id")
@click.option("--wait", is_flag=True, help="Follow it to its end, or to a question.")
@click.option("--cancel", is_flag=True, help="Stop it.")
@click.option("--answer", metavar="JSON", callback=json_object, help="Answer its questions, by their keys.")
@session_options
@runs
async def task(id: str, wait: bool, cancel: bool, answer: Any, **who: Any) -> int:
    """See what has become of a task, or of a held call."""
    async with opened(**who, mode="run" if wait or cancel or answer else "read") as session:
        step = session.cancel(id) if cancel else session.answer(id, answer) if answer else session.task(id)
        return await run_to_end(session, id, lambda _: step) if wait else print_outcome(await step)
