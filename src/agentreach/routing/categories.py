"""Groups tools by category, so that a model can be told in a few tokens what kinds of tool there are."""

from collections.abc import Iterable, Mapping

from agentreach.core.tool import Tool
from agentreach.text.tokens import estimate

OTHER = "other"


def by_category(tools: Iterable[Tool]) -> dict[str, list[Tool]]:
    """Groups tools by category, with the largest category first and each category's tools by falling priority.

    A tool with no category is grouped by its source, or else by its first tag.
    """
    groups: dict[str, list[Tool]] = {}
    for tool in sorted(tools, key=lambda tool: (-tool.spec.priority, tool.name)):
        groups.setdefault(tool.spec.category or tool.source or next(iter(tool.spec.tags), OTHER), []).append(tool)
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
