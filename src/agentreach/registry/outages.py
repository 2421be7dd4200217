"""Explains a source that has failed or is still starting, to the callers who are granted that source."""

from agentreach.core.adapter import CONNECT
from agentreach.core.caller import Access, Caller
from agentreach.registry.registry import Registry
from agentreach.registry.source import SourceFeed


def missing_sources(registry: Registry, access: Access, caller: Caller, name: str | None = None) -> list[SourceFeed]:
    """Returns the caller's sources whose tools are not known, because they have never been listed.

    Args:
        registry: The registry that has the sources.
        access: Says what the caller is granted.
        caller: Who asks.
        name: If given, only the sources that could have a tool of this name are returned.
    """
    return [
        feed
        for feed in registry.feeds.values()
        if not feed.listed and (name is None or _could_have(registry, feed, name))
        if _is_granted(registry, access, caller, feed)
    ]


def explain(feed: SourceFeed) -> str:
    """Returns why a source's tools are missing, and what to do about it."""
    if reason := feed.adapter.status.reason:
        cure = f"Tell the user, who can see more with `reach logs {feed.name}`. Reach keeps trying to start it."
        if credential := feed.adapter.waits_for_account:
            cure = f"It may need the user's {credential} account. Call {feed.prefix}connect for a link. {cure}"
        return f"The source {feed.name} is offline, so its tools are missing: {reason}\n{cure}"
    return f"The source {feed.name} is still starting, so its tools are missing. Try again shortly."


def unconnected_sources(registry: Registry, access: Access, caller: Caller) -> list[str]:
    """Returns a sentence for each source whose tools are missing because the user's own account gives no list."""
    return [
        f"The tools of {feed.name} need the user's {feed.private_to} account. Call {tool.wire_name} for a link."
        for feed in registry.own_tools.private_feeds
        for tool in feed.tools
        if tool.target == CONNECT and tool.name in access.visible(caller)
    ]


def _could_have(registry: Registry, feed: SourceFeed, name: str) -> bool:
    """Returns whether a name has a source's prefix. `git_hub_search` belongs to `git_hub`, and not to `git`."""
    prefixes = [other.prefix for other in registry.feeds.values() if name.startswith(other.prefix)]
    return feed.prefix == max(prefixes, key=len, default=None) and name not in registry.everything


def _is_granted(registry: Registry, access: Access, caller: Caller, feed: SourceFeed) -> bool:
    """Tries the caller's grants on placeholders: one for any tool of the source, and one for each name in a grant."""
    grants = access.of(caller.agent)
    named = {name for grant in grants for name in grant.tools if feed.prefix and _could_have(registry, feed, name)}
    placeholders = (feed.placeholder(name.removeprefix(feed.prefix) or "*") for name in {"*", *named})
    return any(access.allows(caller, tool) for tool in placeholders if tool)
