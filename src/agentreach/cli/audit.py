"""`reach audit`, which reads, follows and exports the audit."""

from __future__ import annotations

import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from agentreach.cli.common import engine, json_option, runs, wants_json
from agentreach.cli.output import one_line, print_json, print_table
from agentreach.cli.target import server, target_options

if TYPE_CHECKING:
    from agentreach.audit.reader import Reader
    from agentreach.core.codec import JsonObject
    from agentreach.storage.audit import AuditPage

_LATEST = 20
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def _moment(text: str) -> datetime:
    with suppress(ValueError, OverflowError):
        if ago := re.fullmatch(r"(\d+)([smhdw])", text):
            return datetime.now(UTC) - timedelta(**{_UNITS[ago[2]]: int(ago[1])})
        return datetime.fromisoformat(text)
    raise ValueError(
        f"'{text}' is not a time. Write one like 2027-01-31, 2027-01-31T09:30+08:00, or 2h for 2 hours ago."
    )


@click.command()
@click.option("--trace-id", help="One call, and those made beneath it.")
@click.option("--tool")
@click.option("--agent")
@click.option("--session")
@click.option("--user")
@click.option("--tenant")
@click.option("--status", help="Such as ok or error; `change` for what operators changed.")
@click.option("--code", help="An error code, such as timeout.")
@click.option("--since", type=_moment, metavar="TIME", help="A date or time, UTC unless it says; or 30m, 2h, 7d ago.")
@click.option("--until", type=_moment, metavar="TIME", help="Only before this.")
@click.option("--changes/--no-changes", default=True, help="With or without what operators changed.")
@click.option(
    "--limit", type=click.IntRange(1), help=f"How many of the latest.  [default: {_LATEST}; all in an export]"
)
@click.option("-f", "--follow", is_flag=True, help="Go on to print each call as it ends.")
@click.option("--format", type=click.Choice(["jsonl", "csv"]), help="Export every field, as JSON Lines or CSV.")
@click.option("-o", "--output", type=click.File("wb"), help="Export to this file.  [format: by its ending]")
@target_options
@json_option
@runs
async def audit(limit: int | None, follow: bool, format: str | None, output: BinaryIO | None, **filters: Any) -> None:
    """Show the latest calls and changes, follow them, or export them."""
    from agentreach.audit.reader import newest, tail
    from agentreach.storage.audit import AuditQuery

    if output and not format:
        format = "csv" if output.name.lower().endswith(".csv") else "jsonl"
    query = AuditQuery(**filters)
    async with _reader() as reader:
        if follow:
            pages = tail(reader, query, limit or _LATEST)
        else:
            pages = newest(reader, query, limit or (None if format else _LATEST))
        if not (follow or format):
            return _show([page async for page in pages])
        write = _writer(format or ("jsonl" if wants_json() else None), output)
        async for page in pages:
            write(page.records)
    return None


@asynccontextmanager
async def _reader() -> AsyncIterator[Reader]:
    if remote := server():
        from agentreach.remote.admin import RemoteAudit

        async with remote:
            yield RemoteAudit(remote.server)
        return

    from agentreach.audit.reader import StoredAudit

    async with engine("inspect", sources=False, audit={}, webhook=None) as reach:
        yield StoredAudit(reach.engine.store)


def _show(pages: list[AuditPage]) -> None:
    records = [record for page in pages for record in page.records]
    if wants_json():
        return print_json({"records": records, "next": pages[-1].next})
    return print_table(("trace", "started (UTC)", "who", "what", "outcome"), map(_cells, records), empty="No calls.")


def _writer(format: str | None, file: BinaryIO | None) -> Callable[[list[JsonObject]], None]:
    from agentreach.audit.reader import CSV_HEADING, csv_lines, json_lines

    if format == "csv":
        # Excel reads a file as UTF-8 only if it has this mark, which would confuse the next program in a pipe.
        mark = "\ufeff".encode() if file and file.name != "<stdout>" else b""
        click.echo(mark + CSV_HEADING, file, nl=False)
    lines = {"csv": csv_lines, "jsonl": json_lines, None: _plain_lines}[format]
    return lambda records: click.echo(lines(records), file, nl=False)


def _plain_lines(records: list[JsonObject]) -> bytes:
    lines = (one_line("  ".join(cell or "-" for cell in _cells(each))) for each in records)
    return "".join(f"{line}\n" for line in lines).encode()


def _cells(record: JsonObject) -> tuple[str | None, ...]:
    if record["status"] == "change":
        who, what = record["operator"], f"{record['action']} {record['target']}"
    else:
        who, what = record["agent"], record["tool"]
    return record["trace_id"], record["started"][:19], who, what, record["code"] or record["status"]
