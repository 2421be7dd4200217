"""Counts tokens, and cuts text to fit a number of tokens."""

from collections.abc import Callable, Iterator
from itertools import accumulate

from agentreach.text.tokens import estimate

_LONGEST_TOKEN = 32
# A shortened text aims below the budget, by about as much as the estimate can undercount.
_ESTIMATE_MARGIN = 0.9
_STRETCH = 1024
_SAMPLES, _SAMPLE_LENGTH = 16, 127


class Budget:
    """A number of tokens that a text must fit in.

    Counting is most of what a view costs, so a budget shares its cached counts with the budgets that are made from it.

    Args:
        tokens: The number of tokens.
        tokenizer: Counts the tokens in a text. The default is a fast estimate.
    """

    __slots__ = ("_counted", "_tokenizer", "tokens")

    def __init__(self, tokens: int, tokenizer: Callable[[str], int] = estimate) -> None:
        self.tokens = tokens
        self._tokenizer = tokenizer
        self._counted: dict[str, int] = {}

    def of(self, tokens: float) -> "Budget":
        """Returns a budget of another size, with the same tokenizer and cache."""
        other = Budget(max(int(tokens), 0), self._tokenizer)
        other._counted = self._counted
        return other

    def with_margin(self) -> "Budget":
        """Returns a budget that is smaller by the estimate's likely error. An exact tokenizer needs no margin."""
        return self.of(self.tokens * _ESTIMATE_MARGIN) if self._tokenizer is estimate else self

    def after(self, text: str) -> "Budget":
        """Returns the budget that is left after `text` and a line break."""
        return self.of(self.tokens - self.count(text) - 1) if text else self

    def count(self, text: str) -> int:
        """Returns the number of tokens in a text."""
        return sum(self._counts(text))

    def measure(self, text: str | bytes) -> int:
        """Estimates the number of tokens in a text of any size, by counting samples of the text."""
        step = max(len(text) // _SAMPLES, _SAMPLE_LENGTH)
        samples = [text[at : at + _SAMPLE_LENGTH] for at in range(0, len(text), step)]
        sample = "".join(part if isinstance(part, str) else part.decode(errors="ignore") for part in samples)
        return self.count(sample) * len(text) // max(sum(map(len, samples)), 1)

    def holds(self, text: str) -> bool:
        """Returns whether the text fits."""
        if len(text) <= self.tokens and len(text.encode(errors="replace")) <= self.tokens:
            return True
        if len(text) > self.tokens * _LONGEST_TOKEN:
            return False
        return all(total <= self.tokens for total in accumulate(self._counts(text)))

    def may_hold(self, text: str | bytes) -> bool:
        """Returns False if a sample shows the text to be far too long. This is much cheaper than `holds`."""
        return len(text) <= 4 * self.tokens or self.measure(text) <= 2 * self.tokens

    def prefix(self, text: str) -> str:
        """Returns roughly the longest beginning of `text` that fits."""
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
        """Returns the text if it fits, and otherwise its beginning followed by an ellipsis."""
        return text if self.holds(text) else self.of(self.tokens - 2).prefix(text) + "…"

    def _counts(self, text: str) -> Iterator[int]:
        """Yields the token count of each chunk of the text, so that texts with the same beginning share cached counts.

        A real tokenizer is exact only for a whole text, so it gets the text as one chunk.
        """
        length = _STRETCH if self._tokenizer is estimate else len(text) + 1
        for at in range(0, len(text), length):
            if (stretch := text[at : at + length]) not in self._counted:
                self._counted[stretch] = self._tokenizer(stretch)
            yield self._counted[stretch]
