"""A number of tokens, and what fits in it."""

from collections.abc import Callable, Iterator
from itertools import accumulate

from agentreach.text.tokens import estimate

_LONGEST_TOKEN = 32
# What is made to fit aims lower than the budget, by about the most that the estimate falls short.
_ESTIMATE_MARGIN = 0.9
_STRETCH = 1024
_SAMPLES, _SAMPLE_LENGTH = 16, 127


class Budget:
    """Counting is most of what a view costs, so a budget and those made from it count no stretch of text twice."""

    __slots__ = ("_counted", "_tokenizer", "tokens")

    def __init__(self, tokens: int, tokenizer: Callable[[str], int] = estimate) -> None:
        self.tokens = tokens
        self._tokenizer = tokenizer
        self._counted: dict[str, int] = {}

    def of(self, tokens: float) -> "Budget":
        other = Budget(max(int(tokens), 0), self._tokenizer)
        other._counted = self._counted
        return other

    def with_margin(self) -> "Budget":
        return self.of(self.tokens * _ESTIMATE_MARGIN) if self._tokenizer is estimate else self

    def after(self, text: str) -> "Budget":
        """What is left beside `text` and a line break."""
        return self.of(self.tokens - self.count(text) - 1) if text else self

    def count(self, text: str) -> int:
        return sum(self._counts(text))

    def measure(self, text: str | bytes) -> int:
        """About the tokens in a text of any size: a long one is sampled."""
        step = max(len(text) // _SAMPLES, _SAMPLE_LENGTH)
        samples = [text[at : at + _SAMPLE_LENGTH] for at in range(0, len(text), step)]
        sample = "".join(part if isinstance(part, str) else part.decode(errors="ignore") for part in samples)
        return self.count(sample) * len(text) // max(sum(map(len, samples)), 1)

    def holds(self, text: str) -> bool:
        if len(text) <= self.tokens and len(text.encode(errors="replace")) <= self.tokens:
            return True
        if len(text) > self.tokens * _LONGEST_TOKEN:
            return False
        return all(total <= self.tokens for total in accumulate(self._counts(text)))

    def may_hold(self, text: str | bytes) -> bool:
        """False if a sample shows the text to be far past the budget."""
        return len(text) <= 4 * self.tokens or self.measure(text) <= 2 * self.tokens

    def prefix(self, text: str) -> str:
        """About the longest beginning of `text` that fits."""
        length = min(self.tokens * 3, _STRETCH)
        for _ in range(4):
            used = self.count(text[:length])
            if used <= self.tokens and length >= len(text):
                return text
            length = min(min(length, len(text)) * self.tokens // max(used, 1), self.tokens * _LONGEST_TOKEN)
        while length and self.count(text[:length]) > self.tokens:
            length = length * 97 // 100
        return text[:length]

    def clip(self, text: str) -> str:
        return text if self.holds(text) else self.of(self.tokens - 2).prefix(text) + "…"

    def _counts(self, text: str) -> Iterator[int]:
        """By stretches, which texts with one beginning share. A real tokenizer is exact only for the whole."""
        length = _STRETCH if self._tokenizer is estimate else len(text) + 1
        for at in range(0, len(text), length):
            if (stretch := text[at : at + length]) not in self._counted:
                self._counted[stretch] = self._tokenizer(stretch)
            yield self._counted[stretch]
