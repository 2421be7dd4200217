"""Reading the audit."""

from typing import Any

import click

from agentreach.cli.common import config_option, engine, json_option, runs, wants_json
from agentreach.cli.output import print_json, print_table


@click.command()
@click.option("--trace-id", help="One call, and those made beneath it.")
@click.option("--tool")
@click.option("--agent")
@click.option("--session")
@click.option("--status")
@click.option("--limit", type=click.IntRange(1), default=20, show_default=True)
@config_option
@json_option
@runs
async def audit(**filters: Any) -> None:
    """Show the latest calls."""
    from agentreach.storage.audit import AuditQuery

    async with engine(sources=False) as reach:
        page = await reach.audit.query(AuditQuery(**filters))
    if wants_json():
        return print_json(page)
    rows = (
        (each["trace_id"], each["started"][:19], each["agent"], each["tool"], each["code"] or each["status"])
        for each in page.records
    )
    return print_table(("trace", "started (UTC)", "agent", "tool", "outcome"), rows, empty="No calls.")
