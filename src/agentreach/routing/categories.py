"""Groups tools by category, so that a model can be told in a few tokens what kinds of tool there are."""

from collections.abc import Iterable, Mapping

from agentreach.core.tool import Tool
from agentreach.text.tokens import estimate

OTHER = "other"
_LARGE_SOURCE = 50


def by_category(tools: Iterable[Tool]) -> dict[str, list[Tool]]:
    """Groups tools by category, with the largest category first and each category's tools by falling priority.

    A tool with no category is grouped by its source, or else by its first tag. A source that is too large to browse is
    divided by its tags, apart from those that all its tools have.
    """
    tools = sorted(tools, key=lambda tool: (-tool.spec.priority, tool.name))
    sources: dict[str | None, list[set[str]]] = {}
    for tool in tools:
        sources.setdefault(tool.source, []).append(set(tool.spec.tags))
    common = {source: set.intersection(*tags) for source, tags in sources.items() if len(tags) > _LARGE_SOURCE}
    groups: dict[str, list[Tool]] = {}
    for tool in tools:
        telling = [tag for tag in tool.spec.tags if tool.source in common and tag not in common[tool.source]]
        names = (tool.spec.category, *telling, tool.source, *tool.spec.tags, OTHER)
        groups.setdefault(next(filter(None, names)), []).append(tool)
    return dict(sorted(groups.items(), key=lambda group: (-len(group[1]), group[0])))


def index(categories: Mapping[str, list[Tool]], budget: int) -> str:
    """Returns a sentence that names the largest categories, within `budget` tokens.

    The sentence holds no counts, so that most changes to the catalogue leave it the same.
    """
    named = []
    for name in categories:
        budget -= estimate(f"{name}, ")
        if budget < 0:
            break
        named.append(name)
    if named in ([], [OTHER]):
        return ""
    return f"Categories: {', '.join(sorted(named))}{' and more' if len(named) < len(categories) else ''}."
