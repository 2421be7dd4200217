"""`reach eval` and `reach learned`, which score routing and show what it has learned."""

from pathlib import Path

import click

from agentreach.cli.common import agent_option, cli_operator, engine, json_option, runs, wants_json
from agentreach.cli.output import Spinner, print_json, print_table
from agentreach.cli.target import request, server, target_options
from agentreach.text.plurals import counted

_FIGURES = {
    "top1": "right tool first",
    "top5": "right tool in the first five",
    "ndcg5": "nDCG@5",
    "precision": "right when confident",
    "coverage": "confident, of the requests in scope",
    "declined": "declined, of the requests out of scope",
}


@click.command("eval")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@agent_option
@target_options
@json_option
@runs
async def evaluate(file: Path, agent: str | None) -> None:
    """Score routing on your own requests: JSON Lines of {"query": …, "tools": […]}."""
    from agentreach.routing import evaluation

    async with server() or engine("inspect") as reach:
        await Spinner("Starting sources, and loading the search model and index").during(reach.ready())
        session = await reach.session(agent=agent)
        cases = evaluation.read_cases(file, tools=[tool.name for tool in await session.catalog()])
        report = await Spinner(f"Scoring {counted(len(cases), 'request', commas=True)}").during(
            evaluation.evaluate(session.find, cases)
        )
    if wants_json():
        return print_json(report)
    misses = ((miss.query, ", ".join(miss.expected), ", ".join(miss.found)) for miss in report.misses)
    print_table(("missed request", "expected", "found"), misses, empty="No request was missed.")
    figures = (
        (label, f"{value:.1f}") for name, label in _FIGURES.items() if (value := getattr(report, name)) is not None
    )
    click.echo()
    return print_table((counted(report.requests, "request"), "%"), figures, empty="")


@click.command()
@click.option("--forget", is_flag=True, help="Reset it.")
@click.option("--tool", help="With --forget: for this tool only.")
@agent_option
@target_options
@json_option
@runs
async def learned(forget: bool, tool: str | None, agent: str | None) -> None:
    """Show, or reset, what routing has learned from one agent."""
    from agentreach.routing.explanation import Learned

    if tool and not forget:
        raise click.UsageError("--tool goes with --forget.")
    if remote := server():
        method, path = ("POST", "/v1/admin/learned/forget") if forget else ("GET", "/v1/admin/learned")
        known = await request(remote, method, path, Learned, {"agent": agent, "tool": tool})
    else:
        async with engine("run" if forget else "inspect", sources=False) as reach:
            router = reach.engine.router
            await reach.session("cli", agent=agent)
            if forget:
                await router.forget(agent, tool)
                await reach.audit.change(cli_operator(), "routing.forget", tool or "*", {"for": agent})
            known = await router.learned(agent)
    if wants_json():
        return print_json(known)
    rows = ((lesson.tool, lesson.request) for lesson in known.lessons)
    return print_table(("tool", "request"), rows, empty="Nothing has been learned.")
