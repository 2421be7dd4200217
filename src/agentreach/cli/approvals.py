"""Held calls, for an operator."""

import getpass
from typing import Any

import click

from agentreach.cli.common import config_option, engine, json_option, runs, wants_json
from agentreach.cli.output import compact, print_json, print_outcome, print_table


@click.group(invoke_without_command=True)
@config_option
@json_option
@click.pass_context
def approvals(context: click.Context) -> None:
    """List held calls, and approve or reject them."""
    if context.invoked_subcommand is None:
        context.invoke(held)


@approvals.command("list")
@config_option
@json_option
@runs
async def held() -> None:
    """List the calls that wait for a decision."""
    async with engine(sources=False) as reach:
        waiting = [hold.approval() for hold in await reach.approvals.pending()]
    if wants_json():
        return print_json({"approvals": waiting})
    rows = (
        (each.id, each.agent or "(owner)", each.tool, compact(each.arguments), each.reason, each.approver)
        for each in waiting
    )
    return print_table(("id", "agent", "tool", "arguments", "held because", "approver"), rows, empty="No call is held.")


def _decision(name: str, summary: str) -> None:
    @approvals.command(name, help=summary)
    @click.argument("id")
    @click.option("--reason", default="", help="Why, for the audit.")
    @click.option("--as", "operator", metavar="NAME", help="Decide as this operator of the config, with its roles.")
    @config_option
    @json_option
    @runs
    async def decide(id: str, reason: str, operator: str | None) -> int:
        async with engine() as reach:
            decider = _decider(operator, reach.config.settings.operators)
            return print_outcome(await reach.approvals.decide(id, name == "approve", decider, reason))


def _decider(operator: str | None, operators: dict[str, Any]) -> Any:
    """Whoever can read the config holds its keys, so naming an operator proves as much as a key would."""
    from agentreach.core.model import suggest
    from agentreach.gate.approvals import Decider

    via = f"cli (user {getpass.getuser()})"
    if operator is None:
        return Decider("admin", via, roles=["admin"])
    if operator not in operators:
        raise click.BadParameter(
            f"no operator is named '{operator}'. {suggest(operator, operators)}", param_hint="--as"
        )
    return Decider(operator, via, roles=operators[operator].roles)


_decision("approve", "Run a held call, exactly as listed.")
_decision("reject", "Refuse a held call.")
