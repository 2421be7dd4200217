"""Listing, finding and calling tools."""

from __future__ import annotations

import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

import click

from agentreach.cli.common import FAILED, agent_option, config_option, engine, json_option, runs, wants_json
from agentreach.cli.output import compact, print_json, print_outcome, print_table, printable

if TYPE_CHECKING:
    from agentreach.core.outcome import Approval
    from agentreach.sessions.session import HostSession


def _json_object(_: click.Context, __: click.Parameter, text: str | None) -> Any:
    from agentreach.core import codec

    try:
        value = text and codec.decode(sys.stdin.buffer.read() if text == "-" else text)
    except (codec.DecodeError, RecursionError, UnicodeError) as error:
        raise click.BadParameter(f"""{error}. Quote it whole, as in '{{"name": "value"}}'.""") from None
    if text and not isinstance(value, dict):
        raise click.BadParameter("""expected a JSON object, such as '{"name": "value"}'.""")
    return value or None


def session_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in (
        config_option,
        json_option,
        click.option("--context", metavar="JSON", callback=_json_object, help="Replace the session's context."),
        click.option("--session", metavar="ID", default="cli", show_default=True, help="The session to use."),
        agent_option,
    ):
        command = option(command)
    return command


budget_option = click.option("--budget", type=click.IntRange(1), help="Tokens of the result to show.")


@asynccontextmanager
async def _session(
    agent: str | None, session: str, context: Any, searching: bool = False
) -> AsyncIterator[HostSession]:
    attended = sys.stdin.isatty() and not wants_json()
    async with engine() as reach:
        if searching:
            # A process this short would otherwise end before its embedding model had loaded.
            await reach.registry.listed()
            await reach.services.router.ready()
        yield await reach.session(
            session, agent=agent, context=context, on_approval=_confirm if attended else None, door="cli"
        )


def _confirm(approval: Approval) -> bool:
    return click.confirm(printable(f"Run {approval.tool} with {compact(approval.arguments)}? ({approval.reason})"))


@click.command()
@session_options
@runs
async def tools(**who: Any) -> None:
    """List the tools."""
    async with _session(**who) as session:
        listed = await session.catalog()
    if wants_json():
        return print_json({"tools": listed})
    rows = ((tool.name, tool.effect, tool.description.partition("\n")[0]) for tool in listed)
    return print_table(("tool", "effect", "description"), rows, empty="No tools.")


@click.command()
@click.argument("text")
@click.option("--limit", type=click.IntRange(1), default=5, show_default=True)
@click.option("--hint", help="A tool, category or tag to prefer.")
@session_options
@runs
async def find(text: str, limit: int, hint: str | None, **who: Any) -> int:
    """Find the tools that fit a request."""
    async with _session(**who, searching=True) as session:
        found = await session.find(text, limit=limit, hint=hint)
    if wants_json():
        print_json(found)
    else:
        rows = ((each.name, f"{each.score:.2f}", each.summary) for each in found.candidates)
        print_table(("tool", "score", "summary"), rows, empty="No tool fits.")
    return 0 if found.candidates else FAILED


@click.command()
@click.argument("tool")
@click.argument("arguments", metavar="[JSON]", required=False, callback=_json_object)
@click.option("--intent", help="What you want to know, which shapes the view of a large result.")
@click.option("--idempotency-key", metavar="KEY", help="A repeat with the same key gets the first call's outcome.")
@budget_option
@session_options
@runs
async def call(tool: str, arguments: Any, agent: str | None, session: str, context: Any, **options: Any) -> int:
    """Call a tool. JSON is its arguments, or - to read them from standard input."""
    async with _session(agent, session, context) as opened:
        return print_outcome(await opened.call(tool, arguments, **options))


@click.command()
@click.argument("text")
@budget_option
@session_options
@runs
async def ask(text: str, budget: int | None, **who: Any) -> int:
    """Find the tool for a sentence, fill in its arguments, and call it."""
    async with _session(**who, searching=True) as session:
        return print_outcome(await session.ask(text, budget=budget))


@click.command()
@click.argument("handle")
@click.argument("query", metavar="[JSON]", required=False, callback=_json_object)
@session_options
@runs
async def read(handle: str, query: Any, **who: Any) -> int:
    """Read or query a stored result. JSON is the query, such as '{"offset": 20}'."""
    async with _session(**who) as session:
        return print_outcome(await session.read(handle, **(query or {})))
