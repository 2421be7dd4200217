"""`reach status` and `reach logs`, which show what each source is doing and why it failed."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from agentreach.cli.common import FAILED, config_path, engine, json_option, runs, wants_json
from agentreach.cli.output import Spinner, print_json, print_table, printable
from agentreach.cli.target import request, server, target_options

if TYPE_CHECKING:
    from agentreach.storage.source_status import SourceReport


@click.command()
@target_options
@json_option
@runs
async def status() -> int:
    """Show each source's state, and why it failed. Sources that no process is running are tried."""
    from agentreach.registry.reports import SourceSummary

    if remote := server():
        listed = await request(remote, "GET", "/v1/admin/sources", dict[str, list[SourceSummary]])
        sources = listed["sources"]
    else:
        sources = await _reports(_configured(), live=True)
    if wants_json():
        fields = ("name", "state", "tools", "reason")
        print_json({"sources": [{field: getattr(each, field) for field in fields} for each in sources]})
    else:
        rows = [(each.name, each.state, each.tools) for each in sources]
        print_table(("source", "state", "tools"), rows, empty="There are no sources.")
        for each in sources:
            if each.reason:
                _print(f"\n{each.name}: {each.reason}")
    return FAILED if any(each.state == "failed" for each in sources) else 0


@click.command()
@click.argument("source")
@target_options
@runs
async def logs(source: str) -> None:
    """Show a source's recent stderr, with secrets hidden."""
    from agentreach.core.model import suggest
    from agentreach.registry.reports import SourceLog
    from agentreach.remote.client import segment

    if remote := server():
        log = (await request(remote, "GET", f"/v1/admin/sources/{segment(source)}/logs", SourceLog)).log
    elif source in (names := _configured()):
        [report] = await _reports([source], live=False)
        log = report.log or report.reason
    else:
        raise click.UsageError(f"There is no source named '{source}'. {suggest(source, names)}")
    _print(log or f"{source} has printed nothing.")


def _print(text: str) -> None:
    for line in text.splitlines():
        click.echo(printable(line))


def _configured() -> list[str]:
    from agentreach.config import load

    return list(load.from_file(config_path()).settings.sources)


async def _reports(names: list[str], *, live: bool) -> list[SourceReport]:
    """Returns a report on each source from the processes on the store, and tries the sources that have none.

    Args:
        names: The sources.
        live: True to ask for states, which only a running process knows. False to ask for logs.
    """
    from agentreach.registry.status import report_on

    found: dict[str, SourceReport] = {}
    async with engine("read", sources=False) as reach:
        for name in names:
            stored = await reach.engine.registry.source_manager.status.table.of(name)
            # Of several windows, the one where the source has failed or run says more than one where it is idle.
            stored.sort(key=lambda each: (not each[1], each[0].state != "failed", each[0].state == "idle"))
            if usable := [report for report, running in stored if running or (report.log and not live)]:
                found[name] = usable[0]
    if missing := [name for name in names if name not in found]:
        async with engine("inspect") as reach:
            registry = reach.engine.registry
            await Spinner("Starting sources").during(registry.wait_for_sources())
            found |= {name: report_on(registry.feeds[name]) for name in missing}
    return [found[name] for name in names]
