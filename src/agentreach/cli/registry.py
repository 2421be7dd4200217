"""The commands that inspect and change the registry. A running server follows a change within a second."""

import click

from agentreach.cli.common import cli_operator, json_option, runs, wants_json
from agentreach.cli.completion import tool_argument
from agentreach.cli.output import print_json, print_table, printable
from agentreach.cli.target import administration, target_options


@click.command()
@tool_argument
@target_options
@json_option
@runs
async def versions(tool: str) -> None:
    """Show a tool's versions, each with its diff."""
    async with administration("inspect") as admin:
        detail = await admin.reports.tool(tool)
    if wants_json():
        return print_json(detail)
    for each in detail.versions:
        state = " (current)" if each.current else " (withdrawn)" if each.withdrawn else ""
        _show(f"Version {each.version}{state}, {each.created:%Y-%m-%d %H:%M} UTC, by {each.by}", each.diff)
    return None


@click.command()
@tool_argument
@click.option("--to", type=click.IntRange(1), help="The version to go back to.  [default: the one before]")
@target_options
@runs
async def rollback(tool: str, to: int | None) -> None:
    """Go back to a tool's earlier version, and move sessions off the later ones."""
    async with administration("run") as admin:
        click.echo(f"{tool} is back at version {await admin.rollback(tool, to, by=cli_operator())}.")


@click.command()
@tool_argument
@target_options
@runs
async def disable(tool: str) -> None:
    """Take a tool from every caller at once."""
    async with administration("run") as admin:
        await admin.disable(tool, by=cli_operator())
    click.echo(f"{tool} is disabled.")


@click.command()
@tool_argument
@target_options
@runs
async def enable(tool: str) -> None:
    """Undo `reach disable`."""
    async with administration("run", sources=False) as admin:
        await admin.enable(tool, by=cli_operator())
    click.echo(f"{tool} is enabled.")


@click.command()
@tool_argument
@click.option("--share", type=click.FloatRange(0, 1), help="The share of callers to send, from 0 to 1.")
@click.option("--to", "other", metavar="TOOL", help="Send them to this tool.  [default: the current version]")
@click.option("--intent", help="Send only calls whose intent holds these words.")
@click.option("--end", is_flag=True, help="Give every new caller the current version.")
@target_options
@json_option
@runs
async def rollout(tool: str, share: float | None, other: str | None, intent: str | None, end: bool) -> None:
    """Compare the sides of a tool's rollout, after changing it if asked."""
    if (share is None and (other or intent)) or (share is not None and end):
        raise click.UsageError("Give --share, with any of --to and --intent, or else --end.")
    async with administration("run" if end or share is not None else "inspect") as admin:
        if end or share is not None:
            settings = None if end else {"share": share, "tool": other, "intent": intent}
            await admin.roll_out(tool, settings, by=cli_operator())
        comparison = await admin.reports.comparison(tool)
    if wants_json():
        return print_json(comparison)
    now = comparison.rollout
    click.echo(f"{now.share:.0%} go to {now.tool or 'the current version'}." if now else "No rollout is running.")
    rows = [(a.tool, a.version, a.calls, f"{a.success_rate:.1%}", a.p50_ms, a.p95_ms) for a in comparison.arms]
    return print_table(("tool", "version", "calls", "success", "p50 ms", "p95 ms"), rows, empty="No calls yet.")


@click.group(invoke_without_command=True)
@target_options
@json_option
@runs
async def changes() -> None:
    """Show the upstream changes that are held for review, each with its diff."""
    if click.get_current_context().invoked_subcommand:
        return None
    async with administration("inspect") as admin:
        held = await admin.reports.changes()
    if wants_json():
        return print_json({"changes": held})
    for each in held:
        _show(f"{each.id}: {each.tool} of {each.source}{' (rejected)' if each.rejected else ''}", each.diff)
    return click.echo("Decide with `reach changes accept ID` or `reject ID`." if held else "No change is held.")


@changes.command()
@click.argument("ids", nargs=-1, required=True)
@target_options
@runs
async def accept(ids: tuple[str, ...]) -> None:
    """Let agents see these changes."""
    await _review(ids, accept=True)


@changes.command()
@click.argument("ids", nargs=-1, required=True)
@target_options
@runs
async def reject(ids: tuple[str, ...]) -> None:
    """Keep the accepted definitions."""
    await _review(ids, accept=False)


async def _review(ids: tuple[str, ...], *, accept: bool) -> None:
    async with administration("read", sources=False) as admin:
        stored = {each.id for each in await admin.reports.changes()}
    # `reach changes` stores nothing, so a change that no server has seen is found by listing the sources again.
    async with administration("run", sources=not stored.issuperset(ids)) as admin:
        for id in ids:
            await admin.review(id, accept, by=cli_operator())
            click.echo(f"{id} is {'accepted' if accept else 'rejected'}.")


def _show(heading: str, diff: str) -> None:
    click.secho(printable(heading), bold=True)
    for line in diff.split("\n"):
        click.secho(printable(line), fg={"+": "green", "-": "red"}.get(line[:1]))
    click.echo()


COMMANDS = (versions, rollback, disable, enable, rollout, changes)
