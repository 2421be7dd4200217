"""The reports that tell an operator why search ranked tools as it did, and what it has learned."""

from msgspec import Struct

from agentreach.storage.routing import Lesson


class Reason(Struct):
    """Why one candidate has its rank.

    Unless a rule placed the candidate, it was ranked by the sum of the five scores from `lexical` to `standing`.
    """

    name: str
    score: float
    rule: str | None
    """The rule that put the tool ahead of the search results, if any."""
    lexical: float
    """The score from the words that the request and the tool share."""
    dense: float
    """The score from the similarity of the request's vector and the tool's vector."""
    learned: float
    """The score from the agent's lessons and past calls. It is negative for a tool that is often wrongly picked."""
    operation: float
    """The score from how well an API operation's action, resource and fields fit the request."""
    standing: float
    """The score from the tool's priority, a hint or request that names it, and how fully it is described."""
    part: str | None
    """The part of the request that the tool answers, if that part and not the whole request earned its rank."""


class Explanation(Struct):
    """The candidates for a request, best first, with the reason for each."""

    reasons: list[Reason]
    probability: float
    """The probability that the first candidate is the right tool."""
    fused: bool
    """Whether vectors were used as well as words."""
    evidence: tuple[float, ...] = ()
    """What `probability` was worked out from, unless a rule decided."""
    others: list[str] = []
    """The names of the best candidates' sibling operations and then of the runners-up, if they were asked for."""


class Learned(Struct):
    """Everything that search has learned from one agent: its lessons, and its number of calls to each tool."""

    lessons: list[Lesson]
    calls: dict[str, int]


class Confusion(Struct):
    """Tools whose descriptions are so alike that search may confuse them."""

    tools: list[str]
    source: str | None
    """The source that all of the tools come from, if there is one."""
