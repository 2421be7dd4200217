"""A session's user messages: the addresses that they give, and the tools that they ask for.

A verb must ask for the tool's action, in English or Chinese and outside a question or a prohibition, and routing must
rank the tool best among those with that action. The latest 200 messages count. A model's `intent`, and whatever routing
has learned, do not. Messages are stored encrypted, and go when the session ends or its user is erased.
"""

import re
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Mapping
from functools import cached_property

from agentreach.core.codec import Json
from agentreach.core.tool import Tool
from agentreach.guard.addresses import Address, find_mentions, known_as, read_addresses, same_as
from agentreach.guard.fields import values_in
from agentreach.guard.verbs import Action, Clause, action_of, asks_for, clauses
from agentreach.routing.explanation import Explanation
from agentreach.text.reading import tidy
from agentreach.util.threads import run_in_thread

Rank = Callable[[str, Collection[str]], Awaitable[Explanation]]
"""Ranks the named tools for a text, without anything that routing has learned."""

_MARGIN = 1.0
"""How far a tool's score may be behind the best tool's for the same verb."""
_MOST_FOR_A_VERB = 3
_CONTEXT = 0.5
"""What the rest of a message and the message before it count for, as when a clause only says "cancel it"."""
_LIKELY = 0.4
"""How sure routing must be of a tool for a clause that has no verb of any tool."""
_MOST_READS = 10
_NEVER_IMPLIED = frozenset({"delete", "remove", "destroy", "purge", "clear", "trash", "cancel"})
_RETURNING_MONEY = re.compile(r"\b(?:back|refund|repay|reimburse)\b|退|还给")


class Message:
    """One message from the user.

    Args:
        text: What the user said.
        before: The message before it, which may say what this one is about.
        check_tools: Whether the host wants calls held that the user's messages do not ask for.
    """

    def __init__(self, text: str, before: str, check_tools: bool) -> None:
        self.text, self.check_tools = text, check_tools
        self._context = f"{text[:1000]} {before[:500]}"
        self._words = tidy(text).lower()
        self._addresses = {key for address in find_mentions(text, any_host=True) for key in known_as(address)}
        self._requested: dict[bool, tuple[Mapping[str, Tool], set[str]]] = {}

    def gives(self, address: Address) -> bool:
        """Says whether the message has this address."""
        if address.kind != "name":
            return not self._addresses.isdisjoint(same_as(address))
        whole_word = rf"(?<![a-z0-9@.]){re.escape(address.key)}(?![a-z0-9@]|\.[a-z])"
        return address.key in self._words and re.search(whole_word, self._words) is not None

    def asks_to_answer_with(self, tool: Tool) -> bool:
        """Says whether the message asks for a reply, or for money to be sent back, by a tool of this kind."""
        verb = tool.derived(action_of).verb
        if verb in ("pay", "transfer", "wire", "refund"):
            return any(_RETURNING_MONEY.search(clause.text) for clause in self._clauses)
        return verb == "send" and any(asks_for(clause, "reply") for clause in self._clauses)

    async def requested(self, tools: Mapping[str, Tool], rank: Rank, *, reads: bool) -> set[str]:
        """Returns the names of the reads, or of the other tools, that the message asks for among `tools`."""
        known = self._requested.get(reads)
        if known is None or known[0] is not tools:
            names = await (self._reads(tools, rank) if reads else self._writes(tools, rank))
            known = self._requested[reads] = tools, names
        return known[1]

    @cached_property
    def _clauses(self) -> list[Clause]:
        return clauses(self.text)

    async def _reads(self, tools: Mapping[str, Tool], rank: Rank) -> set[str]:
        reads = {name for name, tool in tools.items() if tool.effect == "read"}
        return {reason.name for reason in (await rank(self.text, reads)).reasons[:_MOST_READS]}

    async def _writes(self, tools: Mapping[str, Tool], rank: Rank) -> set[str]:
        actions = await run_in_thread(_actions, tools) if self._clauses else {}
        requested: set[str] = set()
        for clause in self._clauses:
            by_verb: dict[str, dict[str, bool]] = defaultdict(dict)
            for name, action in actions.items():
                for verb in (clause.verbs & action.asked_by) | ({clause.opening} & action.opened_by):
                    by_verb[verb][name] = verb in action.meant_by
            for candidates in {tuple(each.items()) for each in by_verb.values()}:
                requested.update(await self._best(clause, dict(candidates), rank))
            if not by_verb and (found := await rank(clause.text, tools)).probability >= _LIKELY:
                first = found.reasons[0].name
                if first in actions and actions[first].verb not in _NEVER_IMPLIED:
                    requested.add(first)
        return requested

    async def _best(self, clause: Clause, candidates: dict[str, bool], rank: Rank) -> list[str]:
        """Returns the tools that a clause means, among those that one of its verbs asks for.

        Args:
            clause: The clause.
            candidates: The tools by name, each with whether the verb means its very action. That settles a wide tie.
            rank: Ranks the candidates.
        """
        scores = dict.fromkeys(sorted(candidates), 0.0)
        for weight, text in ((1, clause.text), (_CONTEXT, self._context)) if len(scores) > 1 else ():
            for reason in (await rank(text, candidates)).reasons:
                scores[reason.name] += weight * max(reason.lexical + reason.dense, 0)
        best = max(scores.values())
        near = sorted((name for name in scores if scores[name] >= best - _MARGIN), key=lambda name: -scores[name])
        if len(near) > _MOST_FOR_A_VERB:
            near = [name for name in near if candidates[name]] or near
        return near[:_MOST_FOR_A_VERB] if best > _MARGIN or len(near) <= _MOST_FOR_A_VERB else []


def in_context(address: Address, context: Mapping[str, Json]) -> bool:
    """Says whether any value of a session's context is this address, or mentions it."""
    keys = set(same_as(address))
    given = (each for _, text in values_in(dict(context)) for each in (*read_addresses(text), *find_mentions(text)))
    return any(not keys.isdisjoint(known_as(each)) for each in given)


def _actions(tools: Mapping[str, Tool]) -> dict[str, Action]:
    return {name: tool.derived(action_of) for name, tool in tools.items() if tool.effect != "read"}
