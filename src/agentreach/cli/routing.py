"""Scoring routing, and seeing what it has learned."""

from pathlib import Path

import click

from agentreach.cli.common import agent_option, config_option, engine, json_option, runs, wants_json
from agentreach.cli.output import print_json, print_table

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
@config_option
@json_option
@runs
async def evaluate(file: Path, agent: str | None) -> None:
    """Score routing on your own requests: JSON Lines of {"query": …, "tools": […]}."""
    from agentreach.routing import evaluation

    async with engine() as reach:
        await reach.ready()
        session = await reach.session(agent=agent, door="cli")
        cases = evaluation.read_cases(file, tools=[tool.name for tool in await session.catalog()])
        report = await evaluation.evaluate(session.find, cases)
    if wants_json():
        return print_json(report)
    misses = ((miss.query, ", ".join(miss.expected), ", ".join(miss.found)) for miss in report.misses)
    print_table(("missed request", "expected", "found"), misses, empty="No request was missed.")
    figures = (
        (label, f"{value:.1f}") for name, label in _FIGURES.items() if (value := getattr(report, name)) is not None
    )
    click.echo()
    return print_table((f"{report.requests} requests", "%"), figures, empty="")


@click.command()
@click.option("--forget", is_flag=True, help="Reset it.")
@click.option("--tool", help="With --forget: for this tool only.")
@agent_option
@config_option
@json_option
@runs
async def learned(forget: bool, tool: str | None, agent: str | None) -> None:
    """Show, or reset, what routing has learned from one agent."""
    async with engine(sources=False) as reach:
        router = reach.services.router
        await reach.session("cli", agent=agent)
        if forget:
            await router.forget(agent, tool)
        known = await router.learned(agent)
    if wants_json():
        return print_json(known)
    rows = ((lesson.tool, lesson.request) for lesson in known.lessons)
    return print_table(("tool", "request"), rows, empty="Nothing has been learned.")
