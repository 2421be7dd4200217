"""What routing can say of its own choices, for operators."""

from msgspec import Struct

from agentreach.storage.routing import Lesson


class Reason(Struct):
    """Why one candidate stands where it does. Unless a rule placed it, the four terms add up to what ranked it."""

    name: str
    score: float
    rule: str | None
    lexical: float
    dense: float
    learned: float
    """From the agent's lessons and use. Below 0 for a tool that is often wrongly picked."""
    standing: float
    """From its priority, a hint that names its group, and how fully it is described."""
    part: str | None
    """The part of the request that it answers, where that and not the whole earned its place."""


class Explanation(Struct):
    reasons: list[Reason]
    probability: float
    """That the first is right."""
    fused: bool
    """Whether vectors were used as well as words."""
    evidence: tuple[float, ...] = ()
    """What `probability` was worked out from, unless a rule decided."""


class Learned(Struct):
    """All that is kept about one agent."""

    lessons: list[Lesson]
    calls: dict[str, int]


class Confusion(Struct):
    first: str
    second: str
    similarity: float

    def __str__(self) -> str:
        return (
            f"{self.first} and {self.second} are easily confused ({self.similarity:.0%} alike). "
            "Say in their descriptions how they differ."
        )
