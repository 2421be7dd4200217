"""`reach approvals`, with which an operator lists, approves and rejects held calls."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

from agentreach.cli.common import cli_operator, engine, json_option, runs, wants_json
from agentreach.cli.output import Spinner, arguments_of, print_json, print_outcome, print_table, warnings_of
from agentreach.cli.target import request, server, target_options

if TYPE_CHECKING:
    from agentreach.approvals.approver import Approver
    from agentreach.core.outcome import Outcome


@click.group(invoke_without_command=True)
@target_options
@json_option
@click.pass_context
def approvals(context: click.Context) -> None:
    """List held calls, and approve or reject them."""
    if context.invoked_subcommand is None:
        context.invoke(held)


@approvals.command("list")
@target_options
@json_option
@runs
async def held() -> None:
    """List the calls that wait for a decision."""
    from agentreach.core.outcome import Approval

    if remote := server():
        waiting = (await request(remote, "GET", "/v1/approvals", dict[str, list[Approval]]))["approvals"]
    else:
        async with engine("inspect", sources=False) as reach:
            waiting = [hold.approval() for hold in await reach.engine.approvals.pending()]
    if wants_json():
        return print_json({"approvals": waiting})
    rows = (
        (
            each.id,
            each.agent or "(owner)",
            each.tool,
            arguments_of(each),
            each.reason + warnings_of(each),
            each.approver,
        )
        for each in waiting
    )
    return print_table(("id", "agent", "tool", "arguments", "held because", "approver"), rows, empty="No call is held.")


def _decision(name: str, summary: str) -> None:
    @approvals.command(name, help=summary)
    @click.argument("id")
    @click.option("--reason", default="", help="Why, for the audit.")
    @click.option("--as", "operator", metavar="NAME", help="Decide as this operator of the config, with its roles.")
    @target_options
    @json_option
    @runs
    async def decide(id: str, reason: str, operator: str | None) -> int:
        return print_outcome(await Spinner("Deciding").during(_decide(id, name == "approve", reason, operator)))


async def _decide(id: str, approve: bool, reason: str, operator: str | None) -> Outcome:
    from agentreach.core.outcome import Outcome

    if remote := server():
        from agentreach.remote.client import segment

        if operator:
            raise click.UsageError("On a server the key says who decides. Leave out --as.")
        async with remote:
            body = {"approve": approve, "reason": reason}
            return await remote.server.request("POST", f"/v1/approvals/{segment(id)}", Outcome, body)

    from agentreach.tasks.outcomes import running_task, task_outcome

    async with engine("run") as reach:
        outcome = await reach.engine.approvals.decide(
            id, approve, _decider(operator, reach.engine.config.settings.operators), reason
        )
        # A task that runs in this process would end with it.
        return (
            task_outcome(await reach.engine.tasks.wait(task, None, None))
            if (task := running_task(outcome))
            else outcome
        )


def _decider(operator: str | None, operators: Mapping[str, Any]) -> Approver:
    """Returns the approver for `--as`. No key is needed, because whoever can read the config already has its keys."""
    from agentreach.approvals.approver import Approver
    from agentreach.core.model import suggest

    via = cli_operator()
    if operator is None:
        return Approver("admin", via, roles=["admin"])
    if operator not in operators:
        raise click.BadParameter(
            f"no operator is named '{operator}'. {suggest(operator, operators)}", param_hint="--as"
        )
    return Approver(operator, via, roles=operators[operator].roles)


_decision("approve", "Run a held call, exactly as listed.")
_decision("reject", "Refuse a held call.")
