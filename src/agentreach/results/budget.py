"""A number of tokens, and what fits in it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from agentreach.core.tokens import estimate

_LONGEST_TOKEN = 32
# What is made to fit aims lower than the budget, by about the most that the estimate falls short.
_ESTIMATE_MARGIN = 0.9
_SAMPLES, _SAMPLE_LENGTH = 16, 1024


@dataclass(frozen=True, slots=True)
class Budget:
    tokens: int
    count: Callable[[str], int] = estimate

    def holds(self, text: str) -> bool:
        if len(text) <= self.tokens and len(text.encode(errors="replace")) <= self.tokens:
            return True
        return len(text) <= self.tokens * _LONGEST_TOKEN and self.count(text) <= self.tokens

    def of(self, tokens: float) -> "Budget":
        return replace(self, tokens=max(int(tokens), 0))

    def with_margin(self) -> "Budget":
        return self.of(self.tokens * _ESTIMATE_MARGIN if self.count is estimate else self.tokens)

    def after(self, text: str) -> "Budget":
        """What is left beside `text` and a line break."""
        return self.of(self.tokens - self.count(text) - 1) if text else self

    def prefix(self, text: str) -> str:
        """About the longest beginning of `text` that fits."""
        length = self.tokens * 3
        for _ in range(3):
            used = self.count(text[:length])
            if used <= self.tokens and length >= len(text):
                return text
            length = min(min(length, len(text)) * self.tokens // max(used, 1), self.tokens * _LONGEST_TOKEN)
        while length and self.count(text[:length]) > self.tokens:
            length = length * 97 // 100
        return text[:length]

    def clip(self, text: str) -> str:
        return text if self.holds(text) else self.of(self.tokens - 2).prefix(text) + "…"

    def measure(self, text: str | bytes) -> int:
        """The tokens in a text of any size: a long one is sampled."""
        step = max(len(text) // _SAMPLES, _SAMPLE_LENGTH)
        samples = [text[at : at + _SAMPLE_LENGTH] for at in range(0, len(text), step)]
        counted = sum(self.count(part if isinstance(part, str) else part.decode(errors="ignore")) for part in samples)
        return counted * len(text) // max(sum(map(len, samples)), 1)
