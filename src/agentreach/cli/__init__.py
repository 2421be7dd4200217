"""The `reach` command. Each command imports the engine only when it runs, so that help and completion are instant."""

import click

from agentreach.cli import admin, approvals, audit, calls, check, completion, init, registry, routing, serve, sources
from agentreach.cli.demo import demo


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="agent-reach-gateway", prog_name="reach")
def main() -> None:
    """Agent-Reach: find, guard, run and record AI agents' tool calls.

    Commands work on reach.yaml, or with --server on a running server. Start with `reach demo` or `reach init`.

    Exit codes: 0 done; 1 failed; 2 a mistake in the command or the config; 3 waiting for approval, input or a choice.
    """


for _command in (
    demo,
    init.init,
    init.schema,
    check.check,
    serve.serve,
    serve.mcp,
    sources.status,
    sources.logs,
    calls.tools,
    calls.describe,
    calls.find,
    calls.call,
    calls.ask,
    calls.read,
    calls.task,
    approvals.approvals,
    audit.audit,
    admin.keys,
    admin.erase,
    routing.evaluate,
    routing.learned,
    admin.login,
    *registry.COMMANDS,
    admin.store,
    completion.completion,
):
    main.add_command(_command)
