"""`reach check`, which opens a config and reports its problems."""

from __future__ import annotations

import asyncio
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

import click

from agentreach.cli.common import FAILED, config_option, config_path, engine, json_option, runs, wants_json
from agentreach.cli.output import Spinner, print_json, print_table, printable
from agentreach.text.plurals import counted

if TYPE_CHECKING:
    from agentreach.core.tool import Tool
    from agentreach.reach import Reach
    from agentreach.routing.explanation import Confusion

_MOST_EFFECTS = 40
_MOST_GROUPS = 10
_MOST_GROUPS_OF_A_SOURCE = 3
_MOST_NAMES = 5
_START_SECONDS = 60


@click.command()
@config_option
@json_option
@click.option("--all", "in_full", is_flag=True, help="List every inferred effect and every group of similar tools.")
@click.option("--offline", is_flag=True, help="Use no secret, store or back end, as in CI.")
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@runs
async def check(
    in_full: bool,
    offline: bool,
    strict: bool,
) -> int:
    """Check the config, list every source's tools, and show what was inferred. It changes nothing."""
    problems: list[str] = []
    with _logging_none_of(problems):
        async with _offline_engine() if offline else engine("inspect") as reach:
            await Spinner("Starting sources").during(_sources_listed(reach))
            tools = reach.engine.registry.tools
            warnings = [*_dangling_names(reach), *reach.engine.grants.idle_rules()]
            unchecked = [name for name, feed in reach.engine.registry.feeds.items() if feed.is_unknown]
            found = [*reach.engine.registry.problems, *reach.engine.grants.problems()]
            groups = await Spinner("Comparing descriptions").during(reach.engine.router.confusable())
            warnings += reach.engine.router.problems
        problems += found
    warnings += [_confused(each.tools) for each in groups] if in_full or wants_json() else _confused_in_brief(groups)
    inferred = {name: tool.effect for name, tool in tools.items() if tool.inferred}
    if wants_json():
        report = {"tools": len(tools), "inferred": inferred, "problems": problems, "warnings": warnings}
        print_json({**report, "unchecked": unchecked} if offline else report)
    else:
        if len(inferred) > _MOST_EFFECTS and not in_full:
            _print_effect_counts(tools[name] for name in inferred)
        elif inferred:
            print_table(("tool", "inferred effect (set `effect` to change it)"), inferred.items(), empty="")
        for label, lines in (("Warning", warnings), ("Problem", problems)):
            for line in lines:
                click.echo(f"{label}: {printable(line)}")
        for name in unchecked:
            click.echo(f"Not checked: the tools of {printable(name)}, which only its back end or a recording lists.")
        counts = {"tool": len(tools), "problem": len(problems), "warning": len(warnings)}
        totals = ", ".join(counted(count, noun) for noun, count in counts.items())
        click.echo(f"{config_path()}: {totals}.")
    return FAILED if problems or (strict and warnings) else 0


@contextmanager
def _logging_none_of(problems: list[str]) -> Iterator[None]:
    """Holds back Reach's warnings, and at the end logs only those that `problems` does not repeat by then."""
    log = logging.getLogger("agentreach")
    held: list[logging.LogRecord] = []

    def passes(record: logging.LogRecord) -> bool:
        if record.levelno == logging.WARNING:
            held.append(record)
        return record.levelno != logging.WARNING

    log.addFilter(passes)
    try:
        yield
    finally:
        log.removeFilter(passes)
        for record in held:
            said = getattr(record, "reason", None) or record.getMessage()
            if not any(said in problem for problem in problems):
                log.handle(record)


def _confused(tools: list[str]) -> str:
    *names, last = tools
    return f"{', '.join(names)} and {last} are easily confused. Say in their descriptions how they differ."


def _confused_in_brief(groups: list[Confusion]) -> Iterator[str]:
    """Yields one warning for a source with many groups, so that it cannot bury a collision among the other tools."""
    counts = Counter(group.source for group in groups)
    crowded = [source for source, count in counts.items() if source and count > _MOST_GROUPS_OF_A_SOURCE]
    others = [group for group in groups if group.source not in crowded]
    for group in others[:_MOST_GROUPS]:
        yield _confused(_some(group.tools))
    if unlisted := len(others[_MOST_GROUPS:]):
        yield f"`reach check --all` lists {counted(unlisted, 'more group')} of tools that are easily confused."
    for source in crowded:
        example = ", ".join(_some(next(group.tools for group in groups if group.source == source)))
        yield (
            f"{source} has {counts[source]} groups of tools that their descriptions hardly tell apart, such as "
            f"{example}. `reach check --all` lists them. If a model picks the wrong one of a group, "
            "set its `description` in the source's `overrides`."
        )


def _some(names: list[str]) -> list[str]:
    return names if len(names) <= _MOST_NAMES else [*names[:_MOST_NAMES], f"{len(names) - _MOST_NAMES} more"]


def _offline_engine() -> Reach:
    """Makes an engine that checks every section, but uses no store, back end or language model."""
    from dataclasses import replace

    from agentreach.config import load
    from agentreach.reach import Reach

    config = load.from_file(config_path(), offline=True)
    settings, recording = config.settings, config.settings.recording
    unused = {"store": "memory", "secret_key": None, "redis": None, "llm": None}
    routing = settings.routing.model_copy(update={"endpoint": None, "model": "none", "write_examples": False})
    # Whatever its mode, a recording that exists is replayed, since it lists the sources' tools.
    if recording and recording.path.exists():
        recording = recording.model_copy(update={"mode": "replay"})
    settings = settings.model_copy(update={**unused, "routing": routing, "recording": recording})
    return Reach(replace(config, settings=settings, mode="inspect"))


def _print_effect_counts(tools: Iterable[Tool]) -> None:
    """Prints how many tools of each source were taken to have each effect."""
    counts = Counter((tool.source or "-", tool.effect) for tool in tools)
    rows = [(source, effect, str(count)) for (source, effect), count in sorted(counts.items())]
    print_table(("source", "inferred effect", "tools"), rows, empty="")
    click.echo("`reach check --all` lists each tool's effect. Set `effect` to change one.")


async def _sources_listed(reach: Reach) -> None:
    """Waits for each source for longer than a call would, since a server's first start may have to install it."""
    with suppress(TimeoutError):
        await asyncio.wait_for(reach.engine.registry.ready(), _START_SECONDS)


def _dangling_names(reach: Reach) -> Iterator[str]:
    """Yields a warning for each name that matches nothing. It is no error, because a tool may be registered later."""
    from agentreach.access.grants import unmatched
    from agentreach.core.model import suggest

    settings, tools = reach.engine.config.settings, reach.engine.registry.tools
    entries = {**tools, **reach.engine.registry.passthrough}
    stored = reach.engine.grants.stored
    feeds = reach.engine.registry.feeds.values()
    unknown = tuple(feed.prefix for feed in feeds if feed.is_unknown or not feed.listed)

    def is_checkable(pattern: str) -> bool:
        """Returns False for a name or glob that may belong to a source whose tools are unknown."""
        fixed = re.split(r"[*?[]", pattern)[0]
        may_exist = fixed.startswith(unknown) or (fixed != pattern and any(each.startswith(fixed) for each in unknown))
        return not may_exist

    for pattern in filter(is_checkable, settings.overrides):
        if not any(fnmatchcase(name, pattern) for name in entries):
            yield f"the mock for '{pattern}' matches no tool. {suggest(pattern, tools)}"
    granted = [(name, agent.grants + stored.get(name, [])) for name, agent in settings.agents.items()]
    for holder, grants in granted + [(name, role.grants) for name, role in settings.roles.items()]:
        for patterns, tags in (unmatched(grant, entries) for grant in grants):
            for pattern in filter(is_checkable, patterns):
                yield f"{holder} is granted '{pattern}', which matches no tool. {suggest(pattern, tools)}"
            for tag in () if unknown else tags:
                yield f"{holder} is granted the tag '{tag}', which no tool has."
    roles = {role for operator in settings.operators.values() for role in operator.roles} | {"admin"}
    for name, tool in tools.items():
        if tool.spec.approver and tool.spec.approver not in roles:
            yield f"{name} needs approval from the role '{tool.spec.approver}', which no operator has."
        if (
            (fallback := tool.spec.fallback)
            and fallback.tool
            and fallback.tool not in tools
            and is_checkable(fallback.tool)
        ):
            yield f"{name} falls back to '{fallback.tool}', which is no tool. {suggest(fallback.tool, tools)}"
