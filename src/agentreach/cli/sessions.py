"""Opens a command's session, embedded or remote, and follows its call to the end."""

from __future__ import annotations

import signal
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING, Any, Literal

import click

from agentreach.cli.common import agent_option, engine, json_option, wants_json
from agentreach.cli.output import Spinner, arguments_of, print_outcome, printable, warnings_of
from agentreach.cli.target import server, target_options

if TYPE_CHECKING:
    from agentreach.config.load import Mode
    from agentreach.core.outcome import Approval, Outcome
    from agentreach.core.tool import Tool
    from agentreach.reach import Reach
    from agentreach.remote import RemoteSession
    from agentreach.sessions.session import HostSession

_SESSION = "cli"
_POLL_SECONDS = 0.5


def json_object(_: click.Context, __: click.Parameter, text: str | None) -> Any:
    """Parses an option's or argument's JSON object, as a click callback. `-` reads standard input."""
    if text is None:
        return None

    from agentreach.core import codec

    try:
        value = codec.decode_unambiguous(_piped() if text == "-" else text or "{}")
    except codec.RepeatedKey as error:
        raise click.BadParameter(f"{error}. Give each key once.") from None
    except RecursionError:
        raise click.BadParameter("it is nested too deeply. Flatten it.") from None
    except (ValueError, ArithmeticError) as error:
        raise click.BadParameter(f"""{error}. Quote it whole, as in '{{"name": "value"}}'.""") from None
    if not isinstance(value, dict):
        raise click.BadParameter("""expected a JSON object, such as '{"name": "value"}'.""")
    return value


def _piped() -> str:
    from agentreach.core.limits import REQUEST_BYTES

    data = sys.stdin.buffer.read(REQUEST_BYTES + 1)
    if len(data) > REQUEST_BYTES:
        raise click.BadParameter(f"the input is larger than {REQUEST_BYTES:,} bytes. Send less.")
    return data.decode("utf-8-sig")


def session_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the options that choose a command's target, agent, session and context."""
    for option in (
        target_options,
        json_option,
        click.option("--context", metavar="JSON", callback=json_object, help="Replace the session's context."),
        click.option("--session", metavar="ID", help=f"The session to use.  [default: {_SESSION}]"),
        agent_option,
    ):
        command = option(command)
    return command


@asynccontextmanager
async def opened(
    agent: str | None = None,
    session: str | None = None,
    context: Any = None,
    *,
    mode: Mode,
    needs: Literal["store", "tools", "search"] = "tools",
    tool: str | None = None,
) -> AsyncIterator[HostSession | RemoteSession]:
    """Opens the session that a command works in, on a server or on an embedded engine.

    Args:
        agent: The agent to act as, or None for the owner.
        session: The session's id. The default is `cli`.
        context: Replaces the session's context.
        mode: How much an embedded engine may change its store.
        needs: What an embedded engine starts and waits for.
        tool: The only tool that will be called, so that an embedded engine can skip unrelated sources.
    """
    if remote := server():
        async with remote:
            yield await remote.session(session, agent=agent, context=context, default_id=_SESSION)
        return

    async with (tool and await _minimal_engine(tool, mode)) or engine(mode, sources=needs != "store") as reach:
        await Spinner("Starting sources").during(reach.engine.registry.wait_for_sources(tool))
        if needs == "search":
            # A process this short would otherwise end before its embedding model had loaded.
            await Spinner("Loading the search model and index").during(reach.engine.router.ready())
        yield await reach.session(session or _SESSION, agent=agent, context=context, interface="cli")


async def _minimal_engine(name: str, mode: Mode) -> Reach | None:
    """Opens an engine with only the sources that may offer a tool. Returns None if the call could need others."""
    async with AsyncExitStack() as stack:
        reach = await stack.enter_async_context(engine(mode, for_tool=name))
        await Spinner("Starting sources").during(reach.engine.registry.wait_for_sources(name))
        tool = reach.engine.registry.named(name)
        if (
            (_may_call_others(tool) or tool.name in reach.engine.registry.rollouts)
            if tool
            else not reach.engine.registry.sources
        ):
            return None
        stack.pop_all()
    return reach


def _may_call_others(tool: Tool) -> bool:
    """Returns whether a call to this tool may lead to a call to another tool."""
    spec, injected = tool.spec, getattr(tool.target, "injected", None)
    return bool(
        tool.adapter.calls or spec.rollout or (spec.fallback and spec.fallback.tool) or (injected and injected.names)
    )


async def run_to_end(
    session: HostSession | RemoteSession, label: str, work: Callable[[Callable[..., None]], Awaitable[Outcome]]
) -> int:
    """Runs a call to its end, prints the outcome, and returns the exit code.

    `work` is given a listener for progress. At a terminal, the user is asked to approve a held call.
    """
    from agentreach.approvals.callback import ask_callback
    from agentreach.tasks.outcomes import running_task

    spinner = Spinner(label)

    async def followed(starting: Awaitable[Outcome]) -> Outcome:
        outcome = await starting
        while (id := running_task(outcome)) and outcome.task and not outcome.task.questions:
            if outcome.task.progress:
                spinner.report(outcome.task.progress)
            outcome = await session.task(id, wait=_POLL_SECONDS)
        return outcome

    def decide(id: str, approved: bool) -> Awaitable[Outcome]:
        return spinner.during(followed((session.approve if approved else session.reject)(id)))

    outcome = await spinner.during(followed(work(spinner.report)))
    if sys.stdin.isatty() and not wants_json() and getattr(session, "hosted", True):
        outcome = await ask_callback(outcome, _confirm, decide)
    return print_outcome(outcome)


def _confirm(approval: Approval) -> bool:
    # asyncio's own handler would wait for the answer before it acted on Ctrl-C.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        question = f"Run {approval.tool} with {arguments_of(approval)}? ({approval.reason}){warnings_of(approval)}"
        return click.confirm(printable(question), err=True)
    finally:
        signal.signal(signal.SIGINT, handler)
