"""The category index: what kinds of tool there are, in a few tokens however many tools there are."""

from collections.abc import Iterable, Mapping

from agentreach.core.tokens import estimate
from agentreach.core.tool import Tool

OTHER = "other"


def by_category(tools: Iterable[Tool]) -> dict[str, list[Tool]]:
    """The largest category first, and in each the highest priority first."""
    groups: dict[str, list[Tool]] = {}
    for tool in sorted(tools, key=lambda tool: (-tool.spec.priority, tool.name)):
        groups.setdefault(tool.spec.category or tool.source or next(iter(tool.spec.tags), OTHER), []).append(tool)
    return dict(sorted(groups.items(), key=lambda group: (-len(group[1]), group[0])))


def index(categories: Mapping[str, list[Tool]], budget: int) -> str:
    """The largest categories that fit. It holds no counts, so that most changes of catalogue leave it the same."""
    named = []
    for name in categories:
        budget -= estimate(f"{name}, ")
        if budget < 0:
            break
        named.append(name)
    if named in ([], [OTHER]):
        return ""
    return f"Categories: {', '.join(sorted(named))}{' and more' if len(named) < len(categories) else ''}."
